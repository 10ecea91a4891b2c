package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

const (
	// maxAge is how old a reading may be when a process is killed for it.
	maxAge = 3 * time.Second
	// maxGap is the time between two lists of a card above which a new entry is not trusted.
	maxGap = everyFree + 5*time.Second
)

// list is a card's users by PID.
type list struct {
	at    time.Time
	users map[int]user
}

// podOnCard is a pod's UID and a card's key.
type podOnCard struct{ pod, card string }

// tracker remembers what one reading must pass on to the next.
type tracker struct {
	// lists has each card's latest.
	lists map[string]list
	// verdicts are those of the last reading, for each pod of an account.
	verdicts  map[podOnCard]verdict
	idleSince map[podOnCard]time.Time
	killed    map[proc.ID]bool
}

// overuse is an account that is above its booking.
type overuse struct {
	card   *card
	pods   []Pod
	booked booking
	verdict
}

// round is all that is known at one reading.
type round struct {
	books
	readings readings
	system   processes
	now      time.Time
	mayKill  bool
}

// next takes in a reading. It returns what to remember, what to show, and who is above their booking.
func (t tracker) next(r round) (after tracker, cards []Card, over []overuse) {
	after = tracker{map[string]list{}, map[podOnCard]verdict{}, map[podOnCard]time.Time{}, map[proc.ID]bool{}}
	for _, c := range r.cards {
		reading, latest := r.readings[c.key], t.lists[c.key]
		var users []user
		if reading.Listed {
			latest = list{reading.At, identify(reading.Uses, latest.users, reading.At.Sub(latest.at) > maxGap, r.system)}
			users = slices.Collect(maps.Values(latest.users))
		}
		after.lists[c.key] = latest
		for _, u := range latest.users {
			if t.killed[u.process.ID] {
				after.killed[u.process.ID] = true
			}
		}
		out := describeCard(c, reading, users, r.holdsKnown)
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

// judgeAccounts adds the pods of a card to out, and their verdicts and idle times to after.
func (t tracker) judgeAccounts(r round, c *card, users []user, out *Card, after tracker) (over []overuse) {
	reading := r.readings[c.key]
	for _, a := range c.accounts {
		booked := a.booked()
		e := evidence{
			booked: booked, unowned: c.unowned.booked(), ownKiB: a.ownKiB, users: filter(users, func(u user) bool { return a.has(u.pod) }),
			mayKill: r.mayKill, holdsKnown: r.holdsKnown, at: reading.At, now: r.now,
			before: t.verdicts[podOnCard{a.pods[0].UID, c.key}], killed: t.killed,
		}
		if !c.isNVIDIA() {
			e.cardUsedMiB = reading.UsedMiB
		}
		v := judge(e)
		if v.over {
			over = append(over, overuse{c, a.pods, booked, v})
		}
		for _, pod := range a.pods {
			key, own := podOnCard{pod.UID, c.key}, filter(users, func(u user) bool { return u.pod == pod.UID })
			p := PodUsage{
				Name: pod.Name, UsedMiB: figure(usedMiB(own)), BookedMiB: out.bookedMiB(booked), Busy: busyOf(own, reading.Busy),
				Over: v.over, Spared: v.spared,
			}
			if len(a.pods) > 1 {
				p.SharedBy = len(a.pods)
			}
			if p.Busy != nil {
				if after.idleSince[key] = r.now; *p.Busy == 0 {
					after.idleSince[key] = cmp.Or(t.idleSince[key], r.now)
				}
				p.IdleSeconds = new(int64(r.now.Sub(after.idleSince[key]).Seconds()))
			}
			after.verdicts[key], out.Pods = v, append(out.Pods, p)
		}
	}
	slices.SortFunc(out.Pods, func(a, b PodUsage) int { return cmp.Compare(a.Name, b.Name) })
	return over
}
