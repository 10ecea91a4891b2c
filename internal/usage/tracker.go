package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

const (
	// maxAge is how old a reading may be when a process is killed for it.
	maxAge = 3 * time.Second
	// maxGap is the time between two lists of a card above which a new entry is not trusted.
	maxGap = everyFree + 5*time.Second
	// maxIdleGap is the time between two lists above which a pod may have worked unseen.
	maxIdleGap = everyHeld + maxAge
)

// list is a card's users by PID.
type list struct {
	at    time.Time
	users map[int]user
}

// podOnCard is a pod's UID and a card's key.
type podOnCard struct {
	pod  string
	card device.DriverID
}

// tracker remembers what one reading must pass on to the next.
type tracker struct {
	// lists has each card's latest.
	lists map[device.DriverID]list
	// verdicts are those of the last reading, for each pod of an account.
	verdicts  map[podOnCard]verdict
	idleSince map[podOnCard]time.Time
	// baselines are as in [evidence]. They outlast readings that fail.
	baselines map[podOnCard]int64
	killed    map[proc.ID]bool
}

// overuse is an account that is above its booking.
type overuse struct {
	card    *core.Card
	account *core.Account
	// cardOverused is the card's [Card.Overused].
	cardOverused bool
	verdict
}

// round is all that is known at one reading.
type round struct {
	books    core.Books
	readings meter.Readings
	system   processes
	now      time.Time
	mayKill  bool
}

// next takes in a reading. It returns what to remember, what to show, and who is above their booking.
func (t tracker) next(r round) (after tracker, cards []status.CardUsage, over []overuse) {
	after = tracker{
		lists: map[device.DriverID]list{}, verdicts: map[podOnCard]verdict{}, idleSince: map[podOnCard]time.Time{}, killed: map[proc.ID]bool{},
		baselines: map[podOnCard]int64{},
	}
	for _, c := range r.books.Cards {
		reading, latest := r.readings[c.DriverID], t.lists[c.DriverID]
		var users []user
		if reading.Listed {
			latest = list{at: reading.At, users: identify(reading.Uses, latest.users, reading.At.Sub(latest.at) > maxGap, r.system)}
			users = slices.Collect(maps.Values(latest.users))
		}
		after.lists[c.DriverID] = latest
		for _, u := range latest.users {
			if t.killed[u.process.ID] {
				after.killed[u.process.ID] = true
			}
		}
		for _, a := range c.Accounts {
			for uid, mib := range t.nextBaseline(c, a, ofAccount(users, a), reading.Listed) {
				after.baselines[podOnCard{pod: uid, card: c.DriverID}] = mib
			}
		}
		out := describeCard(c, reading, users, r.books.HoldsKnown)
		if reading.Listed {
			over = append(over, t.judgeAccounts(r, c, users, &out, after)...)
			out.Unbooked = unbookedOf(c, users, r.books)
		}
		if out.UsedMiB != nil || out.Busy != nil || out.Listed {
			cards = append(cards, out)
		}
	}
	return after, cards, over
}

// baseline returns that of each of an account's pods that has one, by UID.
func (t tracker) baseline(c *core.Card, a *core.Account) map[string]int64 {
	baseline := map[string]int64{}
	for _, pod := range a.Members {
		if mib, has := t.baselines[podOnCard{pod: pod.UID, card: c.DriverID}]; has {
			baseline[pod.UID] = mib
		}
	}
	return baseline
}

// nextBaseline takes in a reading, if that has listed the account's processes.
func (t tracker) nextBaseline(c *core.Card, a *core.Account, users []user, listed bool) map[string]int64 {
	baseline := t.baseline(c, a)
	_, known := usedMiB(users)
	if !listed || !known || len(baseline) > 0 && isOver(a, users) {
		return baseline
	}
	for _, pod := range a.Members {
		baseline[pod.UID] = sumMiB(ofPod(users, pod.UID))
	}
	return baseline
}

// judgeAccounts adds the pods of a card to out, and their verdicts and idle times to after.
func (t tracker) judgeAccounts(r round, c *core.Card, users []user, out *status.CardUsage, after tracker) (over []overuse) {
	reading := r.readings[c.DriverID]
	excess := excessMiB(c, reading, users)
	for _, a := range c.Accounts {
		v := judge(evidence{
			account: a, users: ofAccount(users, a), excessMiB: excess, mayKill: r.mayKill, at: reading.At, now: r.now,
			before: t.verdicts[podOnCard{pod: a.Members[0].UID, card: c.DriverID}], killed: t.killed,
			baseline: after.baseline(c, a), integrated: reading.Integrated,
		})
		if v.over {
			over = append(over, overuse{card: c, account: a, cardOverused: out.Overused, verdict: v})
		}
		for _, pod := range a.Members {
			key := podOnCard{pod: pod.UID, card: c.DriverID}
			after.verdicts[key] = v
			p := status.PodUsage{
				Name: pod.Name, UsedMiB: figure(usedMiB(ofPod(users, pod.UID))), BookedMiB: bookedMiB(*out, a.Booked),
				Busy: podBusy(pod.UID, c, reading.Load, users), Over: v.over, Spared: v.spared,
			}
			if len(a.Members) > 1 {
				p.SharedBy = len(a.Members)
			}
			if p.Busy != nil {
				after.idleSince[key] = t.idleStart(key, *p.Busy, reading.At)
				p.IdleSeconds = new(int64(reading.At.Sub(after.idleSince[key]).Seconds()))
			}
			out.Pods = append(out.Pods, p)
		}
	}
	slices.SortFunc(out.Pods, func(a, b status.PodUsage) int { return cmp.Compare(a.Name, b.Name) })
	return over
}

// idleStart returns since when a pod has been seen idle without a break, as of a reading.
func (t tracker) idleStart(key podOnCard, busy int, at time.Time) time.Time {
	if busy > 0 || at.Sub(t.lists[key.card].at) > maxIdleGap {
		return at
	}
	return cmp.Or(t.idleSince[key], at)
}
