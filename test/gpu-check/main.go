//go:build linux

// Command gpu-check tries share-proxy on this machine's NVIDIA GPUs, with no cluster, network or
// Go. It changes no setting of a GPU, and kills only its own children. make gpu-check builds it
// into a folder, beside the two programs that it runs; see docs/tasks/gpu-check.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// settings come from the command line.
type settings struct {
	reads    int           // NVML reads over which growth is counted
	readTime time.Duration // after which those reads stop early
	patience time.Duration // for any one answer
	// skipUsage leaves out the one check that runs something on a GPU.
	skipUsage bool
}

func main() {
	var s settings
	flag.IntVar(&s.reads, "reads", 500, "NVML reads over which to look for leaks")
	flag.DurationVar(&s.readTime, "read-time", 5*time.Minute, "stop those reads after this long")
	flag.DurationVar(&s.patience, "patience", time.Minute, "how long to wait for the driver, nvidia-smi or a plugin")
	flag.BoolVar(&s.skipUsage, "skip-usage", false, "take no memory and run nothing on a GPU")
	flag.Parse()
	switch {
	case flag.NArg() > 0 || s.reads < 1 || s.readTime <= 0 || s.patience <= 0:
		fmt.Fprintln(os.Stderr, "gpu-check takes only flags, each above 0; see gpu-check -help")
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
	defer func() {
		if err := unpacked.remove(); err != nil {
			r.add(failed("clean-up", err))
		}
	}()
	seen := observe(ctx, s.patience)
	r.heading(unpacked.describe(ctx), seen)
	if seen.ourErr != nil {
		r.add(failed("driver", seen.ourErr))
		for _, name := range []string{"facts", "replicas", "memory offer", "usage", "leaks"} {
			r.add(result{skip, name, "needs the driver", nil})
		}
		return
	}
	r.add(judgeFacts(seen)...)
	node := findDevices(seen)
	r.add(checkReplicas(ctx, unpacked, node, s.patience))
	r.add(checkMemoryOffer(ctx, unpacked, node, s.patience))
	r.add(checkUsage(ctx, seen, node, s))
	r.add(checkLeaks(ctx, s))
}
