package core

import (
	"slices"

	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// holdersByPod has the holders whose UID is known, by their pod's name. A pod that is being deleted
// can have the same name as its successor. The map is read-only.
type holdersByPod map[string][]Holder

func (l *ledger) byPod() holdersByPod {
	pods := make(holdersByPod, len(l.holders))
	for _, h := range l.holders {
		if h.UID != "" {
			pods[h.Pod] = append(pods[h.Pod], h)
		}
	}
	return pods
}

// uidOf returns the UID of a hold's pod, or "" unless exactly one pod of that name has the slot.
func (pods holdersByPod) uidOf(hold replicas.Hold) (uid string) {
	hasSlot := func(a Allocation) bool {
		_, found := slices.BinarySearch(a.IDs, hold.ID)
		return found && a.Name == hold.Name
	}
	for _, h := range pods[hold.Pod] {
		if !slices.ContainsFunc(h.Allocations, hasSlot) {
			continue
		}
		if uid != "" {
			return ""
		}
		uid = h.UID
	}
	return uid
}
