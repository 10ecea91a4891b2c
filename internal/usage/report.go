package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/meter"
)

// Report is the outcome of one reading. It is read-only. The keys of its parts are those of status -o json.
type Report struct {
	Cards []Card
	// Kills are the latest ones, newest first, of KillCount in all.
	Kills     []Kill
	KillCount int
}

// Card is what a card really does. A figure that is not known is nil.
type Card struct {
	// Resource and ID name the first of the vendors' devices on it.
	Resource   string    `json:"-"`
	ID         string    `json:"-"`
	MeasuredAt time.Time `json:"measuredAt"`
	TotalMiB   int64     `json:"totalMiB,omitempty"`
	UsedMiB    *int64    `json:"usedMiB,omitempty"`
	BookedMiB  *int64    `json:"bookedMiB,omitempty"`
	Busy       *int      `json:"utilizationPercent,omitempty"`
	// Overused is set if it uses well over what is booked on it.
	Overused bool `json:"overused"`
	// Listed is set if its processes were read. Pods then has its holders, and Unbooked all other users.
	Listed   bool       `json:"-"`
	Pods     []PodUsage `json:"pods,omitempty"`
	Unbooked []Unbooked `json:"unbooked,omitempty"`
}

// PodUsage is a pod on a card that it holds.
type PodUsage struct {
	Name    string `json:"name"`
	UsedMiB *int64 `json:"usedMiB,omitempty"`
	// BookedMiB is for all the pods of a shared claim together, whose number is in SharedBy.
	BookedMiB *int64 `json:"bookedMiB,omitempty"`
	SharedBy  int    `json:"sharedBy,omitempty"`
	Busy      *int   `json:"utilizationPercent,omitempty"`
	// IdleSeconds is for how long this proxy has seen it do nothing on the card.
	IdleSeconds *int64 `json:"idleSeconds,omitempty"`
	// Over is set if it uses more than it has booked. Spared then says why overuse: kill does not apply.
	Over   bool   `json:"over"`
	Spared string `json:"spared,omitempty"`
}

// Unbooked is memory that no booking covers. Its user is a pod that holds no slot on the card, or
// the host's processes with one command. With neither, the driver lists processes that have ended.
type Unbooked struct {
	Pod     string `json:"pod,omitempty"`
	Command string `json:"command,omitempty"`
	UsedMiB *int64 `json:"usedMiB,omitempty"`
}

// Kill is a process that was killed.
type Kill struct {
	Time      time.Time `json:"time"`
	Pod       string    `json:"pod"`
	Device    string    `json:"device"`
	PID       int       `json:"pid"`
	Command   string    `json:"command"`
	UsedMiB   int64     `json:"usedMiB"`
	BookedMiB int64     `json:"bookedMiB"`
}

// Problems names the cards that use well over what is booked on them.
func (r Report) Problems() (problems []string) {
	for _, c := range r.Cards {
		if !c.Overused {
			continue
		}
		fix := "find the process with the vendor's tools, or run share-proxy with --usage"
		if c.Listed {
			fix = "see above who uses it, and have them book more or use less"
		}
		problems = append(problems, fmt.Sprintf("device %s has %d MiB in use and only %d booked, so pods can run out of memory on it; %s",
			c.ID, *c.UsedMiB, *c.BookedMiB, fix))
	}
	return problems
}

// describeCard gives the figures of a card as a whole. Those that its driver lacks come from its processes.
func describeCard(c *card, r meter.Reading, users []user, holdsKnown bool) Card {
	out := Card{
		Resource: c.first.Resource, ID: c.first.ID, MeasuredAt: r.At.UTC().Truncate(time.Second),
		TotalMiB: cmp.Or(r.TotalMiB, c.first.SizeMiB), UsedMiB: r.UsedMiB, Busy: r.Busy, Listed: r.Listed,
	}
	if r.Listed {
		out.UsedMiB, out.Busy = cmp.Or(out.UsedMiB, figure(usedMiB(users))), cmp.Or(out.Busy, busyOf(users, nil))
	}
	if holdsKnown {
		out.BookedMiB = out.bookedMiB(c.all.booked())
	}
	// MIG's compute instances, such as 1c.3g.20gb, each report the memory that they share with others.
	if out.UsedMiB != nil && out.BookedMiB != nil && !strings.Contains(c.first.Facts.MIGProfile, "c.") {
		out.Overused = (c.offered || len(c.all.slots) > 0) && !c.all.booked().whole && isOverused(*out.UsedMiB, *out.BookedMiB, out.TotalMiB)
	}
	return out
}

func (c Card) bookedMiB(b booking) *int64 {
	if b.whole {
		return figure(c.TotalMiB, c.TotalMiB > 0)
	}
	return figure(b.mib(), !b.unsized)
}

func figure(n int64, known bool) *int64 {
	if !known {
		return nil
	}
	return &n
}

// busyOf adds up the utilisation of processes. Where a driver gives none for a process, an idle card still proves it idle.
func busyOf(users []user, cardBusy *int) *int {
	sum, known := 0, true
	for _, u := range users {
		if known = known && u.Busy != nil; u.Busy != nil {
			sum += *u.Busy
		}
	}
	if known || sum > 0 || cardBusy != nil && *cardBusy == 0 {
		return new(min(sum, 100))
	}
	return nil
}

// unbookedOf groups the users that are in none of a card's accounts, largest first.
func unbookedOf(c *card, users []user, b books) (all []Unbooked) {
	groups := map[Unbooked][]user{}
	for _, u := range users {
		if key := (Unbooked{Command: u.process.Command}); u.pod == "" {
			groups[key] = append(groups[key], u)
		} else if key = (Unbooked{Pod: b.nameOf(u.pod)}); !slices.ContainsFunc(c.accounts, func(a *account) bool { return a.has(u.pod) }) {
			groups[key] = append(groups[key], u)
		}
	}
	for key, group := range groups {
		key.UsedMiB = figure(usedMiB(group))
		all = append(all, key)
	}
	size := func(u Unbooked) int64 { return *cmp.Or(u.UsedMiB, new(int64)) }
	slices.SortFunc(all, func(x, y Unbooked) int {
		return cmp.Or(cmp.Compare(size(y), size(x)), cmp.Compare(x.Pod, y.Pod), cmp.Compare(x.Command, y.Command))
	})
	return all
}
