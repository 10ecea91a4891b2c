package enforce

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// history is what one measurement must pass on to the next.
type history struct {
	// verdicts are those of the last measurement, for each pod of an account.
	verdicts map[usage.PodOnCard]verdict
	// baselines are as in [evidence]. They outlast readings that fail, and so do users and killed.
	baselines map[usage.PodOnCard]int64
	// users has each card's latest list.
	users map[device.DriverID]usage.Users
	// killed has the processes in those lists that were sent the signal already.
	killed sets.Set[proc.ID]
}

// overuse is an account that is above its booking.
type overuse struct {
	card    usage.Card
	account *core.Account
	verdict
}

func podOnCard(uid string, c usage.Card) usage.PodOnCard {
	return usage.PodOnCard{UID: uid, Card: c.DriverID}
}

// next judges every account. It returns what to remember, and who is above their booking.
func (h history) next(m usage.Measurement, mayKill bool) (after history, over []overuse) {
	after = history{
		verdicts:  map[usage.PodOnCard]verdict{},
		baselines: map[usage.PodOnCard]int64{},
		users:     map[device.DriverID]usage.Users{},
		killed:    sets.New[proc.ID](),
	}
	for _, c := range m.Cards {
		reading := m.Readings[c.DriverID]
		h.passOnKilled(c, reading.Listed, after)
		for _, a := range c.Accounts {
			baseline := h.nextBaseline(c, a, reading.Listed)
			for uid, mib := range baseline {
				after.baselines[podOnCard(uid, c)] = mib
			}
			if !reading.Listed {
				continue
			}
			v := judge(evidence{
				account:    a,
				users:      c.Users.OfAccount(a),
				excessMiB:  c.ExcessMiB,
				baseline:   baseline,
				integrated: reading.Integrated,
				mayKill:    mayKill,
				at:         reading.At,
				now:        m.At,
				before:     h.verdicts[podOnCard(a.Members[0].UID, c)],
				killed:     h.killed,
			})
			for _, pod := range a.Members {
				after.verdicts[podOnCard(pod.UID, c)] = v
			}
			if v.over {
				over = append(over, overuse{card: c, account: a, verdict: v})
			}
		}
	}
	return after, over
}

// passOnKilled notes in after the card's latest list, and those of its processes that were killed.
func (h history) passOnKilled(c usage.Card, listed bool, after history) {
	users := h.users[c.DriverID]
	if listed {
		users = c.Users
	}
	after.users[c.DriverID] = users
	for _, u := range users {
		if h.killed.Has(u.Process.ID) {
			after.killed.Insert(u.Process.ID)
		}
	}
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
	if !listed || !known || (len(baseline) > 0 && isOver(a, users)) {
		return baseline
	}
	for _, pod := range a.Members {
		baseline[pod.UID] = users.OfPod(pod.UID).LeastMiB()
	}
	return baseline
}
