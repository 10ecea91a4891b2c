package usage

import (
	"cmp"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
)

// This file keeps what is known of each pod over time, for the pod's annotation and for billing.

// PodReading is what the readings so far show of a pod on a card that it holds.
type PodReading struct {
	// At is the time of the latest reading that listed the card's processes, which UsedMiB, LoanMiB and IdleSince are from.
	At time.Time
	// UsedMiB is nil if it is not known, and PeakMiB if it never was.
	UsedMiB, PeakMiB *int64
	LoanMiB          int64
	// IdleSince is zero unless the pod is known to be idle, and BusyAt unless it was ever seen to work.
	IdleSince, BusyAt time.Time
	// HeldBy is empty for a pod without a limit.
	HeldBy status.HeldBy
}

// AsOf leaves out the figures that are too old to describe the pod at that time.
func (p PodReading) AsOf(now time.Time) PodReading {
	if now.Sub(p.At) <= maxIdleGap {
		return p
	}
	return p.past()
}

// past returns what stays true without a reading.
func (p PodReading) past() PodReading {
	return PodReading{PeakMiB: p.PeakMiB, BusyAt: p.BusyAt, HeldBy: p.HeldBy}
}

// podReadings has an entry for each pod of each account. It is read-only.
type podReadings map[PodOnCard]PodReading

// next adds a measurement, of which t is the tracker.
func (before podReadings) next(m Measurement, t tracker, outcome Outcome) podReadings {
	after := podReadings{}
	for _, c := range m.Cards {
		listed := map[string]status.PodUsage{}
		for _, h := range c.holders {
			listed[h.uid] = h.figures
		}
		for _, a := range c.Accounts {
			for _, pod := range a.Members {
				key := PodOnCard{UID: pod.UID, Card: c.DriverID}
				p := before[key].past()
				p.HeldBy = outcome.Limits[key].HeldBy
				if figures, has := listed[pod.UID]; has {
					p = p.with(figures, m.Readings[c.DriverID].At, t.idleSince[key])
				}
				after[key] = p
			}
		}
	}
	return after
}

func (p PodReading) with(figures status.PodUsage, at, idleSince time.Time) PodReading {
	p.At = at
	p.UsedMiB = figures.UsedMiB
	p.LoanMiB = figures.LoanMiB
	if p.UsedMiB != nil {
		p.PeakMiB = new(max(*p.UsedMiB, *cmp.Or(p.PeakMiB, p.UsedMiB)))
	}
	switch {
	case figures.Busy == nil:
	case *figures.Busy > 0:
		p.BusyAt = at
	default:
		p.IdleSince = idleSince
	}
	return p
}
