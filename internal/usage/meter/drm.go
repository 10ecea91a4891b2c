package meter

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

// maxGap is the most readings that pass between two searches of a process.
const maxGap = 60

// DRM finds the processes on AMD's and Intel's cards.
//
// The kernel has no list of them, and to search every descriptor of every process each time would
// cost too much. So the processes of pods that hold a card are searched at each reading. Any other is
// searched when it is new, and then ever less often. What a search has found is read each time.
type DRM struct {
	proc      proc.FS
	round     int
	processes map[int]*searched
	// last has the clients as they were at lastAt.
	last   map[clientID]client
	lastAt time.Time
}

// searched is what the last search of a process found.
type searched struct {
	pod string
	// descriptors are those that are open on a card.
	descriptors []int
	// usesKFD is set if it has AMD's compute driver open, whose work fdinfo does not count.
	usesKFD bool
	// denied is set if its descriptors may not be read.
	denied bool
	// The next search is in round due, and the one after that gap rounds later.
	due, gap int
}

// NewDRM returns a reader that has seen no process yet.
func NewDRM(fs proc.FS) *DRM { return &DRM{proc: fs} }

// Read returns the uses of each card by its PCI address. Held has those addresses by the UIDs of the pods that hold them.
func (d *DRM) Read(held map[string][]string, now time.Time) (map[string][]Use, error) {
	pids, err := d.proc.PIDs()
	if err != nil {
		return nil, fmt.Errorf("the node's processes cannot be listed (%w)", err)
	}
	uses, clients, processes := map[string][]Use{}, map[clientID]client{}, make(map[int]*searched, len(pids))
	for _, pid := range pids {
		p := d.search(pid, held)
		if processes[pid] = p; len(p.descriptors) > 0 || p.denied {
			for card, use := range d.readProcess(pid, p, held[p.pod], clients, now) {
				uses[card] = append(uses[card], use)
			}
		}
	}
	d.round, d.processes, d.last, d.lastAt = d.round+1, processes, clients, now
	return uses, nil
}

// search looks at a process again if its turn has come.
func (d *DRM) search(pid int, held map[string][]string) *searched {
	p := d.processes[pid]
	if p == nil {
		p = &searched{gap: 1}
	}
	switch {
	case d.round == 0: // all are new only to the reader, so spread them out
		p.pod, p.due, p.gap = d.proc.Pod(pid), 1+pid%maxGap, maxGap
	case d.round >= p.due:
		p.pod, p.due, p.gap = d.proc.Pod(pid), d.round+p.gap, min(2*p.gap, maxGap)
	case held[p.pod] == nil:
		return p
	}
	files, err := d.proc.Files(pid)
	p.descriptors, p.usesKFD, p.denied = nil, false, errors.Is(err, os.ErrPermission)
	for fd, file := range files {
		if dir := path.Dir(file); strings.HasSuffix(dir, "/dri") || strings.HasSuffix(dir, "/accel") {
			p.descriptors = append(p.descriptors, fd)
		}
		p.usesKFD = p.usesKFD || file == "/dev/kfd"
	}
	slices.Sort(p.descriptors)
	return p
}

// readProcess adds the process's clients to counted. One that is there already stays with the
// process that had it first.
func (d *DRM) readProcess(pid int, p *searched, heldCards []string, counted map[clientID]client, now time.Time) map[string]Use {
	uses, unreadable := map[string]Use{}, p.denied
	for _, fd := range p.descriptors {
		text, err := d.proc.FDInfo(pid, fd)
		c, ok := parseFDInfo(text)
		unreadable = unreadable || !ok && (err == nil || errors.Is(err, os.ErrPermission))
		if _, seen := counted[c.clientID]; !ok || seen {
			continue
		}
		counted[c.clientID] = c
		u, has := uses[c.card]
		if !has {
			u = Use{PID: pid, Busy: new(0)}
		}
		// The clients of one process can share buffers, as processes can.
		private := u.Bytes - u.SharedBytes + c.bytes - c.sharedBytes
		u.SharedBytes, u.NoFigure = max(u.SharedBytes, c.sharedBytes), u.NoFigure || !c.hasMemory
		u.Bytes = private + u.SharedBytes
		if before, known := d.last[c.clientID]; !known || p.usesKFD {
			u.Busy = nil
		} else if u.Busy != nil {
			*u.Busy = min(100, *u.Busy+c.busySince(before, now.Sub(d.lastAt)))
		}
		uses[c.card] = u
	}
	// Nothing says which card such a process is on, so it must not pass for idle on any that its pod holds.
	for _, card := range heldCards {
		if _, has := uses[card]; unreadable && !has {
			uses[card] = Use{PID: pid, NoFigure: true}
		}
	}
	return uses
}
