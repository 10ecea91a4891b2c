//go:build linux

// Command bench measures a share-proxy binary against its speed targets, and prints Markdown.
//
//	go run ./test/bench [flags] bin/share-proxy
//
// It needs Linux with user namespaces and a C compiler, but no root, cluster or GPU: NVIDIA's real
// plugin runs on the stand-in NVML. A missed target is printed as missed, and only a measurement
// that could not be taken ends in a failing exit status.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// settings say how much is measured.
type settings struct {
	rounds int           // admissions timed at the smallest size
	trials int           // kubelet restarts, and faults
	idle   time.Duration // the window over which idle CPU is counted
	pods   int           // pods that keep a slot while admissions and claims are timed
}

type part struct {
	name    string
	measure func(context.Context, *lab, settings) (table, error)
}

var parts = []part{
	{"admission", measureAdmission},
	{"prepare", measurePrepare},
	{"footprint", measureFootprint},
	{"reaction", measureReaction},
	{"growth", measureGrowth},
	{"usage", measureUsage},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 4 && args[0] == relayCommand {
		return serveRelay(ctx, args[1], args[2], args[3])
	}
	if len(args) == 3 && args[0] == drmCommand {
		return printDRMCost(ctx, args[1], args[2])
	}
	if len(args) > 3 && args[0] == coverCommand {
		return execCovered(args[1], args[2], args[3:])
	}
	var s settings
	flags := flag.NewFlagSet("go run ./test/bench [flags] BINARY", flag.ExitOnError)
	only := flags.String("only", "", "run just this part: admission, prepare, footprint, reaction, growth or usage")
	short := flags.Bool("short", false, "measure a tenth as much, to see that it works")
	flags.IntVar(&s.rounds, "rounds", 12000, "admissions to time on each plugin; long lists get fewer, and prepare half as many")
	flags.IntVar(&s.trials, "trials", 100, "kubelet restarts and faults to time; growth gets a fifth as many")
	flags.DurationVar(&s.idle, "idle", time.Minute, "how long to count idle CPU")
	flags.IntVar(&s.pods, "pods", 0, "pods that keep a slot while admissions and claims are timed; usage always has at least 24")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return *only != "" && p.name != *only })
	switch {
	case flags.NArg() != 1:
		return errors.New("give the share-proxy binary after the flags, as in: go run ./test/bench -short bin/share-proxy")
	case len(chosen) == 0:
		return fmt.Errorf("-only %s: there is no such part; choose admission, prepare, footprint, reaction, growth or usage", *only)
	case s.rounds < 1 || s.trials < 1 || s.idle <= 0:
		return errors.New("-rounds, -trials and -idle must be above 0")
	case s.pods < 0 || s.pods >= smallNode:
		return fmt.Errorf("-pods must be from 0 to %d, to leave a slot free", smallNode-1)
	}
	if *short {
		s.rounds, s.trials, s.idle = max(s.rounds/10, 1), max(s.trials/10, 1), s.idle/10
	}

	l, err := newLab(ctx, flags.Arg(0))
	if err != nil {
		return err
	}
	defer l.close()
	fmt.Println(describeMachine(l.proxy))
	for _, p := range chosen {
		result, err := p.measure(ctx, l, s)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		fmt.Printf("\n### %s%s\n\n%s", strings.ToUpper(p.name[:1]), p.name[1:], result)
	}
	return nil
}
