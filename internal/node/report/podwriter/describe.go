package podwriter

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file says what a pod's annotation should have.

const (
	// leastIdle keeps the pauses of a working pod from being written as idleness.
	leastIdle = 30 * time.Second
	// activeFor is how long a pod counts as active after it was seen to work, unless it is idle by then.
	activeFor = time.Minute
)

// describePods returns the cards of each pod that the books have, by the pod's UID.
func describePods(books core.Books, report usage.Report, now time.Time) map[string][]podstatus.Card {
	cards := map[string][]podstatus.Card{}
	for _, card := range books.Cards {
		for _, account := range card.Accounts {
			for _, pod := range account.Members {
				reading := report.Pods[usage.PodOnCard{UID: pod.UID, Card: card.DriverID}]
				described := withUse(describeBooking(card, account), reading.AsOf(now), now)
				cards[pod.UID] = append(cards[pod.UID], described)
			}
		}
	}
	return cards
}

func describeBooking(card *core.Card, account *core.Account) podstatus.Card {
	facts := card.First.Facts
	c := podstatus.Card{
		ID:       summary.Text(string(card.DriverID)),
		Product:  summary.Text(strings.TrimSpace(cmp.Or(facts.Product, facts.PCIModel) + " " + facts.MIGProfile)),
		Resource: account.Name,
		Share:    math.Round(account.Holding.Cards*1e4) / 1e4,
		LimitMiB: account.LimitMiB,
	}
	if !account.Holding.Unsized {
		c.BookedMiB = new(account.Holding.KiB >> 10)
	}
	if len(account.Members) > 1 {
		c.SharedBy = len(account.Members)
	}
	return c
}

func withUse(c podstatus.Card, r usage.PodReading, now time.Time) podstatus.Card {
	c.UsedMiB = r.UsedMiB
	c.PeakMiB = r.PeakMiB
	c.LoanMiB = r.LoanMiB
	if c.LimitMiB > 0 {
		c.LimitHeldBy = cmp.Or(r.HeldBy, status.HeldByPending)
	}
	if !r.IdleSince.IsZero() && r.At.Sub(r.IdleSince) >= leastIdle {
		// The time is rounded up, so that it claims no idleness that was not seen.
		c.IdleSince = new(r.IdleSince.UTC().Truncate(time.Second).Add(time.Second))
	} else {
		c.Active = now.Sub(r.BusyAt) < activeFor
	}
	return c
}

// merge adds to a pod's cards what still holds of those that were known before, and sorts them. A pod keeps
// its cards for life, so one that the books have lost, as while its vendor restarts, stays without its use.
func merge(before, now []podstatus.Card) []podstatus.Card {
	cards := slices.Clone(now)
	for _, old := range before {
		i := indexOf(cards, old.ID)
		switch {
		case i < 0:
			cards = append(cards, withoutUse(old))
		case orZero(old.PeakMiB) >= orZero(cards[i].PeakMiB):
			cards[i].PeakMiB = cmp.Or(old.PeakMiB, cards[i].PeakMiB)
		}
	}
	slices.SortFunc(cards, func(a, b podstatus.Card) int { return cmp.Compare(a.ID, b.ID) })
	return cards[:min(len(cards), podstatus.MaxCards)]
}

func withoutUse(c podstatus.Card) podstatus.Card {
	c.UsedMiB = nil
	c.LoanMiB = 0
	c.Active = false
	c.IdleSince = nil
	return c
}

func indexOf(cards []podstatus.Card, id string) int {
	return slices.IndexFunc(cards, func(c podstatus.Card) bool { return c.ID == id })
}

func orZero(n *int64) int64 { return *cmp.Or(n, new(int64)) }
