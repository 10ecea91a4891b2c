//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

const (
	gpuProcesses   = 100
	otherProcesses = 5000
	// gpuDescriptors are open in each GPU process. The last is on the render node. The others have 3.
	gpuDescriptors = 30
)

// crowd is the real processes of a busy node. They all sleep, and those on a GPU are known by their PIDs.
type crowd struct {
	gpu []int
	// dir is for files that belong to them.
	dir string
}

// gpuCommand tells each GPU process from the others in what the proxy reports.
func gpuCommand(i int) string { return fmt.Sprint("gpu-", i) }

// withCrowd has the processes there for as long as use runs. They die with this program, however that ends.
func withCrowd(ctx context.Context, parent string, use func(crowd) error) error {
	// The signal of a parent's death goes by the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return err
	}
	sleep, err := exec.LookPath("sleep")
	if err := errors.Join(err, os.Mkdir(filepath.Join(dir, "dri"), 0o700)); err != nil {
		return err
	}
	null, nullErr := os.Open(os.DevNull)
	render, renderErr := os.Create(filepath.Join(dir, "dri/renderD128"))
	defer func() { _, _ = null.Close(), render.Close() }()
	if err := errors.Join(nullErr, renderErr); err != nil {
		return err
	}

	var all []int
	defer func() { endAll(all) }()
	for i := range gpuProcesses + otherProcesses {
		program, files := sleep, slices.Repeat([]uintptr{null.Fd()}, 3)
		if i < gpuProcesses {
			program, files = filepath.Join(dir, gpuCommand(i)), append(slices.Repeat(files[:1], gpuDescriptors-1), render.Fd())
			if err := os.Symlink(sleep, program); err != nil {
				return err
			}
		}
		// Unlike os/exec, this keeps no descriptor for each child.
		pid, err := syscall.ForkExec(program, []string{"sleep", "86400"},
			&syscall.ProcAttr{Files: files, Sys: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}})
		if err != nil {
			return fmt.Errorf("start process %d of %d: %w; raise ulimit -u, or the cgroup's pids.max", i+1, gpuProcesses+otherProcesses, err)
		}
		if all = append(all, pid); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if err := use(crowd{all[:gpuProcesses], dir}); err != nil {
		return err
	}
	// A crowd that has thinned out would make measuring look cheaper than it is.
	for i, pid := range all {
		if ended, _ := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); ended != 0 {
			all = slices.Delete(all, i, i+1)
			return fmt.Errorf("the sleeping process %d ended early", pid)
		}
	}
	return nil
}

// endAll takes children that nothing has waited for, so that their PIDs are still theirs.
func endAll(pids []int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	for _, pid := range pids {
		_, _ = syscall.Wait4(pid, nil, 0, nil)
	}
}
