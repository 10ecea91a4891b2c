package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file puts a card's borrowers beside the holders that are short.

// slowToFree is for how long a killed process or a doubt may keep a loan out before that is a problem.
const slowToFree = 10 * time.Second

// judgeLoans marks the loan in over that a card is to take back, or else why its borrowers are spared.
// It notes the card's shortages in after.
func (h history) judgeLoans(c usage.Card, reading meter.Reading, over []*overuse, after history) {
	var loans []*overuse
	killed := after.killed.Clone()
	for _, o := range over {
		if o.costsProcess() {
			killed.Insert(o.victim.Process.ID)
		}
		if o.bound.isLoan() && o.card.Card == c.Card {
			loans = append(loans, o)
		}
	}
	shortages := h.nextShortages(c, reading, killed)
	freeing := slices.ContainsFunc(killed.UnsortedList(), func(id proc.ID) bool { return isListed(id, c.Users) })
	chosen, spared := chooseRecall(loans, shortages, reading.At, freeing)
	if slices.ContainsFunc(c.Users, func(u usage.User) bool { return killed.Has(u.Process.ID) }) {
		after.hangingSince[c.DriverID] = cmp.Or(h.hangingSince[c.DriverID], reading.At)
	}
	hangs := hasLasted(after.hangingSince[c.DriverID], reading.At)
	stuck := chosen == nil && (hangs || areStuck(loans, shortages, reading.At, freeing))
	for _, o := range loans {
		o.stuck = stuck
		o.spared = cmp.Or(o.spared, spared)
	}
	if chosen != nil {
		chosen.loan.recall = chosen
	}
	for i, s := range shortages {
		// This reading counts towards a further kill only for a pod that would be short even without the victim.
		if chosen != nil && s.lackMiB() <= chosen.loan.victim.Bytes>>20 {
			s.since = time.Time{}
		}
		after.shortages[podOnCard(c.Accounts[i].Members[0].UID, c)] = s
	}
}

// nextShortages returns a verdict for each of a card's holders. The memory of processes that are ending counts as free.
func (h history) nextShortages(c usage.Card, reading meter.Reading, killed sets.Set[proc.ID]) (shortages []shortage) {
	staying := c.Users.Filter(func(u usage.User) bool { return !u.Stale() && !u.Process.Ending && !killed.Has(u.Process.ID) })
	freeMiB, known := c.FreeMiB(reading, staying)
	var doubt string
	switch {
	case !reading.Listed || !known:
		doubt = "it is not known how much of the card is free"
	case c.ExcessMiB > clearExcessMiB:
		doubt = countedTwice
	case c.UnknownSharer:
		doubt = "the Pod watch has not shown a pod on the card, which may be using the claim of the pod that seems short"
	}
	for _, a := range c.Accounts {
		shortages = append(shortages, judgeShortage(holding{
			account:   a,
			bookedMiB: c.BookingMiB(a),
			users:     c.Users.OfAccount(a),
			at:        reading.At,
			freeMiB:   freeMiB,
			cardDoubt: doubt,
			last:      h.lists[c.DriverID],
			before:    h.shortages[podOnCard(a.Members[0].UID, c)],
		}))
	}
	return shortages
}

// areStuck takes the loans of a card that takes none back. It reports whether a holder is or may be short, and no recall is in sight.
func areStuck(loans []*overuse, shortages []shortage, at time.Time, freeing bool) bool {
	awaitsReading := slices.ContainsFunc(loans, func(o *overuse) bool { return o.victim == nil && o.spared == "" })
	return !awaitsReading && slices.ContainsFunc(shortages, func(s shortage) bool {
		return (s.isConfirmed(at) && !freeing) || hasLasted(s.since, at) || hasLasted(s.doubtedSince, at)
	})
}

func hasLasted(since, now time.Time) bool { return !since.IsZero() && now.Sub(since) >= slowToFree }

// whyLoansAreStuck has a line for each loan that is spared while a pod is short. It is nil if there is none.
func whyLoansAreStuck(over []*overuse) (err error) {
	for _, o := range over {
		if o.stuck && o.spared != "" {
			err = errors.Join(err, fmt.Errorf("a pod may be short of its booking on device %s, and the loan of %s is not taken back: %s; "+
				"share-proxy status on the node shows who has the memory; end that process, or delete its pod",
				o.card.First.ID, o.account.Members[0].Name, o.spared))
		}
	}
	return err
}
