//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
)

// allowedGrowth is counted from the end of the warm-up. It leaves room for Go's runtime, which
// starts a thread now and then while another is in a C call.
var allowedGrowth = usage{Descriptors: 0, Threads: 4, ResidentKiB: 2048}

func checkLeaks(ctx context.Context, s settings, tree cgroup.Tree) result {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", "-cgroup-dir="+string(tree),
		fmt.Sprint("-reads=", s.reads), fmt.Sprint("-read-time=", s.readTime), fmt.Sprint("-patience=", s.patience))
	var stderr bytes.Buffer
	cmd.Args[0], cmd.Stderr, cmd.SysProcAttr = readerName, &stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.Output()
	var run readRun
	if err == nil {
		err = json.Unmarshal(out, &run)
	}
	if err != nil {
		return failed("leaks", fmt.Errorf("the reads did not finish: %w\n%.2000s", err, &stderr))
	}
	return judgeLeaks(run, s.reads)
}

// judgeLeaks fails a run that was cut short only if it has already grown too much.
func judgeLeaks(run readRun, wantReads int) result {
	var grown, details []string
	for _, of := range []struct {
		what   string
		figure func(usage) int
	}{
		{"descriptors", func(u usage) int { return u.Descriptors }},
		{"threads", func(u usage) int { return u.Threads }},
		{"resident KiB", func(u usage) int { return u.ResidentKiB }},
	} {
		warm, end, allowed := of.figure(run.Warm), of.figure(run.End), of.figure(allowedGrowth)
		details = append(details, fmt.Sprintf("%s: %d at the start, %d after the warm-up, %d at the end (%+d, at most %+d allowed)",
			of.what, of.figure(run.Start), warm, end, end-warm, allowed))
		if end-warm > allowed {
			grown = append(grown, of.what)
		}
	}
	if run.Reads > 0 {
		mean := run.Total / time.Duration(run.Reads)
		details = append(details, fmt.Sprintf("a read takes %v on average, and the slowest took %v",
			mean.Round(time.Microsecond), run.Slowest.Round(time.Microsecond)))
	}
	switch reads := count(run.Reads, "NVML read"); {
	case len(grown) > 0:
		return result{fail, "leaks", strings.Join(grown, ", ") + " grew over " + reads, details}
	case run.Reads < wantReads:
		return result{skip, "leaks", fmt.Sprintf("time ran out after %s of %d, with no leak so far; raise -read-time", reads, wantReads), details}
	default:
		return result{pass, "leaks", "none over " + reads, details}
	}
}
