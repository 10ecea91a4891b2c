// Package proc reads a node's processes from /proc, and finds the pod of each.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/prometheus/procfs"
)

// FS is the directory at which the proc file system is mounted.
type FS string

// Host is the real one.
const Host FS = "/proc"

// ID tells a process from every other since the boot, even from a later one with its PID.
type ID struct {
	PID int
	// Start is in clock ticks since the boot.
	Start uint64
}

// Process is a process at one moment.
type Process struct {
	ID
	// Command is chosen by the process, so it can be any text.
	Command string
	// Task is a thread of it that still runs, to read its cgroup and files through. That is its PID,
	// unless its first thread has ended before the others.
	Task int
	// Ending is set once all its threads have begun to exit.
	Ending bool
}

// ErrGone says that a process has ended, or is no longer the one that was meant.
var ErrGone = errors.New("the process has gone")

func (fs FS) path(pid int, file ...string) string {
	return filepath.Join(append([]string{string(fs), strconv.Itoa(pid)}, file...)...)
}

func (fs FS) open(pid int) (procfs.Proc, error) {
	all, err := procfs.NewFS(string(fs))
	if err != nil {
		return procfs.Proc{}, err
	}
	return all.Proc(pid)
}

// Process returns the process that has a PID now.
func (fs FS) Process(pid int) (Process, error) {
	p, err := fs.open(pid)
	if err != nil {
		return Process{}, fmt.Errorf("%w: %w", ErrGone, err)
	}
	stat, err := p.Stat()
	if err != nil {
		return Process{}, fmt.Errorf("%w: %w", ErrGone, err)
	}
	process := Process{
		ID:      ID{PID: pid, Start: stat.Starttime},
		Command: stat.Comm,
		Task:    pid,
		Ending:  isExiting(stat),
	}
	if process.Ending {
		if task, found := fs.runningTask(p); found {
			process.Task = task
			process.Ending = false
		}
	}
	return process, nil
}

// runningTask finds a thread of a process that has not begun to exit.
func (fs FS) runningTask(p procfs.Proc) (task int, found bool) {
	tasks, _ := numbersIn(fs.path(p.PID, "task"), 0)
	for _, task := range tasks {
		thread, err := p.Thread(task)
		if err != nil {
			continue
		}
		stat, err := thread.Stat()
		if err == nil && !isExiting(stat) {
			return task, true
		}
	}
	return 0, false
}

func isExiting(stat procfs.ProcStat) bool {
	const flag = 0x4 // the kernel's PF_EXITING
	return stat.Flags&flag != 0
}

// Pod returns the UID of the pod whose cgroup a process is in, or "" for any other process.
func (fs FS) Pod(pid int) string {
	text, _ := os.ReadFile(fs.path(pid, "cgroup"))
	return podOf(string(text))
}

// PIDs lists at least every process from that PID up. It can skip the rest, because a process's
// place in the directory is a little above its PID.
func (fs FS) PIDs(from int) ([]int, error) { return numbersIn(string(fs), from) }

// NewestPID returns the PID that Linux has given out last, or 0 if it does not say.
func (fs FS) NewestPID() int {
	text, _ := os.ReadFile(filepath.Join(string(fs), "loadavg"))
	lastField := text[bytes.LastIndexByte(text, ' ')+1:]
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(lastField)))
	return pid
}

// BootID returns a text that is new at each boot, or "" if Linux does not say.
func (fs FS) BootID() string {
	text, _ := os.ReadFile(filepath.Join(string(fs), "sys/kernel/random/boot_id"))
	return string(bytes.TrimSpace(text))
}

// FileCount returns the number of a process's descriptors, which Linux gives from 6.2.
func (fs FS) FileCount(pid int) (count int, known bool) {
	info, err := os.Stat(fs.path(pid, "fd"))
	if err != nil {
		return 0, false
	}
	return int(info.Size()), info.Size() > 0
}

// Files returns what each descriptor of a process is open on.
func (fs FS) Files(pid int) (map[int]string, error) {
	dir := fs.path(pid, "fd")
	descriptors, err := numbersIn(dir, 0)
	files := make(map[int]string, len(descriptors))
	for _, fd := range descriptors {
		if target, err := os.Readlink(dir + "/" + strconv.Itoa(fd)); err == nil {
			files[fd] = target
		} else if errors.Is(err, os.ErrPermission) {
			return nil, err
		}
	}
	return files, err
}

// FDInfo returns what the driver behind a descriptor says of it.
func (fs FS) FDInfo(pid, fd int) (string, error) {
	text, err := os.ReadFile(fs.path(pid, "fdinfo", strconv.Itoa(fd)))
	return string(text), err
}

func numbersIn(path string, offset int) (numbers []int, _ error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	if _, err := dir.Seek(int64(offset), io.SeekStart); err != nil {
		return nil, err
	}
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// Capability is the number of a Linux capability.
type Capability uint

// The capabilities that measuring and killing can need.
const (
	DACReadSearch Capability = 2
	Kill          Capability = 5
	SysPtrace     Capability = 19
)

// Has reports whether this process has all the capabilities in effect.
func (fs FS) Has(capabilities ...Capability) bool {
	self, err := fs.open(os.Getpid())
	if err != nil {
		return false
	}
	status, err := self.NewStatus()
	if err != nil {
		return false
	}
	for _, c := range capabilities {
		if status.CapEff&(1<<c) == 0 {
			return false
		}
	}
	return true
}
