package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

// This file decides whether a pod is above its booking, and which process that costs it.

// evidence is what a verdict on one account rests on.
type evidence struct {
	// booked is the account's, and unowned that of the card's slots whose pod is not known yet.
	booked, unowned booking
	// ownKiB has, by UID, the part of booked that each pod has a right to.
	ownKiB map[string]int64
	users  []user
	// cardUsedMiB is set where a driver may count memory of other cards for a process.
	cardUsedMiB *int64
	// mayKill is set if the proxy has what it takes.
	mayKill, holdsKnown bool
	// at is when the reading began.
	at, now time.Time
	// before is the verdict of the reading before.
	before verdict
	// killed has the processes that were sent the signal already, and may take a while to end.
	killed map[proc.ID]bool
}

// verdict is the outcome of one reading for one account.
type verdict struct {
	// at is when the reading began, or that which found the suspects.
	at      time.Time
	usedMiB int64
	// over is set if it uses more than it has booked, and again if it did so at the reading before
	// too, and will not stop by itself.
	over, again bool
	// spared says why an offer's overuse: kill does not apply.
	spared string
	// suspects are the processes that are above the booking beyond doubt. The next reading may confirm that.
	suspects []user
	// victim is the process to kill, or nil.
	victim *user
}

func judge(e evidence) (v verdict) {
	used, known := usedMiB(e.users)
	v.at, v.usedMiB, v.over = e.at, used, known && !e.booked.whole && !e.booked.unsized && used > e.booked.mib()
	running := filter(e.users, func(u user) bool { return !u.process.Ending && !e.killed[u.process.ID] })
	staying, _ := usedMiB(running)
	v.again = v.over && e.before.over && staying > e.booked.mib()
	if !v.over || e.booked.lenient {
		return v
	}
	// A slot that has no pod yet may be another container's of this one.
	exceeds := func(users []user) bool {
		mib, _ := usedMiB(users)
		return mib > e.booked.plus(e.unowned).mib() && !e.unowned.whole && !e.unowned.unrecorded
	}
	certain := filter(running, func(u user) bool { return u.trust == proven })
	switch {
	case !e.mayKill:
		v.spared = "the proxy cannot kill; see Problems"
	case !e.holdsKnown:
		v.spared = "the proxy has not read from the kubelet which slots pods hold"
	case e.booked.unrecorded:
		v.spared = "its grant has no record of its booking; create the pod again"
	case e.booked.claimsUnknown:
		v.spared = "its claims are not all known; the Pod watch and the files in --state-dir are needed for that"
	case e.booked.deviceGone:
		v.spared = "it also holds a device that has gone, which may be a part of this card"
	case e.now.Sub(e.at) >= maxAge:
		v.spared = "the driver answers too slowly"
	case e.cardUsedMiB != nil && isOverused(used, *e.cardUsedMiB, 0):
		v.spared = "its figure is far above what the whole card uses"
	case !exceeds(e.users):
		v.spared = "a slot of this card is held by a pod that is not identified yet, which may be this one"
	case !exceeds(running):
		v.spared = "a process of it is ending"
	case !exceeds(certain):
		v.spared = "its process came to the card while the proxy was not measuring, so its PID is trusted only once its figure changes"
	}
	if v.spared != "" {
		return v
	}
	confirmed := filter(certain, func(u user) bool {
		return slices.ContainsFunc(e.before.suspects, func(was user) bool { return was.process.ID == u.process.ID })
	})
	switch {
	case !exceeds(confirmed):
		v.suspects = certain
	case e.at.Sub(e.before.at) < everySuspect: // too soon to be a second reading
		v.at, v.suspects = e.before.at, confirmed
	default:
		v.victim = new(chooseVictim(confirmed, e.ownKiB))
	}
	return v
}

// chooseVictim returns the largest process. Of pods that share a claim, those come first that use
// more than all their own claims together. Of equals the youngest goes, which has the least work to lose.
func chooseVictim(users []user, ownKiB map[string]int64) user {
	atFault := filter(users, func(u user) bool {
		used, _ := usedMiB(filter(users, func(other user) bool { return other.pod == u.pod }))
		return used > ownKiB[u.pod]>>10
	})
	if atFault != nil {
		users = atFault
	}
	return slices.MaxFunc(users, func(a, b user) int {
		return cmp.Or(cmp.Compare(a.Bytes, b.Bytes), cmp.Compare(a.process.Start, b.process.Start), cmp.Compare(a.PID, b.PID))
	})
}

// isOverused reports whether a card uses well over what is booked on it. The margin leaves room for
// a display, and for what old drivers reserve and count as used.
func isOverused(usedMiB, bookedMiB, totalMiB int64) bool {
	return usedMiB-bookedMiB > max(1024, totalMiB/10)
}
