package podwriter

import (
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
)

// This file says how much a difference between two descriptions of a pod matters.

// change is ordered by that.
type change int

const (
	// noChange includes a use that has moved only a little.
	noChange change = iota
	materialChange
	// newGrant is a card or a booking that is not written yet.
	newGrant
	// endOfIdleness matters most, since a pod can be evicted for being idle.
	endOfIdleness
)

// compare returns the greatest change of any card.
func compare(written, now []podstatus.Card) (greatest change) {
	for _, card := range now {
		i := indexOf(written, card.ID)
		if i < 0 {
			greatest = max(greatest, newGrant)
		} else {
			greatest = max(greatest, compareCard(written[i], card))
		}
	}
	return greatest
}

func compareCard(written, now podstatus.Card) change {
	switch {
	case written.IdleSince != nil && (now.IdleSince == nil || !now.IdleSince.Equal(*written.IdleSince)):
		return endOfIdleness
	case now.Share > written.Share || orZero(now.BookedMiB) > orZero(written.BookedMiB):
		return newGrant
	case termsOf(written) != termsOf(now), moved(written.UsedMiB, now.UsedMiB), moved(written.PeakMiB, now.PeakMiB):
		return materialChange
	}
	return noChange
}

// terms are the parts of a card of which any change is material.
type terms struct {
	// card has none of the figures that move all the time, and no pointer.
	card                      podstatus.Card
	bookedMiB                 int64
	idle, overBooking, onLoan bool
}

func termsOf(c podstatus.Card) terms {
	t := terms{
		card:        withoutUse(c),
		bookedMiB:   orZero(c.BookedMiB),
		idle:        c.IdleSince != nil,
		overBooking: c.BookedMiB != nil && orZero(c.UsedMiB) > *c.BookedMiB,
		onLoan:      c.LoanMiB > 0,
	}
	t.card.Active = c.Active
	t.card.BookedMiB = nil
	t.card.PeakMiB = nil
	return t
}

// moved reports whether a figure has become known or unknown, or has changed by both 5% and 64 MiB.
func moved(written, now *int64) bool {
	if written == nil || now == nil {
		return written != now
	}
	return max(*now-*written, *written-*now) >= max(64, *written/20)
}

// peakHasMoved is all that matters of a pod that has finished.
func peakHasMoved(written, now []podstatus.Card) bool {
	for _, card := range now {
		i := indexOf(written, card.ID)
		if i < 0 || moved(written[i].PeakMiB, card.PeakMiB) {
			return true
		}
	}
	return false
}
