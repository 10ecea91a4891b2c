//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	deviceid "github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// drmCommand is the first argument with which this program runs itself to measure the DRM reader.
const drmCommand = "drm-reader"

const drmMiB = 512

// drmCost has the time that the first reading takes, and the mean CPU of each later one.
type drmCost struct{ First, CPU time.Duration }

// measureDRM runs the reader in a process of its own, whose mounts over /proc no other sees.
func measureDRM(ctx context.Context, l *lab, window time.Duration) (cost drmCost, _ error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", drmCommand, l.dir, window.String())
	cmd.Env, cmd.Stderr = append(l.environment(), "GOMAXPROCS=1"), os.Stderr // as in the proxy
	cmd.SysProcAttr = privateMounts()
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &cost)
	}
	if err != nil {
		return cost, fmt.Errorf("run the DRM reader in a user namespace: %w", err)
	}
	return cost, nil
}

// privateMounts gives a process a mount namespace of its own, which needs no root.
func privateMounts() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
}

// printDRMCost is that process's main function. It needs a crowd of its own, because it may not read
// the descriptors of processes outside its user namespace.
func printDRMCost(ctx context.Context, dir, duration string) error {
	window, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	return withCrowd(ctx, dir, func(c crowd) error {
		held, err := putInPods(c)
		if err != nil {
			return fmt.Errorf("make up the cgroups and fdinfo of the GPU processes: %w", err)
		}
		cost, err := timeDRM(ctx, c, held, window)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(cost)
	})
}

// timeDRM pauses between readings as the proxy does, since readings back to back would find the
// processor's caches warm. The reader spreads its searches evenly, so a few readings make the steady state.
func timeDRM(ctx context.Context, c crowd, held map[string][]deviceid.DriverID, window time.Duration) (cost drmCost, _ error) {
	reader := meter.NewDRM(proc.Host, "/sys")
	read := func() error {
		uses, err := reader.Read(held, time.Now())
		return errors.Join(err, checkDRM(uses, c.gpu))
	}

	begun := time.Now()
	if err := read(); err != nil {
		return cost, err
	}
	cost.First = time.Since(begun)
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
	cost.CPU = (after - before) / readings
	return cost, err
}

func drmCard(process int) deviceid.DriverID {
	return deviceid.DriverID(fmt.Sprintf("0000:%02x:00.0", 0xa0+process%cards))
}

// putInPods gives each GPU process a pod of its own, and returns the cards that those pods hold.
// The mounts end with the processes.
func putInPods(c crowd) (held map[string][]deviceid.DriverID, _ error) {
	held = map[string][]deviceid.DriverID{}
	for i, pid := range c.gpu {
		dir, uid := filepath.Join(c.dir, strconv.Itoa(pid)), fmt.Sprintf("%08x-0000-4000-8000-000000000000", i)
		held[uid] = []deviceid.DriverID{drmCard(i)}
		cover := func(name string) error {
			return os.NewSyscallError("mount", syscall.Mount(filepath.Join(dir, name), fmt.Sprintf("/proc/%d/%s", pid, name), "", syscall.MS_BIND, ""))
		}
		err := errors.Join(
			os.MkdirAll(filepath.Join(dir, "fdinfo"), 0o700),
			os.WriteFile(filepath.Join(dir, "cgroup"), fmt.Appendf(nil, "0::/kubepods/burstable/pod%s/%064x\n", uid, i), 0o600),
			os.WriteFile(filepath.Join(dir, "fdinfo", strconv.Itoa(gpuDescriptors-1)), drmInfo(i), 0o600),
			cover("cgroup"), cover("fdinfo"),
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

func checkDRM(uses map[deviceid.DriverID][]meter.Use, pids []int) error {
	for i, pid := range pids {
		on := uses[drmCard(i)]
		if !slices.ContainsFunc(on, func(u meter.Use) bool { return u.PID == pid && u.Bytes == drmMiB<<20 }) {
			return fmt.Errorf("the DRM reader does not show PID %d with %d MiB among %v", pid, drmMiB, on)
		}
	}
	return nil
}
