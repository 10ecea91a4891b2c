package usage

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file says who has a card's memory, and how much of it is left for the pods that hold the card.

const (
	// harmlessMiB is what strangers may take of a booking without that being a problem. An idle X server or MPS server takes less.
	harmlessMiB = 64
	// listsToFree is for how many readings a driver may keep the memory of a process that has ended, before that counts as overuse.
	listsToFree = 5
)

// straysOn returns an account for each pod of users that is judged on a card which it does not hold, sorted by UID.
func straysOn(c *core.Card, users Users, books core.Books) (strays []*core.Account) {
	var uids []string
	for _, u := range users {
		if u.Pod != "" && c.AccountOf(u.Pod) == nil {
			uids = append(uids, u.Pod)
		}
	}
	slices.Sort(uids)
	for _, uid := range slices.Compact(uids) {
		if a := books.StrayAccount(c, uid); a != nil {
			strays = append(strays, a)
		}
	}
	return strays
}

// AllAccounts returns those of the card's holders, and then its strays.
func (c Card) AllAccounts() []*core.Account { return slices.Concat(c.Accounts, c.Strays) }

// strangers returns the processes that are in none of those accounts.
func (c Card) strangers() Users {
	accounts := c.AllAccounts()
	return c.Users.Filter(func(u User) bool {
		return !slices.ContainsFunc(accounts, func(a *core.Account) bool { return a.Has(u.Pod) })
	})
}

// returningMiB returns the most that can be on loan, or on its way back from a process that has just ended, such as a borrower.
func (c Card) returningMiB() int64 {
	mib := c.Users.Filter(func(u User) bool { return u.listsSinceEnd > 0 && u.listsSinceEnd <= listsToFree }).MostMiB()
	for _, a := range c.AllAccounts() {
		mib += a.LoanMiB(c.Users.OfAccount(a).MostMiB())
	}
	return mib
}

// BookingMiB returns how much of the card an account may count on.
func (c Card) BookingMiB(a *core.Account) int64 {
	if a.Booked.Whole {
		return c.figures.TotalMiB
	}
	return min(a.Booked.MiB(), c.figures.TotalMiB)
}

// FreeMiB returns the most that the card can have free once only some of its processes are left.
// Memory of no process counts as free, as in [isOverused].
func (c Card) FreeMiB(r meter.Reading, left Users) (mib int64, known bool) {
	attributed, _ := attributedMiB(c.Card, left)
	used := max(0, attributed-c.ExcessMiB)
	total := c.figures.TotalMiB
	if r.TotalMiB > 0 && r.UsedMiB != nil {
		return max(0, total-used), true
	}
	// Intel's drivers give no figures of a card. The size in its rule counts, unless the processes or the bookings disprove it.
	return max(0, total-used), !c.IsNVIDIA() && total > 0 && total >= max(used, c.Booked.MiB())
}

// strangersCrowdOut reports whether the memory of strangers leaves a holder less than its booking,
// even if every other holder is within its own.
func (c Card) strangersCrowdOut(totalMiB int64) bool {
	taken := c.strangers().Filter(func(u User) bool { return !u.Stale() }).LeastMiB() - c.ExcessMiB
	// A rule's deviceMemory can book more than the card has, which is no stranger's fault.
	left := max(totalMiB, c.Booked.MiB()) - taken
	for _, a := range c.Accounts {
		left -= min(a.Booked.MiB(), c.Users.OfAccount(a).LeastMiB())
	}
	return totalMiB > 0 && slices.ContainsFunc(c.Accounts, func(a *core.Account) bool {
		unused := a.Booked.MiB() - c.Users.OfAccount(a).MostMiB()
		switch {
		case a.Doubt != "": // a stranger may be a pod whose slot is not accounted for
			return false
		case c.Booked.Whole:
			return taken > marginMiB(totalMiB)
		}
		return unused > 0 && unused-left > harmlessMiB
	})
}
