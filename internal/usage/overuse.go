package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

// This file decides whether a pod is above its booking, and which process that costs it.

// evidence is what a verdict on one account rests on.
type evidence struct {
	account *core.Account
	// users are the processes of its pods.
	users []user
	// excessMiB is by how much all the card's processes add up to more than the card itself uses.
	excessMiB int64
	// baseline has, by UID, what each of its pods used when it was last within its booking, or else when it was first seen.
	baseline map[string]int64
	// integrated is set on an AMD APU.
	integrated bool
	// mayKill is set if the proxy has what it takes.
	mayKill bool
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
	// doubt says why that may not be so.
	doubt string
	// spared says why an offer's overuse: kill does not apply.
	spared string
	// suspects are the processes that are above the booking beyond doubt. The next reading may confirm that.
	suspects []user
	// victim is the process to kill, or nil.
	victim *user
}

// clearExcessMiB is more than a card's figure and its processes' can differ by, for being read one after the other.
const clearExcessMiB = 256

func judge(e evidence) verdict {
	v := verdict{at: e.at, usedMiB: sumMiB(e.users), over: isOver(e.account, e.users)}
	if !v.over {
		return v
	}
	running := filter(e.users, func(u user) bool { return !u.process.Ending && !e.killed[u.process.ID] })
	v.doubt = e.doubtOfFigures()
	v.again = e.before.over && e.exceeds(running)
	if !e.account.Kill {
		return v
	}
	certain := filter(running, func(u user) bool { return u.trust == proven })
	switch {
	case !e.mayKill:
		v.spared = "the proxy cannot kill; see Problems"
	case v.doubt != "":
		v.spared = v.doubt
	case e.now.Sub(e.at) >= maxAge:
		v.spared = "the driver answers too slowly"
	case !e.exceeds(running):
		v.spared = "a process of it is ending"
	case !e.exceeds(certain):
		v.spared = "its process came to the card while the proxy was not measuring, so its PID is trusted only once its figure changes"
	case e.chooseVictim(certain) == nil:
		v.spared = "the pods that share its claim were over already when the proxy first saw them, and none has grown since"
	}
	if v.spared != "" {
		return v
	}
	confirmed := filter(certain, func(u user) bool {
		return slices.ContainsFunc(e.before.suspects, func(was user) bool { return was.process.ID == u.process.ID })
	})
	switch {
	case !e.exceeds(confirmed):
		v.suspects = certain
	case e.at.Sub(e.before.at) < everySuspect: // too soon to be a second reading
		v.at = e.before.at
		v.suspects = confirmed
	default:
		v.victim = e.chooseVictim(confirmed)
	}
	return v
}

func isOver(a *core.Account, users []user) bool {
	used, known := usedMiB(users)
	return known && a.Limited() && used > a.Booked.MiB()
}

// doubtOfFigures says why the booking may be higher than it seems, or the use lower.
func (e evidence) doubtOfFigures() string {
	switch {
	case e.account.Doubt != "":
		return string(e.account.Doubt)
	case e.integrated && e.account.BelowToday: // earlier releases divided only an APU's VRAM
		return "its share of this APU is less than a replica gets today; create the pod again"
	case e.excessMiB > clearExcessMiB || !e.exceeds(e.users):
		return "the card's processes add up to more than the card uses, so some memory is counted twice"
	}
	return ""
}

// exceeds reports whether processes are above the booking even if all that is counted twice is theirs.
func (e evidence) exceeds(users []user) bool {
	mib, _ := usedMiB(users)
	return mib-e.excessMiB > e.account.Booked.MiB()
}

// chooseVictim returns the largest process of the pod that is most at fault, or nil if nothing says which
// pod that is. Of equals the youngest goes, which has the least work to lose.
func (e evidence) chooseVictim(users []user) *user {
	used := usedByPod(users)
	faults := map[string]fault{}
	for _, m := range e.account.Members {
		faults[m.UID] = faultOf(m, used[m.UID])
	}
	growth := func(u user) int64 { return used[u.pod] - e.baseline[u.pod] }
	victim := slices.MaxFunc(users, func(a, b user) int {
		return cmp.Or(
			cmp.Compare(faults[a.pod], faults[b.pod]),
			cmp.Compare(growth(a), growth(b)),
			cmp.Compare(a.Bytes, b.Bytes),
			cmp.Compare(a.process.Start, b.process.Start),
			cmp.Compare(a.PID, b.PID),
		)
	})
	// Growth within a pod's unshared claims can push the others over, so any growth will do.
	if faults[victim.pod] != aboveAllClaims && !slices.ContainsFunc(users, func(u user) bool { return growth(u) > 0 }) {
		return nil
	}
	return &victim
}

// fault ranks the pods that share a claim. Among equals, the one that has grown most is at fault.
type fault int

const (
	withinUnsharedClaims fault = iota
	withinAllClaims
	aboveAllClaims
)

func faultOf(m core.Member, usedMiB int64) fault {
	switch {
	case usedMiB > m.KiB>>10:
		return aboveAllClaims
	case usedMiB > m.SoleKiB>>10:
		return withinAllClaims
	}
	return withinUnsharedClaims
}
