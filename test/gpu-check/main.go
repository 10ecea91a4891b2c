//go:build linux

// Command gpu-check tries share-proxy on this machine's NVIDIA GPUs, with no cluster, network or
// Go. It kills only its own children, and changes no setting of a GPU but, with -try-limit, the limit
// of a cgroup of its own. make gpu-check builds it into a folder, beside the two programs
// that it runs; see docs/tasks/gpu-check.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// settings come from the command line.
type settings struct {
	reads    int           // NVML reads over which growth is counted
	readTime time.Duration // after which those reads stop early
	patience time.Duration // for any one answer
	// skipUsage leaves out the one check that runs something on a GPU by default.
	skipUsage bool
	// tryLimit adds the one check that changes a cgroup.
	tryLimit  bool
	cgroupDir string
}

func main() {
	var s settings
	flag.IntVar(&s.reads, "reads", 500, "NVML reads over which to look for leaks")
	flag.DurationVar(&s.readTime, "read-time", 5*time.Minute, "stop those reads after this long")
	flag.DurationVar(&s.patience, "patience", time.Minute, "how long to wait for the driver, nvidia-smi or a plugin")
	flag.BoolVar(&s.skipUsage, "skip-usage", false, "take no memory and run nothing on a GPU")
	flag.BoolVar(&s.tryLimit, "try-limit", false, "try CUDA allocations below and above a memory limit; this makes, changes and removes "+
		"a cgroup of its own, needs root, and takes up to 4 GiB of a GPU for a moment")
	flag.StringVar(&s.cgroupDir, "cgroup-dir", "/sys/fs/cgroup", "where the machine's cgroup tree is mounted")
	flag.Parse()
	switch {
	case flag.NArg() > 0 || s.reads < 1 || s.readTime <= 0 || s.patience <= 0:
		fmt.Fprintln(os.Stderr, "gpu-check takes only flags, each above 0; see gpu-check -help")
		os.Exit(2)
	case !filepath.IsAbs(s.cgroupDir):
		fmt.Fprintln(os.Stderr, "-cgroup-dir needs an absolute path, such as /sys/fs/cgroup")
		os.Exit(2)
	case s.tryLimit && s.skipUsage:
		fmt.Fprintln(os.Stderr, "-try-limit takes memory on a GPU, which -skip-usage forbids; leave one of them out")
		os.Exit(2)
	case os.Args[0] == readerName:
		exitChild(printReadRun(s))
	case os.Args[0] == allocatorName:
		exitChild(runAllocator())
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	r := report{out: os.Stdout}
	runChecks(ctx, s, &r)
	stop()
	os.Exit(r.finish())
}

func exitChild(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runChecks leaves the leaks for last, because with a slow driver they take minutes.
func runChecks(ctx context.Context, s settings, r *report) {
	unpacked := newPrograms()
	tree, removeTree, err := treeToJudge(s.cgroupDir)
	if err != nil {
		r.add(failed("set-up", err))
	}
	defer func() {
		if err := errors.Join(unpacked.remove(), removeTree()); err != nil {
			r.add(failed("clean-up", err))
		}
	}()
	seen := observe(ctx, s.patience, tree)
	r.heading(unpacked.describe(ctx), seen)
	if seen.ourErr != nil {
		r.add(failed("driver", seen.ourErr))
		for _, name := range []string{"facts", "replicas", "memory offer", "usage", "limits", "leaks"} {
			r.add(result{skip, name, "needs the driver", nil})
		}
		return
	}
	r.add(judgeFacts(seen)...)
	node := findDevices(seen)
	r.add(checkReplicas(ctx, unpacked, node, s.patience))
	r.add(checkMemoryOffer(ctx, unpacked, node, s.patience))
	r.add(checkUsage(ctx, seen, node, s))
	r.add(judgeLimits(seen.ours))
	if s.tryLimit {
		r.add(tryLimits(ctx, seen, node, s))
	}
	r.add(checkLeaks(ctx, s, tree))
}
