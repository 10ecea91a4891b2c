//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/test/bench/launch"
)

// readerName is the name under which this program runs itself to read NVML over and over. In a
// process of its own, nothing else opens files or takes memory.
const readerName = "gpu-check-reader"

// warmUpReads let the driver's library and Go's runtime set up what they keep for good.
const warmUpReads = 20

// usage is what a process holds.
type usage struct{ Descriptors, Threads, ResidentKiB int }

// readRun is what the reader measured. Reads and the times leave out the warm-up.
type readRun struct {
	Start, Warm, End usage
	Reads            int
	Total, Slowest   time.Duration
}

// printReadRun is the reader's main function.
func printReadRun(s settings) (err error) {
	runtime.GOMAXPROCS(1) // as in the proxy
	// A heap that stays small needs no more bookkeeping of Go's, which would look like a leak.
	debug.SetGCPercent(10)
	deadline := time.Now().Add(s.readTime)
	var run, warmUp readRun
	if run.Start, err = measureUsage(); err != nil {
		return err
	}
	if err := warmUp.read(warmUpReads, deadline, s); err != nil {
		return fmt.Errorf("in the warm-up: %w", err)
	}
	if run.Warm, err = measureUsage(); err != nil {
		return err
	}
	if err := run.read(s.reads, deadline, s); err != nil {
		return err
	}
	if run.End, err = measureUsage(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(run)
}

func (r *readRun) read(reads int, deadline time.Time, s settings) error {
	for ; r.Reads < reads && time.Now().Before(deadline); r.Reads++ {
		begun := time.Now()
		if _, err := readNVML(context.Background(), s.patience, cgroup.Tree(s.cgroupDir)); err != nil {
			return fmt.Errorf("read %d failed: %w", r.Reads+1, err)
		}
		took := time.Since(begun)
		r.Total, r.Slowest = r.Total+took, max(r.Slowest, took)
	}
	return nil
}

// measureUsage first returns Go's garbage to the system, so that only what is kept counts.
func measureUsage() (u usage, _ error) {
	debug.FreeOSMemory()
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return u, err
	}
	u.Descriptors = len(descriptors) - 1 // one was for this listing
	status, err := launch.ProcFields("/proc/self/status")
	if err != nil {
		return u, err
	}
	if _, err := fmt.Sscan(status["Threads"]+" "+status["VmRSS"], &u.Threads, &u.ResidentKiB); err != nil {
		return u, fmt.Errorf("read Threads and VmRSS in /proc/self/status: %w", err)
	}
	return u, nil
}
