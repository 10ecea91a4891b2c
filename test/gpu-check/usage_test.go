//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// listing has PID 7 alone.
func listing(mib int64) meter.Reading {
	return meter.Reading{Listed: true, Uses: []meter.Use{{PID: 7, Bytes: mib << 20}}}
}

func goodTrial() trial {
	return trial{uuid: "GPU-a", pid: 7, opened: listing(102), filled: listing(358), leftAfter: time.Minute}
}

func TestJudgeTrial(t *testing.T) {
	noFigures := func(t *trial) { t.opened.Uses[0].NoFigure, t.filled.Uses[0].NoFigure = true, true }
	for name, tc := range map[string]struct {
		change        func(*trial)
		verdict, text string
	}{
		"the context's size is shown":     {func(*trial) {}, "PASS", "context alone takes about 100 MiB"},
		"so is utilisation":               {func(t *trial) { t.filled.Busy = new(90) }, "PASS", "90% for the card, no figure for the process"},
		"the driver may round up":         {func(t *trial) { t.filled = listing(374) }, "PASS", "102 MiB, then 374"},
		"but not by more than the slack":  {func(t *trial) { t.filled = listing(375) }, "FAIL", "changed by +273"},
		"nor may the figure fall short":   {func(t *trial) { t.filled = listing(341) }, "FAIL", "changed by +239"},
		"a foreign PID is recognised":     {func(t *trial) { t.pid = 8 }, "FAIL", "as PID 7, which is 8 here"},
		"but not in an older process":     {func(t *trial) { t.pid, t.before = 8, listing(102) }, "FAIL", "it lists PID 7 with 358 MiB"},
		"an empty list":                   {func(t *trial) { t.opened.Uses, t.filled.Uses = nil, nil }, "FAIL", "does not list the child, PID 7"},
		"a kill that fails":               {func(t *trial) { t.killErr = errors.New("no pidfd") }, "FAIL", "usage: no pidfd"},
		"a PID that stays":                {func(t *trial) { t.after = t.filled }, "FAIL", "still lists PID 7, 1m0s after"},
		"no figure proves nothing":        {noFigures, "SKIP", "gives no figure"},
		"and does not excuse a bad kill":  {func(t *trial) { noFigures(t); t.after = t.filled }, "FAIL", "still lists"},
		"no library":                      {func(t *trial) { t.err = &cudaFailure{NoLibrary: true} }, "SKIP", "NVIDIA_DRIVER_CAPABILITIES"},
		"a library of another driver":     {func(t *trial) { t.err = &cudaFailure{Code: 803} }, "FAIL", "not the running driver's"},
		"a driver that keeps no list":     {func(t *trial) { t.err = unlistedError{meter.ErrNoList} }, "SKIP", "no list of processes, so the proxy cannot"},
		"a driver whose list has a fault": {func(t *trial) { t.err = unlistedError{fmt.Errorf("list: %w", io.EOF)} }, "FAIL", "check the device"},
	} {
		t.Run(name, func(t *testing.T) {
			seen := goodTrial()
			tc.change(&seen)
			expectResults(t, []result{judgeUsage([]outcome{judgeTrial(seen)})}, tc.verdict, tc.text)
		})
	}
}

func TestJudgeUsageOverSeveralDevices(t *testing.T) {
	good, unknown, bad := judgeTrial(goodTrial()), outcome{"GPU-b", skip, "no figure", nil}, outcome{"GPU-c", fail, "too full", nil}
	for name, tc := range map[string]struct {
		outcomes      []outcome
		verdict, text string
	}{
		"no device proves nothing":        {nil, "SKIP", "no device to try"},
		"a skipped device is not counted": {[]outcome{unknown, good}, "PASS", "on 1 device,"},
		"but it is named":                 {[]outcome{unknown, good}, "PASS", "GPU-b: no figure"},
		"one failure is enough":           {[]outcome{good, unknown, bad}, "FAIL", "usage: too full"},
	} {
		t.Run(name, func(t *testing.T) { expectResults(t, []result{judgeUsage(tc.outcomes)}, tc.verdict, tc.text) })
	}
}

func TestOnlyTheEmptiestOfEachKindIsTried(t *testing.T) {
	using := func(mib int64) meter.Reading { return meter.Reading{TotalMiB: 1000, UsedMiB: &mib} }
	got := emptiestOfEachKind(
		map[string]string{"a": "T4", "b": "T4", "c": "T4", "d": "A100 1g.5gb", "e": "GB10"},
		meter.Readings{"a": using(900), "b": using(10), "c": using(10), "d": using(1000)},
	)
	if want := []string{"b", "d", "e"}; !slices.Equal(got, want) {
		t.Errorf("tried %v, want %v", got, want)
	}
}
