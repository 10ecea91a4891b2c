package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

const (
	// maxGap is the time between two lists of a card above which a new entry is not trusted.
	maxGap = everyFree + 5*time.Second
	// maxIdleGap is the time between two lists above which a pod may have worked unseen.
	maxIdleGap = everyHeld + 3*time.Second
)

// list is a card's users by PID.
type list struct {
	at    time.Time
	users map[int]User
}

// tracker remembers what one reading must pass on to the next.
type tracker struct {
	// lists has each card's latest. It outlasts the card's absence from the books, as while its vendor's plugin restarts.
	lists     map[device.DriverID]list
	idleSince map[PodOnCard]time.Time
}

// holder is a pod that has an account on a card. Its figures lack what the enforcer says of it.
type holder struct {
	uid     string
	figures status.PodUsage
}

// next takes in a reading. It returns what to remember, and what is known of each card of the books.
func (t tracker) next(books core.Books, readings meter.Readings, table ProcessTable) (after tracker, cards []Card) {
	after = tracker{lists: map[device.DriverID]list{}, idleSince: map[PodOnCard]time.Time{}}
	maps.Copy(after.lists, t.lists)
	for _, c := range books.Cards {
		reading := readings[c.DriverID]
		card := Card{Card: c}
		if reading.Listed {
			last := t.lists[c.DriverID]
			afterGap := reading.At.Sub(last.at) > maxGap
			users := identify(reading.Uses, last.users, afterGap, table)
			after.lists[c.DriverID] = list{at: reading.At, users: users}
			card.Users = slices.Collect(maps.Values(users))
			card.UnknownSharer = slices.ContainsFunc(card.Users, func(u User) bool { return books.MayShareClaim(c, u.Pod) })
			card.Strays = straysOn(c, card.Users, books)
			card.ExcessMiB = excessMiB(c, reading, card.Users)
		}
		card.figures = describeCard(card, reading, books.HoldsKnown)
		card.Overused = card.figures.Overused
		if reading.Listed {
			card.figures.Unbooked = unbookedOf(card, books)
			card.holders = t.describeHolders(card, reading, after)
		}
		cards = append(cards, card)
	}
	return after, cards
}

// describeHolders returns the pods of a card's accounts, and notes in after since when each is idle.
func (t tracker) describeHolders(c Card, reading meter.Reading, after tracker) (holders []holder) {
	for _, a := range c.AllAccounts() {
		for _, pod := range a.Members {
			p := status.PodUsage{
				Name:      pod.Name,
				UsedMiB:   figure(c.Users.OfPod(pod.UID).UsedMiB()),
				BookedMiB: bookedMiB(a.Booked, c.figures.TotalMiB),
				LoanMiB:   a.LoanMiB(c.Users.OfAccount(a).LeastMiB()),
				Busy:      podBusy(pod.UID, c.Card, reading.Load, c.Users),
			}
			if len(a.Members) > 1 {
				p.SharedBy = len(a.Members)
			}
			if p.Busy != nil {
				key := PodOnCard{UID: pod.UID, Card: c.DriverID}
				since := t.idleStart(key, *p.Busy, reading.At)
				after.idleSince[key] = since
				p.IdleSeconds = new(int64(reading.At.Sub(since).Seconds()))
			}
			holders = append(holders, holder{uid: pod.UID, figures: p})
		}
	}
	return holders
}

// idleStart returns since when a pod has been seen idle without a break, as of a reading.
func (t tracker) idleStart(key PodOnCard, busy int, at time.Time) time.Time {
	// A step of the wall clock is a gap too, since others are told the time of day at which the idleness began.
	last := t.lists[key.Card].at
	gap := max(at.Sub(last), at.Round(0).Sub(last.Round(0)))
	if busy > 0 || gap > maxIdleGap {
		return at
	}
	return cmp.Or(t.idleSince[key], at)
}
