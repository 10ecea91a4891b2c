package enforce

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file decides whether a pod is above one of its bounds, and which process that costs it.

const (
	// maxAge is how old a reading may be when a process is killed for it.
	maxAge = 3 * time.Second
	// confirmAfter is the least time between the two readings that a kill takes.
	confirmAfter = time.Second
	// clearExcessMiB is more than a card's figure and the sum of its processes can differ by, just because
	// they are read one after the other.
	clearExcessMiB = 256
)

const countedTwice = "the card's processes add up to more than the card uses, so some memory is counted twice"

// evidence is what a verdict on one account rests on.
type evidence struct {
	account *core.Account
	bound   bound
	// users are the processes of its pods.
	users usage.Users
	// excessMiB is by how much all the card's processes add up to more than the card itself uses.
	excessMiB int64
	// baseline has, by UID, what each of its pods used when it was last within its booking, or else when it was first seen.
	baseline map[string]int64
	// integrated is set on an AMD APU.
	integrated bool
	// mayKill is set if the proxy has what it takes.
	mayKill bool
	// at is when the reading began, and now when the drivers had answered.
	at, now time.Time
	// before is the verdict of the reading before.
	before verdict
	// killed has the processes that were sent the signal already, and may take a while to end.
	killed sets.Set[proc.ID]
}

// verdict is the outcome of one reading for one bound of an account.
type verdict struct {
	// at is when the reading began.
	at      time.Time
	usedMiB int64
	// over is set if it uses more than the bound.
	over bool
	// again is set if it did so at the reading before too, and still does without its processes that are ending.
	again bool
	// first is set at the first reading that shows it over again, and beyond doubt.
	first bool
	// doubt says why it may not be over after all.
	doubt string
	// spared says why an offer's overuse: kill or reclaim does not apply.
	spared string
	// suspects are the processes that are above the bound beyond doubt, and say since when each is among them.
	suspects map[proc.ID]time.Time
	// confirmed are those that a second reading has shown.
	confirmed usage.Users
	// victim is the process to kill, or nil. That of a loan is killed only if the loan is recalled.
	victim *usage.User
}

// judge names a victim only if the same processes are above the bound, beyond doubt, at two readings in a row.
func judge(e evidence) verdict {
	v := verdict{at: e.at, usedMiB: e.users.LeastMiB(), over: isAbove(e.bound.mib, e.users)}
	if !v.over {
		return v
	}
	running := e.users.Filter(func(u usage.User) bool { return !u.Process.Ending && !e.killed.Has(u.Process.ID) })
	v.doubt = e.doubtOfFigures()
	v.again = e.before.over && e.exceeds(running)
	v.first = v.again && v.doubt == "" && (!e.before.again || e.before.doubt != "")
	if !e.account.Kill && !e.account.Reclaim {
		return v
	}
	certain := running.Filter(usage.User.Proven)
	v.spared = e.whySpared(v.doubt, running, certain)
	if v.spared != "" {
		return v
	}
	v.suspects = map[proc.ID]time.Time{}
	for _, u := range certain {
		v.suspects[u.Process.ID] = cmp.Or(e.before.suspects[u.Process.ID], e.at)
	}
	v.confirmed = certain.Filter(func(u usage.User) bool { return e.at.Sub(v.suspects[u.Process.ID]) >= confirmAfter })
	if e.exceeds(v.confirmed) {
		v.victim = e.chooseVictim(v.confirmed)
	}
	if v.victim != nil && !e.bound.isLoan() { // the next kill takes two readings of its own
		v.suspects = nil
	}
	return v
}

// whySpared returns "" if nothing speaks against a kill. Running are the processes that are not ending,
// and certain those of them whose PIDs are proven.
func (e evidence) whySpared(doubt string, running, certain usage.Users) string {
	switch {
	case !e.mayKill:
		return "the proxy cannot kill; see Problems"
	case doubt != "":
		return doubt
	case e.now.Sub(e.at) >= maxAge:
		return "the driver answers too slowly"
	case !e.exceeds(running):
		return "a process of it is ending"
	case !e.exceeds(certain):
		return "its process came to the card while the proxy was not measuring, so its PID is trusted only once its figure changes"
	case e.chooseVictim(certain) == nil:
		return "the pods that share its claim were over already when the proxy first saw them, and none has grown since"
	}
	return ""
}

func isAbove(mib int64, users usage.Users) bool {
	used, known := users.UsedMiB()
	return known && used > mib
}

// doubtOfFigures says why the booking may be higher than it seems, or the use lower.
func (e evidence) doubtOfFigures() string {
	switch {
	case e.account.Doubt != "":
		return string(e.account.Doubt)
	case e.integrated && e.account.BelowToday: // earlier releases divided only an APU's VRAM
		return "its share of this APU is less than a replica gets today; create the pod again"
	case e.excessMiB > clearExcessMiB || !e.exceeds(e.users):
		return countedTwice
	}
	return ""
}

// exceeds reports whether processes are above the bound even if all that is counted twice is theirs.
func (e evidence) exceeds(users usage.Users) bool {
	mib := users.LeastMiB()
	return mib-e.excessMiB > e.bound.mib
}

// chooseVictim returns the largest process of the pod that is most at fault, or nil if nothing says which
// pod that is. Of equals the youngest goes, which has the least work to lose.
func (e evidence) chooseVictim(users usage.Users) *usage.User {
	used := map[string]int64{}
	faults := map[string]fault{}
	for _, m := range e.account.Members {
		used[m.UID] = users.OfPod(m.UID).LeastMiB()
		faults[m.UID] = faultOf(m, used[m.UID])
	}
	growth := func(u usage.User) int64 { return used[u.Pod] - e.baseline[u.Pod] }
	victim := slices.MaxFunc(users, func(a, b usage.User) int {
		return cmp.Or(
			cmp.Compare(faults[a.Pod], faults[b.Pod]),
			cmp.Compare(growth(a), growth(b)),
			cmp.Compare(a.Bytes, b.Bytes),
			cmp.Compare(a.Process.Start, b.Process.Start),
			cmp.Compare(a.PID, b.PID),
		)
	})
	// Growth within a pod's unshared claims can push the others over, so any growth will do.
	if faults[victim.Pod] != aboveAllClaims && !slices.ContainsFunc(users, func(u usage.User) bool { return growth(u) > 0 }) {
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
