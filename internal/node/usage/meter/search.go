package meter

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

const (
	// maxGap is the most readings that pass between two searches of a process.
	maxGap = 60
	// recheck is the most readings between two searches of a process whose pod holds a card, and
	// between two full lists of the processes.
	recheck = 15
)

// searcher finds the descriptors that processes have open on cards.
//
// The kernel has no list of them, and to search every descriptor of every process at each reading
// would cost too much. So a process is searched when it is new, and then ever less often. One of a
// pod that holds a card is also searched whenever the number of its descriptors changes.
type searcher struct {
	proc  proc.FS
	round int
	// newest is the PID that Linux had given out last, at the last round.
	newest    int
	processes map[int]*searched
}

// searched is what the last search of a process found.
type searched struct {
	pod string
	// task is the thread through which it was read.
	task int
	// descriptors are those that are open on a card, and files is the number of all its descriptors.
	descriptors []int
	files       int
	// usesKFD is set if it has AMD's compute driver open, whose work fdinfo does not count.
	usesKFD bool
	// denied is set if its descriptors may not be read.
	denied bool
	// The next search is in round due, and the one after that gap rounds later.
	due, gap int
}

// update returns the PIDs, sorted, of the processes that have a card open or cannot be read.
func (s *searcher) update(isHolder func(pod string) bool) (found []int, _ error) {
	if err := s.listProcesses(); err != nil {
		return nil, err
	}
	for pid, p := range s.processes {
		if s.round >= p.due {
			p.pod = s.proc.Pod(pid)
			s.scheduleNext(pid, p)
			s.search(pid, p)
		} else if isHolder(p.pod) && s.mayHaveChanged(pid, p) {
			s.search(pid, p)
		}
		if len(p.descriptors) > 0 || p.denied {
			found = append(found, pid)
		}
	}
	s.round++
	slices.Sort(found)
	return found, nil
}

// scheduleNext doubles the gap between two searches of a process, up to maxGap.
func (s *searcher) scheduleNext(pid int, p *searched) {
	if s.round == 0 { // these processes are not really new, so spread their searches out
		p.due = 1 + pid%maxGap
		p.gap = maxGap
		return
	}
	p.due = s.round + p.gap
	p.gap = min(2*p.gap, maxGap)
}

// listProcesses mostly asks only for the new ones, since listing thousands takes milliseconds.
func (s *searcher) listProcesses() error {
	before := s.newest
	newest := s.proc.NewestPID()
	wrapped := newest < before
	full := before == 0 || wrapped || s.round%recheck == 0
	from := before
	if full {
		from = 0
	}
	pids, err := s.proc.PIDs(from)
	if err != nil {
		return err
	}
	processes := s.processes
	if full {
		processes = make(map[int]*searched, len(pids))
	}
	// A PID that has been given out since the last round is a new process's.
	maps.DeleteFunc(s.processes, func(pid int, _ *searched) bool {
		if wrapped {
			return pid > before || pid <= newest
		}
		return pid > before && pid <= newest
	})
	for _, pid := range pids {
		p := s.processes[pid]
		if p == nil {
			p = &searched{gap: 1}
		}
		processes[pid] = p
	}
	s.newest = newest
	s.processes = processes
	return nil
}

// mayHaveChanged cannot see one descriptor being closed and another opened, so it is also true now and then.
func (s *searcher) mayHaveChanged(pid int, p *searched) bool {
	count, known := s.proc.FileCount(p.task)
	return !known || count != p.files || (s.round+pid)%recheck == 0
}

func (s *searcher) search(pid int, p *searched) {
	p.task = pid
	files, err := s.proc.Files(pid)
	if len(files) == 0 { // its first thread may have ended
		if process, gone := s.proc.Process(pid); gone == nil && process.Task != pid {
			p.task = process.Task
			p.pod = s.proc.Pod(process.Task)
			files, err = s.proc.Files(p.task)
		}
	}
	p.descriptors = nil
	p.files = len(files)
	p.usesKFD = false
	p.denied = errors.Is(err, os.ErrPermission)
	for fd, file := range files {
		if dir := path.Dir(file); strings.HasSuffix(dir, "/dri") || strings.HasSuffix(dir, "/accel") {
			p.descriptors = append(p.descriptors, fd)
		}
		p.usesKFD = p.usesKFD || file == "/dev/kfd"
	}
	slices.Sort(p.descriptors)
}
