package reserving

import (
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// This file words the Events. Each is read by one pod's owner, so none names a pod of another namespace.

// Explain gives the ground of an eviction as a clause about the victim.
func Explain(victim room.Victim, waiting *inventory.Pod) string {
	switch {
	case victim.Ground == reservation.Idle:
		return "it has been idle since " + victim.IdleSince.UTC().Format(time.RFC3339)
	case victim.Ground == reservation.Priority:
		return fmt.Sprintf("it has the priority %d, and the waiting pod has %d", victim.Pod.Priority, waiting.Priority)
	case victim.To == victim.Pod.Node:
		return "its replacement fits on another card of " + victim.To
	}
	return "its replacement fits on " + victim.To
}

func evictionEvents(waiting *inventory.Pod, victim room.Victim, dryRun bool) []events.Event {
	ground := fmt.Sprintf("on the ground %s: %s", victim.Ground, Explain(victim, waiting))
	forWhom := fmt.Sprintf("to make room on %s for %s, %s", victim.Pod.Node, nameFor(waiting, victim.Pod), ground)
	whom := fmt.Sprintf("%s from %s, %s", nameFor(victim.Pod, waiting), victim.Pod.Node, ground)
	onVictim := events.Event{About: victim.Pod.Reference(), Warning: true, Reason: api.ReasonEvicted, Message: "Evicted " + forWhom, Key: string(waiting.UID)}
	onWaiting := events.Event{About: waiting.Reference(), Reason: api.ReasonMakingRoom, Message: "Evicting " + whom, Key: string(victim.Pod.UID)}
	if dryRun {
		onVictim.Warning = false
		onVictim.Reason = api.ReasonWouldEvict
		onVictim.Message = "Dry run: would be evicted " + forWhom
		onWaiting.Reason = api.ReasonWouldMakeRoom
		onWaiting.Message = "Dry run: would evict " + whom
	}
	return []events.Event{onVictim, onWaiting}
}

// nameFor is what the reader's owner may know of a pod.
func nameFor(pod, reader *inventory.Pod) string {
	if pod.Namespace == reader.Namespace {
		return "the pod " + pod.Name
	}
	return fmt.Sprintf("a pod of another namespace (UID %s)", pod.UID)
}

// DryRunEvents say what a plan would do.
func DryRunEvents(plan room.Plan) (all []events.Event) {
	for _, victim := range plan.Victims {
		all = append(all, evictionEvents(plan.Pod, victim, true)...)
	}
	return all
}

// DryRunWarning says that an idle pod would be warned.
func DryRunWarning(w room.Warning) events.Event { return warningEvent(w, true) }

func warningEvent(w room.Warning, dryRun bool) events.Event {
	since := w.IdleSince.UTC().Format(time.RFC3339)
	e := events.Event{About: w.Pod.Reference(), Warning: true, Reason: api.ReasonIdle, Key: since}
	e.Message = fmt.Sprintf("The pod has not used its GPU since %s. From %s it is evicted as soon as another pod needs its room (%s). "+
		"Any work on the GPU prevents that; otherwise save your work", since, w.From.UTC().Format(time.RFC3339), api.EvictIdleAfterKey)
	if dryRun {
		e.Warning = false
		e.Reason = api.ReasonWouldEvict
		e.Message = fmt.Sprintf("Dry run: the pod has not used its GPU since %s, and would be warned that it can be evicted", since)
	}
	return e
}

func failureEvent(step room.Step) events.Event {
	return events.Event{
		About:   step.Pod.Reference(),
		Warning: true,
		Reason:  api.ReasonRoomNotMade,
		Message: fmt.Sprintf("Stopped making room on %s: %s", step.Node.Name, step.Detail),
	}
}
