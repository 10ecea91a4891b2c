//go:build linux

package main

import (
	"fmt"
	"syscall"
	"time"
	"unsafe"

	"github.com/share-proxy/share-proxy/test/bench/launch"
)

// cpuOf reads the scheduler's count of the nanoseconds for which any thread has run. The ticks in
// /proc/PID/stat are 10 ms each, too coarse for a target of 60 ms a minute.
func cpuOf(pid int) (time.Duration, error) {
	clock := ^pid<<3 | 2 // as clock_getcpuclockid makes it
	var spec syscall.Timespec
	if _, _, errno := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&spec)), 0); errno != 0 {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, errno)
	}
	return time.Duration(spec.Nano()), nil
}

// memory is in MiB.
type memory struct{ resident, anonymous, file, peak float64 }

func memoryOf(p *launch.Process) (m memory, _ error) {
	path := fmt.Sprintf("/proc/%d/status", p.PID())
	fields, err := launch.ProcFields(path)
	if err != nil {
		return m, err
	}
	for key, mib := range map[string]*float64{"VmRSS": &m.resident, "RssAnon": &m.anonymous, "RssFile": &m.file, "VmHWM": &m.peak} {
		if _, err := fmt.Sscanf(fields[key], "%f kB", mib); err != nil {
			return m, fmt.Errorf("read %s in %s: %w", key, path, err)
		}
		*mib /= 1024
	}
	return m, nil
}
