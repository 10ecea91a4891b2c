package usage

import (
	"cmp"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/status"
)

// Report is the outcome of one reading. It is read-only. The keys of its parts are those of status -o json.
type Report struct {
	Cards []status.CardUsage
	// Kills are the latest ones, newest first, of KillCount in all.
	Kills     []status.Kill
	KillCount int
	// Pods has each pod of each account.
	Pods map[PodOnCard]PodReading
}

// newReport leaves out the cards of which nothing is known.
func newReport(cards []Card, outcome Outcome) Report {
	report := Report{Kills: outcome.Kills, KillCount: outcome.KillCount}
	for _, c := range cards {
		out := c.figures
		out.Limits = limitsOn(c, outcome)
		if out.UsedMiB == nil && out.Busy == nil && !out.Listed && len(out.Limits) == 0 {
			continue
		}
		for _, h := range c.holders {
			overuse, over := outcome.Over[PodOnCard{UID: h.uid, Card: c.DriverID}]
			pod := h.figures
			pod.Over = over && !overuse.OnlyLoan
			pod.Spared = overuse.Spared
			out.Pods = append(out.Pods, pod)
		}
		slices.SortFunc(out.Pods, func(a, b status.PodUsage) int { return cmp.Compare(a.Name, b.Name) })
		report.Cards = append(report.Cards, out)
	}
	return report
}

func limitsOn(c Card, outcome Outcome) (limits []status.PodLimit) {
	for _, a := range c.Accounts {
		for _, pod := range a.Members {
			if limit, has := outcome.Limits[PodOnCard{UID: pod.UID, Card: c.DriverID}]; has {
				limits = append(limits, limit)
			}
		}
	}
	slices.SortFunc(limits, func(a, b status.PodLimit) int { return cmp.Compare(a.Name, b.Name) })
	return limits
}
