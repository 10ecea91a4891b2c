package usage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/status"
)

// Report is the outcome of one reading. It is read-only. The keys of its parts are those of status -o json.
type Report struct {
	Cards []status.CardUsage
	// Kills are the latest ones, newest first, of KillCount in all.
	Kills     []status.Kill
	KillCount int
}

// newReport leaves out the cards of which nothing is known.
func newReport(cards []Card, outcome Outcome) Report {
	report := Report{Kills: outcome.Kills, KillCount: outcome.KillCount}
	for _, c := range cards {
		out := c.figures
		if out.UsedMiB == nil && out.Busy == nil && !out.Listed {
			continue
		}
		for _, h := range c.holders {
			overuse, over := outcome.Over[PodOnCard{UID: h.uid, Card: c.DriverID}]
			pod := h.figures
			pod.Over = over
			pod.Spared = overuse.Spared
			out.Pods = append(out.Pods, pod)
		}
		slices.SortFunc(out.Pods, func(a, b status.PodUsage) int { return cmp.Compare(a.Name, b.Name) })
		report.Cards = append(report.Cards, out)
	}
	return report
}

// Problems names the cards that are overused.
func (r Report) Problems() (problems []string) {
	for _, c := range r.Cards {
		if c.Overused {
			problems = append(problems, describeOveruse(c))
		}
	}
	return problems
}

func describeOveruse(c status.CardUsage) string {
	what := fmt.Sprintf("device %s has %d MiB in use and only %d booked, so pods can run out of memory on it", c.ID, *c.UsedMiB, *c.BookedMiB)
	if *c.UsedMiB-*c.BookedMiB <= marginMiB(c.TotalMiB) {
		what = fmt.Sprintf("device %s has only %d MiB free, so its pods cannot have what they booked", c.ID, max(0, c.TotalMiB-*c.UsedMiB))
	}
	if !c.Listed {
		return what + "; find the process with the vendor's tools, or run share-proxy with --usage"
	}
	return what + "; share-proxy status on the node shows who is over a booking or has none; have them use less; the setting overuse: kill stops only a pod that is over its booking"
}

// overusedCards returns their IDs.
func (r Report) overusedCards() (ids []string) {
	for _, c := range r.Cards {
		if c.Overused {
			ids = append(ids, c.ID)
		}
	}
	return ids
}
