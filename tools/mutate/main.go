// Command mutate shows that the model tests and the property test of usage can fail. It breaks one guard
// of the proxy at a time, in an overlay that leaves the working tree alone, and fails unless a test reports a violation.
//
// Run it from the repository's root: go run ./tools/mutate [-run regexp]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func main() {
	only := flag.String("run", "", "try only the mutants whose name matches this regexp")
	histories := flag.Int("histories", 240, "how many histories a mutant must outlive to survive")
	jobs := flag.Int("jobs", 4, "how many mutants to try at once; the model test mostly waits")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *only, *histories, max(*jobs, 1))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only string, histories, jobs int) error {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	// A test that fails anyway would catch everything.
	passed := map[string]bool{}
	for _, m := range mutants {
		s := m.suite()
		if !chosen.MatchString(m.name) || passed[s.test] {
			continue
		}
		if violation, err := s.run(ctx); err != nil {
			return err
		} else if violation != "" {
			return fmt.Errorf("%s fails without any mutant: %s", s.test, violation)
		}
		passed[s.test] = true
	}
	var tried int32
	var caught atomic.Int32
	var running sync.WaitGroup
	places := make(chan struct{}, jobs)
	for _, m := range mutants {
		if !chosen.MatchString(m.name) || ctx.Err() != nil {
			continue
		}
		tried++
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			begun, verdict := time.Now(), "SURVIVED"
			if violation, err := m.try(ctx, histories); err != nil {
				verdict = "ERROR " + err.Error()
			} else if violation != "" {
				verdict = fmt.Sprintf("caught: %.120s", violation)
				caught.Add(1)
			}
			fmt.Printf("%-28s %3.0f s  %s\n", m.name, time.Since(begun).Seconds(), verdict)
		})
	}
	if running.Wait(); tried == 0 || caught.Load() < tried {
		return fmt.Errorf("only %d of %d mutants were caught", caught.Load(), tried)
	}
	fmt.Printf("all %d mutants were caught\n", tried)
	return ctx.Err()
}

// apply returns the mutant's version of its file, which lies under root.
func (m mutant) apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.guard); n != 1 {
		return "", fmt.Errorf("no longer applies: %s has %q %d times; update tools/mutate/mutants.go", m.file, m.guard, n)
	}
	return strings.Replace(string(source), m.guard, m.broken, 1), nil
}

func (m mutant) try(ctx context.Context, histories int) (violation string, _ error) {
	source, err := m.apply(".")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	copied, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: copied}})
	if err = errors.Join(err, os.WriteFile(copied, []byte(source), 0o600), os.WriteFile(overlay, index, 0o600)); err != nil {
		return "", err
	}
	s := m.suite()
	return s.run(ctx, slices.Concat([]string{"-overlay", overlay, "-vet=off", "-args", fmt.Sprint(s.historiesFlag, histories)}, s.flags)...)
}

var violationLine = regexp.MustCompile(`VIOLATION: (.*)`)

// run returns the violation that the test reports. Any other failure, such as a mutant that
// does not compile, is an error and no catch.
func (s suite) run(ctx context.Context, flags ...string) (violation string, _ error) {
	args := append([]string{"test", s.pkg, "-count=1", "-timeout=30m", "-run=^" + s.test + "$"}, flags...)
	output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
	if found := violationLine.FindSubmatch(output); found != nil {
		return string(found[1]), nil
	} else if err != nil {
		return "", fmt.Errorf("go test: %w\n%.2000s", err, output)
	}
	return "", nil
}
