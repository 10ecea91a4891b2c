package controller

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// obstacleEvents tells only of the obstacles that lie with the pod itself. The others come and go as the cluster changes.
func obstacleEvents(pod *inventory.Pod, obstacle *room.Obstacle) []events.Event {
	switch obstacle.Cause {
	case room.Unjudged, room.Replacement, room.Tried:
		return []events.Event{{About: pod.Reference(), Reason: api.ReasonRoomNotMade, Message: "No pod is evicted for this one: " + obstacle.Message}}
	}
	return nil
}

func cappedEvent(plan room.Plan, most int) events.Event {
	advice := "ask an admin to run kubectl share-proxy make-room"
	if len(plan.Victims) <= most {
		advice = "wait, or " + advice
	}
	return events.Event{
		About:   plan.Pod.Reference(),
		Warning: true,
		Reason:  api.ReasonRoomNotMade,
		Message: fmt.Sprintf("Room could be made, but that would pass the cluster's cap of %d evictions an hour; %s", most, advice),
	}
}

// refusedEvent leaves out the error, which can name another namespace's pod.
func refusedEvent(pod *inventory.Pod) events.Event {
	return events.Event{
		About:   pod.Reference(),
		Warning: true,
		Reason:  api.ReasonRoomNotMade,
		Message: "Room could be made, but a call to the API server has failed; ask an admin to read the log of " + Name,
	}
}

// mistakeEvents names each malformed opt-in.
func mistakeEvents(cluster *inventory.Cluster) (all []events.Event) {
	add := func(about corev1.ObjectReference, mistakes []string) {
		for _, mistake := range mistakes {
			all = append(all, events.Event{About: about, Warning: true, Reason: api.ReasonInvalidOptIn, Message: mistake})
		}
	}
	for _, pod := range cluster.Pods {
		add(pod.Reference(), pod.OptIns.Mistakes)
	}
	for _, n := range cluster.Namespaces {
		// The Event goes into the namespace itself, where its users can read it.
		add(corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: n.Name, Name: n.Name, UID: n.UID}, n.OptIns.Mistakes)
	}
	for _, c := range cluster.PriorityClasses {
		add(corev1.ObjectReference{APIVersion: schedulingv1.SchemeGroupVersion.String(), Kind: "PriorityClass", Name: c.Name, UID: c.UID}, c.Mistakes)
	}
	return all
}
