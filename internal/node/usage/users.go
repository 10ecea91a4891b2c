package usage

import (
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file finds the process and the pod behind each PID that a driver gives.

// trust says whether the process that has a PID now is the one that the driver means. NVML can go on
// listing a PID after its process has ended, and Linux can then give that PID to another.
type trust int

const (
	// stale is for a PID that has been listed without its process. It stays so until it leaves the list.
	stale trust = iota
	// unproven is for a PID that joined the list while the proxy was not looking, and still has the same figure.
	unproven
	// proven is for a PID that joined the list, or changed its figure, while its process was there.
	proven
)

// User is a process on a card.
type User struct {
	meter.Use
	// Process and Pod are zero for a stale PID. Pod is a UID, and empty for a process of the host.
	Process proc.Process
	Pod     string
	trust   trust
	// listsSinceEnd counts the lists that have had the PID since its process was seen to end. It is 0 for any other entry.
	listsSinceEnd int
}

// Proven reports whether Process is beyond doubt the one that the driver means.
func (u User) Proven() bool { return u.trust == proven }

// Stale reports whether the driver lists a PID whose process has gone.
func (u User) Stale() bool { return u.trust == stale }

// identify takes a card's uses, and its users by PID as of the last list. AfterGap says that there
// is no such list, or only an old one.
func identify(uses []meter.Use, before map[int]User, afterGap bool, table ProcessTable) map[int]User {
	users := make(map[int]User, len(uses))
	for _, use := range uses {
		was, listed := before[use.PID]
		process, err := table.Process(use.PID)
		same := listed && was.Process.ID == process.ID
		if err != nil || (use.MayBeStale && listed && !same) {
			u := User{Use: use, trust: stale}
			if listed && (!was.Stale() || was.listsSinceEnd > 0) {
				u.listsSinceEnd = was.listsSinceEnd + 1
			}
			users[use.PID] = u
			continue
		}
		u := User{Use: use, Process: process, Pod: was.Pod, trust: proven}
		// A process never leaves its pod, but it may not have entered it yet.
		if !same || u.Pod == "" {
			u.Pod = table.Pod(process.Task)
		}
		joinedUnseen := afterGap && !listed
		figureChanged := !use.NoFigure && !was.NoFigure && use.Bytes != was.Bytes
		stillUnproven := listed && was.trust == unproven && !figureChanged
		if use.MayBeStale && (joinedUnseen || stillUnproven) {
			u.trust = unproven
		}
		users[use.PID] = u
	}
	return users
}

// Users are processes on one card, in no order.
type Users []User

// UsedMiB adds up what they use. They may all share the same buffers, so those count once.
// It reports false if the driver gives no figure for one of them.
func (users Users) UsedMiB() (mib int64, known bool) {
	var private, shared int64
	known = true
	for _, u := range users {
		private += u.Bytes - u.SharedBytes
		shared = max(shared, u.SharedBytes)
		known = known && !u.NoFigure
	}
	return (private + shared) >> 20, known
}

// LeastMiB is the least that they can be using: [Users.UsedMiB], whether or not each has a figure.
func (users Users) LeastMiB() int64 {
	mib, _ := users.UsedMiB()
	return mib
}

// MostMiB is the most that they can be using: all that the driver counts for them, as if nothing were shared.
func (users Users) MostMiB() int64 {
	var bytes int64
	for _, u := range users {
		bytes += u.Bytes + u.DoubtfulBytes
	}
	return bytes >> 20
}

// OfPod returns the processes of one pod.
func (users Users) OfPod(uid string) Users {
	return users.Filter(func(u User) bool { return u.Pod == uid })
}

// OfAccount returns the processes of an account's pods.
func (users Users) OfAccount(a *core.Account) Users {
	return users.Filter(func(u User) bool { return a.Has(u.Pod) })
}

// Filter returns a new slice.
func (users Users) Filter(keep func(User) bool) (kept Users) {
	for _, u := range users {
		if keep(u) {
			kept = append(kept, u)
		}
	}
	return kept
}
