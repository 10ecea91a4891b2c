//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/enforce"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/test/bench/launch"
)

// allocatorName is the name under which this program runs itself to take memory on a GPU.
const allocatorName = "gpu-check-allocator"

const (
	allocatedMiB = 256
	// warmUpMiB are filled along with the context, since the first fill can load code onto the card.
	warmUpMiB = 2
	// workTime is long enough for the driver's samples of utilisation to show the work.
	workTime = time.Second
)

// order has the allocator take memory, and work on it for a while.
type order struct {
	MiB  int64
	Work time.Duration
}

type reply struct {
	Failure *cudaFailure
	// TotalMiB is the device's size as CUDA gives it, or 0.
	TotalMiB int64
}

// runAllocator is the allocator's main function. It makes its context only with the first order,
// so that it can be moved to a cgroup before that.
func runAllocator() error {
	runtime.LockOSThread()
	orders := json.NewDecoder(os.Stdin)
	replies := json.NewEncoder(os.Stdout)
	open := sync.OnceValues(openCUDA)
	for {
		var o order
		if err := orders.Decode(&o); err != nil {
			return fmt.Errorf("read an order: %w", err)
		}
		c, failure := open()
		r := reply{Failure: failure}
		if failure == nil {
			r.Failure = c.allocate(o.MiB, o.Work)
			r.TotalMiB = c.totalMiB()
		}
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

// allocator is that child process. Only close and kill reap it, so until then its PID is no other's.
type allocator struct {
	cmd      *exec.Cmd
	orders   io.Writer
	replies  *json.Decoder
	stderr   strings.Builder
	patience time.Duration
	reaped   bool
}

func startAllocator(uuid string, patience time.Duration) (*allocator, error) {
	a := &allocator{cmd: exec.Command("/proc/self/exe"), patience: patience}
	a.cmd.Args[0], a.cmd.Stderr, a.cmd.WaitDelay = allocatorName, &a.stderr, time.Second
	a.cmd.Env = append(childEnvironment(), "CUDA_VISIBLE_DEVICES="+uuid, "CUDA_CACHE_DISABLE=1")
	a.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	orders, inErr := a.cmd.StdinPipe()
	replies, outErr := a.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	a.orders, a.replies = orders, json.NewDecoder(replies)
	return a, a.cmd.Start()
}

func (a *allocator) pid() int { return a.cmd.Process.Pid }

// allocate returns once the child has the memory, with the device's size as the child sees it.
func (a *allocator) allocate(ctx context.Context, o order) (totalMiB int64, _ error) {
	_ = json.NewEncoder(a.orders).Encode(o) // if the child has ended, the read says how
	r, err := within(ctx, a.patience, func() (r reply, _ error) {
		err := a.replies.Decode(&r)
		return r, err
	})
	switch {
	case errors.Is(err, io.EOF):
		if state, err := a.reap(ctx); err == nil {
			return 0, fmt.Errorf("the child ended with %v inside CUDA; see dmesg\n%.2000s", state, &a.stderr)
		}
		fallthrough
	case err != nil:
		return 0, fmt.Errorf("wait for CUDA: %w; check the driver with nvidia-smi", err)
	case r.Failure != nil:
		return 0, r.Failure
	}
	return r.TotalMiB, nil
}

// kill ends the child as the proxy would, and checks that it died of just that.
func (a *allocator) kill(ctx context.Context) error {
	// In the /proc of another PID namespace, the child's number would be a stranger's.
	self, _ := os.Readlink("/proc/self")
	status, _ := launch.ProcFields(fmt.Sprintf("/proc/%d/status", a.pid()))
	if own := strconv.Itoa(os.Getpid()); self != own || status["PPid"] != own {
		return errors.New("/proc belongs to another PID namespace, so the proxy's kill was not tried; mount this namespace's own")
	}
	child, err := proc.Host.Process(a.pid())
	if err == nil {
		err = enforce.Kill(child.ID, proc.Host.Pod(a.pid()))
	}
	if err != nil {
		return fmt.Errorf("the proxy's kill fails (%w); it needs Linux 5.1, and no sandbox or seccomp profile that forbids pidfd_send_signal", err)
	}
	state, err := a.reap(ctx)
	if err != nil {
		return fmt.Errorf("the child lives on after SIGKILL (%w), so it is stuck in the driver; see dmesg", err)
	}
	if status, ok := state.Sys().(syscall.WaitStatus); !ok || status.Signal() != syscall.SIGKILL {
		return fmt.Errorf("the child ended with %v, and not of the proxy's kill; see dmesg", state)
	}
	return nil
}

func (a *allocator) reap(ctx context.Context) (*os.ProcessState, error) {
	a.reaped = true
	return within(ctx, a.patience, func() (*os.ProcessState, error) {
		_ = a.cmd.Wait() // ProcessState has the outcome
		return a.cmd.ProcessState, nil
	})
}

// close ends the child if it is still there.
func (a *allocator) close(ctx context.Context) {
	_ = a.cmd.Process.Kill() // fails only if it has ended
	if !a.reaped {
		_, _ = a.reap(ctx) // one that is stuck in the driver is left behind
	}
}
