//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const drmMiB = 512

// drmCost has the time that the first reading takes, and the mean CPU of each later one.
type drmCost struct{ first, cpu time.Duration }

// measureDRM counts the CPU of this whole process, so nothing else may be running in it. Every reading
// after the first searches as many processes, so a few make the steady state. It pauses between them as
// the proxy does, since readings back to back would find the processor's caches warm.
func measureDRM(ctx context.Context, dir string, c crowd, window time.Duration) (cost drmCost, _ error) {
	root := filepath.Join(dir, "proc")
	held, err := linkProc(root, c)
	if err != nil {
		return cost, fmt.Errorf("make up a proc directory: %w", err)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in the proxy
	reader := meter.NewDRM(proc.FS(root))
	read := func() error {
		_, listErr := proc.Host.PIDs()
		uses, err := reader.Read(held, time.Now())
		return errors.Join(listErr, err, checkDRM(uses, c.gpu))
	}

	begun := time.Now()
	if err := read(); err != nil {
		return cost, err
	}
	cost.first = time.Since(begun)
	runtime.GC()
	before, err := cpuOf(os.Getpid())
	if err != nil {
		return cost, err
	}
	readings := window / readEvery
	for range readings {
		if !wait.Sleep(ctx, readEvery) {
			return cost, context.Cause(ctx)
		}
		if err := read(); err != nil {
			return cost, err
		}
	}
	after, err := cpuOf(os.Getpid())
	cost.cpu = (after - before) / readings
	return cost, err
}

func drmCard(process int) string { return fmt.Sprintf("0000:%02x:00.0", 0xa0+process%cards) }

// linkProc puts each GPU process in a pod of its own, and returns the cards that those pods hold.
func linkProc(root string, c crowd) (held map[string][]string, _ error) {
	if err := os.Mkdir(root, 0o700); err != nil {
		return nil, err
	}
	for _, pid := range c.others {
		if err := os.Symlink(fmt.Sprint("/proc/", pid), filepath.Join(root, strconv.Itoa(pid))); err != nil {
			return nil, err
		}
	}
	held = map[string][]string{}
	for i, pid := range c.gpu {
		dir, uid := filepath.Join(root, strconv.Itoa(pid)), fmt.Sprintf("%08x-0000-4000-8000-000000000000", i)
		held[uid] = []string{drmCard(i)}
		err := errors.Join(
			os.MkdirAll(filepath.Join(dir, "fdinfo"), 0o700),
			os.Symlink(fmt.Sprintf("/proc/%d/fd", pid), filepath.Join(dir, "fd")),
			os.WriteFile(filepath.Join(dir, "cgroup"), fmt.Appendf(nil, "0::/kubepods/burstable/pod%s/%064x\n", uid, i), 0o600),
			os.WriteFile(filepath.Join(dir, "fdinfo", strconv.Itoa(gpuDescriptors-1)), drmInfo(i), 0o600),
		)
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

// drmInfo has three regions of memory and five engines, to be about as long as a real driver's text.
func drmInfo(process int) []byte {
	text := fmt.Appendf(nil, "pos:\t0\nflags:\t02100002\nmnt_id:\t26\nino:\t1000\ndrm-driver:\tamdgpu\ndrm-client-id:\t%d\ndrm-pdev:\t%s\n",
		process+1, drmCard(process))
	for _, region := range []string{"cpu", "gtt", "vram"} {
		for _, kind := range []string{"total", "resident", "memory"} {
			text = fmt.Appendf(text, "drm-%s-%s:\t%d KiB\n", kind, region, drmMiB<<10)
		}
		text = fmt.Appendf(text, "drm-shared-%s:\t0\ndrm-purgeable-%s:\t0\n", region, region)
	}
	for _, engine := range []string{"gfx", "compute", "dma", "dec", "enc"} {
		text = fmt.Appendf(text, "drm-engine-%s:\t123456789 ns\n", engine)
	}
	return text
}

func checkDRM(uses map[string][]meter.Use, pids []int) error {
	for i, pid := range pids {
		on := uses[drmCard(i)]
		if !slices.ContainsFunc(on, func(u meter.Use) bool { return u.PID == pid && u.Bytes == drmMiB<<20 }) {
			return fmt.Errorf("the DRM reader does not show PID %d with %d MiB among %v", pid, drmMiB, on)
		}
	}
	return nil
}
