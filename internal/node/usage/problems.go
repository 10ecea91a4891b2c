package usage

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file has the problems that the monitor reports to the core.

// reportProblems says what keeps the monitor from measuring, and has the enforcer report its own problems.
func (m *Monitor) reportProblems(snap core.Snapshot) {
	m.opts.Enforcer.ReportProblems(snap)
	if m.opts.Processes {
		m.proxy.SetProblem("usage", whyUnmeasured(m.access, m.readings))
	} else {
		m.proxy.SetProblem("usage", whyDenied(m.readings))
	}
}

// whyUnmeasured explains each way in which --usage has no effect, on a line of its own.
func whyUnmeasured(a Access, last meter.Readings) error {
	causes := sets.New[string]()
	for _, r := range last {
		if r.Err != nil {
			causes.Insert(r.Err.Error())
		}
	}
	if a.NoProcesses != nil {
		causes = sets.New(a.NoProcesses.Error())
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("what pods use is not measured: %s", strings.Join(sets.List(causes), "\nand "))
}

// whyDenied returns the one failure of NVML that is a problem even without --usage, since it
// freezes the cards' figures and facts until someone acts.
func whyDenied(last meter.Readings) error {
	for _, r := range last {
		if errors.Is(r.Err, nvmllib.ErrDenied) {
			return r.Err
		}
	}
	return nil
}

// reportOverusedCards gives each overused card a problem, and clears those of the last report that have ended.
func (m *Monitor) reportOverusedCards(last, now Report) {
	problems := overusedCards(now)
	for subject := range overusedCards(last) {
		if problems[subject] == nil {
			m.proxy.SetChangingProblem(subject, nil)
		}
	}
	for subject, problem := range problems {
		m.proxy.SetChangingProblem(subject, problem)
	}
}

// overusedCards returns their problems, by subject.
func overusedCards(r Report) map[string]error {
	problems := map[string]error{}
	for _, c := range r.Cards {
		if c.Overused {
			problems["overused "+c.Resource+" "+c.ID] = describeOverused(c)
		}
	}
	return problems
}

func describeOverused(c status.CardUsage) error {
	used := *c.UsedMiB
	booked := *c.BookedMiB
	what := fmt.Sprintf("device %s has %d MiB in use and only %d booked, so pods can run out of memory on it", c.ID, used, booked)
	if used-booked <= marginMiB(c.TotalMiB) {
		what = fmt.Sprintf("device %s has only %d MiB free, so its pods cannot have what they booked", c.ID, max(0, c.TotalMiB-used))
	}
	if !c.Listed {
		return errors.New(what + "; find the process with the vendor's tools, or run share-proxy with --usage")
	}
	return errors.New(what + "; share-proxy status on the node shows who is over a booking or has none; have them use less; " +
		"overuse: kill and reclaim stop only the pods of their own offers")
}
