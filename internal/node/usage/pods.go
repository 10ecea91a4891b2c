package usage

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

// This file keeps what is known of each pod over time, for the pod's annotation and for billing.

// PodReading is what the readings so far show of a pod on a card that it holds.
type PodReading struct {
	// At is the time of the latest reading that listed the card's processes, which UsedMiB, LoanMiB and IdleSince are from.
	At time.Time
	// UsedMiB is nil if it is not known, and PeakMiB if it never was.
	UsedMiB, PeakMiB *int64
	LoanMiB          int64
	// IdleSince is zero unless the pod is known to be idle, there and wherever it has no account.
	IdleSince time.Time
	// BusyAt is when it was last seen to work there, if ever.
	BusyAt time.Time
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
func (before podReadings) next(m Measurement, books core.Books, t tracker, outcome Outcome) podReadings {
	after := podReadings{}
	elsewhere := mayWorkElsewhere(m, books)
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
				figures, has := listed[pod.UID]
				if has {
					p = p.with(figures, m.Readings[c.DriverID].At)
				}
				if figures.Busy != nil && *figures.Busy == 0 && !elsewhere.Has(pod.UID) {
					// Work elsewhere has ended the earlier reading's idleness, and a gap in this card's readings the tracker's.
					p.IdleSince = cmp.Or(before[key].IdleSince, p.At)
					if t.idleSince[key].After(p.IdleSince) {
						p.IdleSince = t.idleSince[key]
					}
				}
				after[key] = p
			}
		}
	}
	return after
}

func (p PodReading) with(figures status.PodUsage, at time.Time) PodReading {
	p.At = at
	p.UsedMiB = figures.UsedMiB
	p.LoanMiB = figures.LoanMiB
	if p.UsedMiB != nil {
		p.PeakMiB = new(max(*p.UsedMiB, *cmp.Or(p.PeakMiB, p.UsedMiB)))
	}
	if figures.Busy != nil && *figures.Busy > 0 {
		p.BusyAt = at
	}
	return p
}

// mayWorkElsewhere returns the UIDs of the pods that may be at work on a card where they have no account.
// Each has a process there that is not proven idle, or may hold a device that the books cannot place.
func mayWorkElsewhere(m Measurement, books core.Books) sets.Set[string] {
	pods := sets.New[string]()
	for _, c := range m.Cards {
		for _, u := range c.Users {
			if u.Pod == "" || c.AccountOf(u.Pod) != nil {
				continue
			}
			if busy := podBusy(u.Pod, c.Card, m.Readings[c.DriverID].Load, c.Users); busy == nil || *busy > 0 {
				pods.Insert(u.Pod)
			}
		}
		for _, a := range c.Accounts {
			for _, pod := range a.Members {
				if !books.HaveAllCardsOf(pod.PodRef, a) {
					pods.Insert(pod.UID)
				}
			}
		}
	}
	return pods
}
