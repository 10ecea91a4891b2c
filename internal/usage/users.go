package usage

import (
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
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

// user is a process on a card.
type user struct {
	meter.Use
	// process and pod are zero for a stale PID. The pod is a UID, and empty for a process of the host.
	process proc.Process
	pod     string
	trust   trust
}

// processes is the part of [proc.FS] that says who has a PID.
type processes interface {
	Process(pid int) (proc.Process, error)
	Pod(pid int) string
}

// identify takes a card's uses, and its users by PID as of the last list. AfterGap says that there
// is no such list, or only an old one.
func identify(uses []meter.Use, before map[int]user, afterGap bool, system processes) map[int]user {
	users := make(map[int]user, len(uses))
	for _, use := range uses {
		was, listed := before[use.PID]
		process, err := system.Process(use.PID)
		same := listed && was.process.ID == process.ID
		if err != nil || use.MayBeStale && listed && !same {
			users[use.PID] = user{Use: use, trust: stale}
			continue
		}
		u := user{Use: use, process: process, trust: proven}
		// A process never leaves its pod, but it may not have entered it yet.
		if u.pod = was.pod; !same || u.pod == "" {
			u.pod = system.Pod(process.Task)
		}
		moved := !use.NoFigure && !was.NoFigure && use.Bytes != was.Bytes
		if use.MayBeStale && (afterGap && !listed || listed && was.trust == unproven && !moved) {
			u.trust = unproven
		}
		users[use.PID] = u
	}
	return users
}

// usedMiB adds up what processes use. They may all share the same buffers, so those count once.
// It reports false if the driver gives no figure for one of them.
func usedMiB(users []user) (mib int64, known bool) {
	var private, shared int64
	known = true
	for _, u := range users {
		private += u.Bytes - u.SharedBytes
		shared = max(shared, u.SharedBytes)
		known = known && !u.NoFigure
	}
	return (private + shared) >> 20, known
}

// sumMiB is [usedMiB] for the processes that have a figure.
func sumMiB(users []user) int64 {
	mib, _ := usedMiB(users)
	return mib
}

// mostMiB is the most that processes can be using: all that the driver counts for them, as if nothing were shared.
func mostMiB(users []user) int64 {
	var bytes int64
	for _, u := range users {
		bytes += u.Bytes + u.DoubtfulBytes
	}
	return bytes >> 20
}

// usedByPod is [sumMiB] for each pod, by its UID.
func usedByPod(users []user) map[string]int64 {
	used := map[string]int64{}
	for _, u := range users {
		if _, done := used[u.pod]; !done {
			used[u.pod] = sumMiB(ofPod(users, u.pod))
		}
	}
	return used
}

func ofPod(users []user, uid string) []user {
	return filter(users, func(u user) bool { return u.pod == uid })
}

func ofAccount(users []user, a *core.Account) []user {
	return filter(users, func(u user) bool { return a.Has(u.pod) })
}

func filter(users []user, keep func(user) bool) (kept []user) {
	for _, u := range users {
		if keep(u) {
			kept = append(kept, u)
		}
	}
	return kept
}
