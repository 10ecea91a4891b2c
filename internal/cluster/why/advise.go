package why

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// This file adds what takes further calls for each pod. Of a group, only the first pod gets that.

const (
	// mostAdvised is how many pods get it in one command.
	mostAdvised = 20
	// mostNodesForGroups is the largest cluster whose inventory is read for a list of pods, which must stay quick.
	mostNodesForGroups = 200
)

// adviser serves one command.
type adviser struct {
	cluster   Cluster
	fleet     *fleet
	inventory lazyInventory
	advised   int
}

func newAdviser(cluster Cluster, f *fleet) *adviser {
	return &adviser{cluster: cluster, fleet: f, inventory: lazyInventory{cluster: cluster}}
}

// advise never fails. What cannot be read is left out.
func (a *adviser) advise(ctx context.Context, r *Report, pod *corev1.Pod) {
	now := time.Now()
	if pod.Spec.NodeName != "" || r.deleted {
		return
	}
	r.Room = reservedRoom(pod, a.fleet, now)
	lacksRoom := r.Room == nil && r.Verdict == Ours && isUnschedulable(pod) && r.has(full, fragmented, notDistinct, heldOtherwise)
	if (!lacksRoom && !r.has(quotaGate)) || a.advised == mostAdvised {
		return
	}
	a.advised++
	if lacksRoom {
		a.adviseOnRoom(ctx, r, pod, now)
		return
	}
	if events, err := a.cluster.Events(ctx, pod); err == nil {
		r.quoteQuotaEvent(events)
	}
}

// adviseOnRoom prefers a plan of its own to the Events, which can be an hour old.
func (a *adviser) adviseOnRoom(ctx context.Context, r *Report, pod *corev1.Pod, now time.Time) {
	if a.fleet.brief && len(a.fleet.hosts) > mostNodesForGroups {
		r.Notes = append(r.Notes, "On a cluster of this size, only why POD looks for evictions that would make room.")
	} else {
		found, err := a.inventory.roomFor(ctx, pod)
		r.Room = found
		r.Notes = append(r.Notes, noteOnInventory(err)...)
		if err == nil {
			return
		}
	}
	events, _ := a.cluster.Events(ctx, pod) // without them nothing is said
	r.Room = reportedRoom(pod, events, now)
}

func isUnschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}
