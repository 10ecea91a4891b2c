package why

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/makeroom"
	planning "github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file says whether evictions would make room for a pod. It counts the victims, and never names one.

// Room is what is known about making room for a pod. Its keys are part of the product's interface.
type Room struct {
	State   RoomState `json:"state"`
	Message string    `json:"message"`
	// Node, Evictions and Grounds describe the plan, if it is known.
	Node      string               `json:"node,omitempty"`
	Evictions int                  `json:"evictions,omitempty"`
	Grounds   []reservation.Ground `json:"grounds,omitempty"`
	// Allow has the grounds on which an admin would have to override the opt-ins.
	Allow   []reservation.Ground `json:"allow,omitempty"`
	Command string               `json:"command,omitempty"`
}

// RoomState says how far making room has come. Its text is part of the product's interface.
type RoomState string

const (
	roomPossible   RoomState = "possible"    // a plan exists
	roomNeedsAllow RoomState = "needs_allow" // one exists only with --allow
	roomInProgress RoomState = "in_progress" // a node is kept for the pod
	roomTried      RoomState = "tried"       // pods were evicted for it, and no node is kept for it any more
	roomNotMade    RoomState = "not_made"    // a plan has failed, or the controller makes none
)

// lazyInventory reads the inventory at the first call, and never again.
type lazyInventory struct {
	cluster Cluster
	asked   bool
	// planner is nil unless the inventory has been read. Err is why not.
	planner *planning.Planner
	pods    map[types.NamespacedName]*inventory.Pod
	err     error
}

// roomFor returns nil if there is no plan. It fails if the inventory cannot be read.
func (l *lazyInventory) roomFor(ctx context.Context, whole *corev1.Pod) (*Room, error) {
	if !l.asked {
		l.read(ctx)
	}
	pod := l.pods[types.NamespacedName{Namespace: whole.Namespace, Name: whole.Name}]
	if pod == nil || pod.UID != whole.UID {
		return nil, l.err
	}
	plan, obstacle := l.planner.Plan(pod, planning.Rules{})
	switch {
	case obstacle == nil:
		return roomOf(plan), nil
	case obstacle.Cause != planning.NoVictims:
		return nil, nil
	}
	if plan, found := makeroom.PlanWithAllow(l.planner, pod, reservation.Overrides{}); found {
		return roomOf(plan), nil
	}
	return nil, nil
}

func (l *lazyInventory) read(ctx context.Context) {
	l.asked = true
	cluster, err := l.cluster.Inventory(ctx)
	if err != nil {
		l.err = err
		return
	}
	l.planner = planning.New(cluster, time.Now())
	l.pods = inventory.ByKey(cluster.Pods)
}

func roomOf(plan planning.Plan) *Room {
	r := describePlan(plan.Node.Name, plan.Reservation)
	r.Allow = plan.Reservation.Overrides.Allow
	r.Command = makeroom.Command(plan.Pod.Namespace, plan.Pod.Name, r.Allow)
	r.State = roomPossible
	r.Message = "Room can be made for it " + r.means()
	if len(r.Allow) > 0 {
		r.State = roomNeedsAllow
		r.Message += ", but only if an admin overrides the opt-ins"
	}
	return r
}

// reservedRoom returns nil unless a Node has a running plan for the pod.
func reservedRoom(pod *corev1.Pod, f *fleet, now time.Time) *Room {
	h := f.keptFor(pod.UID)
	if h == nil || h.Reservation.Overdue(now) {
		return nil
	}
	r := describePlan(h.Name, h.Reservation.Reservation)
	r.State = roomInProgress
	r.Message = "Room is being made for it " + r.means()
	return r
}

func describePlan(node string, plan reservation.Reservation) *Room {
	r := &Room{Node: node, Evictions: len(plan.Victims)}
	for _, ground := range reservation.Grounds {
		if slices.ContainsFunc(plan.Victims, func(v reservation.Victim) bool { return v.Ground == ground }) {
			r.Grounds = append(r.Grounds, ground)
		}
	}
	return r
}

// means gives "on lab, by 2 evictions (move, idle)".
func (r *Room) means() string {
	if len(r.Grounds) == 0 { // the plan is a newer release's
		return "on " + r.Node
	}
	var grounds []string
	for _, ground := range r.Grounds {
		grounds = append(grounds, string(ground))
	}
	return fmt.Sprintf("on %s, by %s (%s)", r.Node, term.Count(r.Evictions, "eviction"), strings.Join(grounds, ", "))
}

// reportedRoom goes by the pod's latest Event about making room, and returns nil without one.
// It quotes none but that of a failure, since the others name the victims.
func reportedRoom(pod *corev1.Pod, events []corev1.Event, now time.Time) *Room {
	event := latest(events, api.ReasonWouldMakeRoom, api.ReasonMakingRoom, api.ReasonRoomNotMade)
	if event == nil {
		return nil
	}
	age := duration.HumanDuration(now.Sub(event.LastTimestamp.Time))
	switch event.Reason {
	case api.ReasonWouldMakeRoom:
		return &Room{
			State:   roomPossible,
			Message: "share-proxy's controller found a plan for it " + age + " ago, but runs with --dry-run",
			Command: makeroom.Command(pod.Namespace, pod.Name, nil),
		}
	case api.ReasonMakingRoom:
		return &Room{State: roomTried, Message: "A pod was evicted for it " + age + " ago, and no node is kept for it now"}
	}
	return &Room{State: roomNotMade, Message: "No room was made for it, as an Event said " + age + " ago: " + event.Message}
}

// noteOnInventory is empty for a user who may not read it, since that is the usual case.
func noteOnInventory(err error) []string {
	if err == nil || apierrors.IsForbidden(err) {
		return nil
	}
	return []string{"Whether evictions would make room is not known: " + err.Error()}
}
