package enforce

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// history is what one measurement must pass on to the next.
type history struct {
	// verdicts are those of the last measurement, for each pod of an account.
	verdicts map[verdictKey]verdict
	// shortages are those of each card's holders, by an account's first pod.
	shortages map[usage.PodOnCard]shortage
	// baselines are as in [evidence]. They outlast readings that fail, and so do lists and killed.
	baselines map[usage.PodOnCard]int64
	// lists has each card's latest.
	lists map[device.DriverID]list
	// killed has the processes in those lists that were sent the signal already.
	killed sets.Set[proc.ID]
	// hangingSince says, for each card, since when one of those has neither ended nor left its list.
	hangingSince map[device.DriverID]time.Time
}

type verdictKey struct {
	pod   usage.PodOnCard
	cause status.KillCause
}

// list is a card's processes, and the time at which their reading began.
type list struct {
	at    time.Time
	users usage.Users
}

// overuse is an account that is above one of its bounds.
type overuse struct {
	card    usage.Card
	account *core.Account
	bound   bound
	verdict
	// recall is nil unless this is a loan that is to be taken back.
	recall *recall
	// stuck is set if this is a loan that is spared while a pod is short, as are all the card's other loans.
	stuck bool
}

// costsProcess reports whether its victim is to be killed now.
func (o *overuse) costsProcess() bool {
	return o.victim != nil && (!o.bound.isLoan() || o.recall != nil)
}

func podOnCard(uid string, c usage.Card) usage.PodOnCard {
	return usage.PodOnCard{UID: uid, Card: c.DriverID}
}

// next judges every account. It returns what to remember, and who is above a bound.
func (h history) next(m usage.Measurement, limits podLimits, mayKill bool) (after history, over []*overuse) {
	after = history{
		verdicts:     map[verdictKey]verdict{},
		shortages:    map[usage.PodOnCard]shortage{},
		baselines:    map[usage.PodOnCard]int64{},
		lists:        map[device.DriverID]list{},
		killed:       sets.New[proc.ID](),
		hangingSince: map[device.DriverID]time.Time{},
	}
	for _, c := range m.Cards {
		h.passOnKilled(c, m.Readings[c.DriverID], after)
		for _, a := range c.AllAccounts() {
			bounds := boundsOf(a, limits.driverMayHold(c, a))
			over = append(over, h.judgeAccount(m, c, a, bounds, mayKill, after)...)
		}
	}
	// Loans come last, since any other kill may free enough. One process can be on several cards.
	for _, c := range m.Cards {
		h.judgeLoans(c, m.Readings[c.DriverID], over, after)
	}
	return after, over
}

// judgeAccount returns those of its bounds that an account is above, and notes its baselines and verdicts in after.
func (h history) judgeAccount(
	m usage.Measurement, c usage.Card, a *core.Account, bounds []bound, mayKill bool, after history,
) (over []*overuse) {
	reading := m.Readings[c.DriverID]
	baseline := h.nextBaseline(c, a, reading.Listed)
	for uid, mib := range baseline {
		after.baselines[podOnCard(uid, c)] = mib
	}
	if !reading.Listed {
		return nil
	}
	for _, b := range bounds {
		v := judge(evidence{
			account:    a,
			bound:      b,
			users:      c.Users.OfAccount(a),
			excessMiB:  c.ExcessMiB,
			baseline:   baseline,
			integrated: reading.Integrated,
			mayKill:    mayKill,
			at:         reading.At,
			now:        m.At,
			before:     h.verdicts[verdictKey{pod: podOnCard(a.Members[0].UID, c), cause: b.cause}],
			killed:     h.killed,
		})
		if !v.over {
			continue
		}
		for _, pod := range a.Members {
			after.verdicts[verdictKey{pod: podOnCard(pod.UID, c), cause: b.cause}] = v
		}
		over = append(over, &overuse{card: c, account: a, bound: b, verdict: v})
	}
	return over
}

// passOnKilled notes in after the card's latest list, and those of its processes that were killed.
func (h history) passOnKilled(c usage.Card, reading meter.Reading, after history) {
	latest := h.lists[c.DriverID]
	if reading.Listed {
		latest = list{at: reading.At, users: c.Users}
	}
	after.lists[c.DriverID] = latest
	for id := range h.killed {
		if isListed(id, latest.users) {
			after.killed.Insert(id)
		}
	}
}

// isListed reports whether the driver lists a process, as it does even after its end while it takes the memory back.
func isListed(id proc.ID, users usage.Users) bool {
	return slices.ContainsFunc(users, func(u usage.User) bool { return u.Process.ID == id || (u.Stale() && u.PID == id.PID) })
}

// nextBaseline returns the baselines of an account's pods, by UID. They stay as they were while the
// account is above its booking, or its use is not known.
func (h history) nextBaseline(c usage.Card, a *core.Account, listed bool) map[string]int64 {
	baseline := map[string]int64{}
	for _, pod := range a.Members {
		if mib, has := h.baselines[podOnCard(pod.UID, c)]; has {
			baseline[pod.UID] = mib
		}
	}
	users := c.Users.OfAccount(a)
	_, known := users.UsedMiB()
	if !listed || !known || (len(baseline) > 0 && a.Limited() && isAbove(a.Booked.MiB(), users)) {
		return baseline
	}
	for _, pod := range a.Members {
		baseline[pod.UID] = users.OfPod(pod.UID).LeastMiB()
	}
	return baseline
}
