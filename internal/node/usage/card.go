package usage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file gives the figures of a card as a whole.

// describeCard works out from the card's processes the figures that its driver does not give.
func describeCard(c Card, r meter.Reading, holdsKnown bool) status.CardUsage {
	out := status.CardUsage{
		Resource:   c.First.Resource,
		ID:         c.First.ID,
		MeasuredAt: r.At.UTC().Truncate(time.Second),
		TotalMiB:   cmp.Or(r.TotalMiB, c.First.SizeMiB),
		UsedMiB:    r.UsedMiB,
		Busy:       r.Busy,
		Listed:     r.Listed,
	}
	attributed, known := attributedMiB(c.Card, c.Users)
	if r.Listed {
		out.UsedMiB = cmp.Or(out.UsedMiB, figure(attributed, known))
		out.Busy = cmp.Or(out.Busy, c.Users.busy())
	}
	if r.Listed && known {
		out.UnattributedMiB = new(max(0, *out.UsedMiB-attributed))
	}
	if holdsKnown {
		out.BookedMiB = bookedMiB(c.Booked, out.TotalMiB)
	}
	out.Overused = isOverused(c, out)
	return out
}

// isOverused reports whether a card uses well over what is booked on it, or has far less free than
// its pods have booked and do not use yet, or strangers leave one of them less than its booking.
// Loans are left out, and so is memory that no process can have: the driver gives it back when it is
// needed, as with managed memory and caches.
func isOverused(c Card, figures status.CardUsage) bool {
	// MIG's compute instances, such as 1c.3g.20gb, each report the memory that they share with others.
	sharesMemory := strings.Contains(c.First.Facts.MIGProfile, "c.")
	outOfUse := !c.Offered && !c.Held
	if figures.UsedMiB == nil || figures.BookedMiB == nil || sharesMemory || outOfUse {
		return false
	}
	if c.strangersCrowdOut(figures.TotalMiB) {
		return true
	}
	if c.Booked.Whole {
		return false
	}
	margin := marginMiB(figures.TotalMiB)
	if figures.UnattributedMiB == nil {
		return *figures.UsedMiB-c.returningMiB()-*figures.BookedMiB > margin
	}
	used := min(*figures.UsedMiB, c.Users.MostMiB()) - c.returningMiB()
	return used-*figures.BookedMiB > margin || shortfallMiB(c.Card, c.Users, figures.TotalMiB, used) > margin
}

// marginMiB leaves room for a display, and for what old drivers reserve and count as used.
func marginMiB(totalMiB int64) int64 { return max(1024, totalMiB/10) }

// shortfallMiB returns how much of their bookings a card's pods could not have, because others use more than theirs.
func shortfallMiB(c *core.Card, users Users, totalMiB, usedMiB int64) int64 {
	if totalMiB == 0 {
		return 0
	}
	var unused int64
	for _, a := range c.Accounts {
		unused += max(0, a.Booked.MiB()-users.OfAccount(a).MostMiB())
	}
	// A rule's deviceMemory can book more than the card has, which is no pod's fault.
	return usedMiB + unused - max(totalMiB, c.Booked.MiB())
}

// attributedMiB adds up a card's processes as they are charged: to each account, to each other pod,
// and to the host. It reports false if the driver gives no figure for one of them.
func attributedMiB(c *core.Card, users Users) (mib int64, known bool) {
	byPayer := map[string]Users{}
	for _, u := range users {
		payer := u.Pod
		if a := c.AccountOf(u.Pod); a != nil {
			payer = a.Members[0].UID
		}
		byPayer[payer] = append(byPayer[payer], u)
	}
	for _, group := range byPayer {
		mib += group.LeastMiB()
	}
	_, known = users.UsedMiB()
	return mib, known
}

// excessMiB returns by how much a card's processes add up to more than the card itself uses.
func excessMiB(c *core.Card, r meter.Reading, users Users) int64 {
	if r.UsedMiB == nil {
		return 0
	}
	attributed, _ := attributedMiB(c, users)
	return max(0, attributed-*r.UsedMiB)
}

func bookedMiB(a core.Amount, totalMiB int64) *int64 {
	if a.Whole {
		return figure(totalMiB, totalMiB > 0)
	}
	return figure(a.MiB(), !a.Unsized)
}

// figure returns nil for a number that is not known.
func figure(n int64, known bool) *int64 {
	if !known {
		return nil
	}
	return &n
}

// unbookedOf groups the users that do not hold a card, strays included, largest first.
func unbookedOf(c Card, books core.Books) (all []status.Unbooked) {
	groups := map[status.Unbooked]Users{}
	for _, u := range c.Users.Filter(func(u User) bool { return c.AccountOf(u.Pod) == nil }) {
		key := status.Unbooked{Command: u.Process.Command}
		if u.Pod != "" {
			key = status.Unbooked{Pod: books.PodName(u.Pod)}
		}
		groups[key] = append(groups[key], u)
	}
	for key, group := range groups {
		key.UsedMiB = figure(group.UsedMiB())
		all = append(all, key)
	}
	size := func(u status.Unbooked) int64 { return *cmp.Or(u.UsedMiB, new(int64)) }
	slices.SortFunc(all, func(x, y status.Unbooked) int {
		return cmp.Or(cmp.Compare(size(y), size(x)), cmp.Compare(x.Pod, y.Pod), cmp.Compare(x.Command, y.Command))
	})
	return all
}
