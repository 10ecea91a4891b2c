package enforce

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file decides whether a pod that holds a card is short of the memory that it has booked.

const (
	// beginMiB is what a program needs just to open a card.
	beginMiB = 512
	// growthLasts is for how long a pod that has begun or grown its use, and has had no room since, still counts as waiting.
	// That is enough for several borrowers to end, one after the other.
	growthLasts = time.Minute
)

// holding is what a verdict on one holder of a card rests on.
type holding struct {
	account   *core.Account
	bookedMiB int64
	// users are the processes of its pods, in the reading that began at that time.
	users usage.Users
	at    time.Time
	// freeMiB is the most that the card can have free, unless cardDoubt says why that is not known.
	freeMiB   int64
	cardDoubt string
	// last is the card's list before this one, and before the verdict of the reading before.
	last   list
	before shortage
}

// shortage is the outcome of one reading for one holder.
type shortage struct {
	// grewAt is the earliest time at which it can last have begun or grown its use. It is zero once it has had room.
	grewAt time.Time
	// working is set if it needs the rest of its booking, and not only enough to begin.
	working          bool
	needMiB, freeMiB int64
	// doubt says why it may not be short after all.
	doubt string
	// since is the first of the readings in a row that have shown it short beyond doubt, or zero.
	since time.Time
	// doubtedSince is the same for the readings that have shown it short under a doubt.
	doubtedSince time.Time
}

func (s shortage) lackMiB() int64 { return max(0, s.needMiB-s.freeMiB) }

// isConfirmed reports whether it has been short at two readings in a row.
func (s shortage) isConfirmed(at time.Time) bool {
	return !s.since.IsZero() && at.Sub(s.since) >= confirmAfter
}

// judgeShortage finds a holder short if it has just begun or grown its use, and less is free than the
// rest of its booking. One that has no memory yet is short if it could not even begin.
func judgeShortage(h holding) shortage {
	s := shortage{grewAt: h.before.grewAt, freeMiB: h.freeMiB, doubt: h.doubt()}
	usedMiB := h.users.MostMiB()
	restMiB := h.bookedMiB - usedMiB
	if s.doubt == "" && h.freeMiB >= restMiB {
		return shortage{}
	}
	if slices.ContainsFunc(h.users, h.hasGrown) {
		s.grewAt = h.last.at
	}
	s.working = h.at.Sub(s.grewAt) < growthLasts
	switch {
	case s.working:
		s.needMiB = restMiB
	case usedMiB == 0:
		s.needMiB = min(beginMiB, restMiB)
	}
	switch {
	case s.lackMiB() == 0:
	case s.doubt == "":
		s.since = cmp.Or(h.before.since, h.at)
	default:
		s.doubtedSince = cmp.Or(h.before.doubtedSince, h.at)
	}
	return s
}

// doubt is shown beside other pods, so it names none.
func (h holding) doubt() string {
	_, known := h.users.UsedMiB()
	switch {
	case h.cardDoubt != "":
		return h.cardDoubt
	case h.account.Doubt != "":
		return "the booking of the pod that may need it is not certain: " + string(h.account.Doubt)
	case !known:
		return "the driver does not say how much the pod that may need it uses"
	}
	return ""
}

// hasGrown reports whether a process has more memory than in the list before. One that is new there had none.
func (h holding) hasGrown(u usage.User) bool {
	var was usage.User
	if i := slices.IndexFunc(h.last.users, func(was usage.User) bool { return was.Process.ID == u.Process.ID }); i >= 0 {
		was = h.last.users[i]
	}
	return u.Proven() && !was.NoFigure && u.Bytes>>20 > was.Bytes>>20
}
