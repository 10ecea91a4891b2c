package room

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// remembered is how long a plan counts against the cap, and how long new pods of its victims' owners count as replacements.
const remembered = time.Hour

// history is what the Nodes show of plans, both running and ended.
type history struct {
	// running has the nodes that are reserved for each pod.
	running map[types.UID][]string
	// ended has the plans that have evicted for each pod.
	ended map[types.UID][]reservation.Ended
	// lastLoss is when a plan last evicted a pod of each owner. For a running plan it is the deadline.
	lastLoss map[types.UID]time.Time
}

func historyOf(nodes []*inventory.Node) history {
	h := history{running: map[types.UID][]string{}, ended: map[types.UID][]reservation.Ended{}, lastLoss: map[types.UID]time.Time{}}
	for _, node := range nodes {
		if r := &node.Reservation; r.Present {
			h.running[r.For] = append(h.running[r.For], node.Name)
			for _, victim := range r.Victims {
				h.noteLoss(victim.Owner, r.Deadline)
			}
		}
		for _, plan := range node.History {
			h.ended[plan.For] = append(h.ended[plan.For], plan)
			for _, owner := range plan.Owners {
				h.noteLoss(owner, plan.At)
			}
		}
	}
	return h
}

func (h history) noteLoss(owner types.UID, at time.Time) {
	if owner != "" && at.After(h.lastLoss[owner]) {
		h.lastLoss[owner] = at
	}
}

// mayBeReplacement cannot tell a replacement from its owner's other new pods.
func (h history) mayBeReplacement(pod *inventory.Pod) bool {
	at, lost := h.lastLoss[pod.Owner.UID]
	return lost && pod.Created.Before(at.Add(remembered))
}

// replacesVictimOf reports whether the pod may replace one that was evicted for the waiting pod.
func (h history) replacesVictimOf(pod, waiting *inventory.Pod) bool {
	return !pod.Created.Before(waiting.Created) &&
		slices.ContainsFunc(h.ended[waiting.UID], func(plan reservation.Ended) bool { return slices.Contains(plan.Owners, pod.Owner.UID) })
}

// gotRoomWhileWaiting reports whether room was made for the pod while the other one was waiting too.
func (h history) gotRoomWhileWaiting(pod, waiting *inventory.Pod) bool {
	return slices.ContainsFunc(h.ended[pod.UID], func(plan reservation.Ended) bool { return !plan.At.Before(waiting.Created) })
}

// RecentEvictions counts those of the last hour, and those that running plans may yet make.
func RecentEvictions(nodes []*inventory.Node, now time.Time) (count int) {
	for _, node := range nodes {
		count += len(node.Reservation.Victims)
		for _, plan := range node.History {
			if now.Sub(plan.At) < remembered {
				count += plan.Evicted
			}
		}
	}
	return count
}

// StillNeeded returns the part of a node's history that is recent, or that concerns a pod which has no node yet.
func StillNeeded(plans []reservation.Ended, pods []*inventory.Pod, now time.Time) []reservation.Ended {
	return slices.DeleteFunc(slices.Clone(plans), func(plan reservation.Ended) bool {
		return now.Sub(plan.At) >= remembered && !slices.ContainsFunc(pods, func(pod *inventory.Pod) bool {
			if pod.Node != "" {
				return false
			}
			return pod.UID == plan.For || (slices.Contains(plan.Owners, pod.Owner.UID) && pod.Created.Before(plan.At.Add(remembered)))
		})
	})
}
