//go:build linux

package main

import (
	"bufio"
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

// runAllocator is the allocator's main function. It makes a context, and allocates for each line of
// its input. After each step it prints a cudaFailure, or null.
func runAllocator() error {
	runtime.LockOSThread()
	replies, orders := json.NewEncoder(os.Stdout), bufio.NewScanner(os.Stdin)
	c, failure := openCUDA()
	if failure == nil {
		failure = c.allocate(warmUpMiB, 0)
	}
	for {
		if err := replies.Encode(failure); err != nil || failure != nil || !orders.Scan() {
			return err
		}
		failure = c.allocate(allocatedMiB, workTime)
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

// awaitStep returns once the context is there, and after that once an allocation is.
func (a *allocator) awaitStep(ctx context.Context) error {
	failure, err := within(ctx, a.patience, func() (failure *cudaFailure, _ error) {
		err := a.replies.Decode(&failure)
		return failure, err
	})
	switch {
	case errors.Is(err, io.EOF):
		if state, err := a.reap(ctx); err == nil {
			return fmt.Errorf("the child ended with %v inside CUDA; see dmesg\n%.2000s", state, &a.stderr)
		}
		fallthrough
	case err != nil:
		return fmt.Errorf("wait for CUDA: %w; check the driver with nvidia-smi", err)
	case failure != nil:
		return failure
	}
	return nil
}

func (a *allocator) allocate(ctx context.Context) error {
	_, _ = fmt.Fprintln(a.orders) // if the child has ended, awaitStep says how
	return a.awaitStep(ctx)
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
