// Package reservation has the formats in which making room keeps its state: on the Node, and on an idle pod.
// Those on the Node name pods only by UID, since everyone who may read Nodes can read them.
package reservation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
)

const (
	// TaintKey is that of the taint which keeps a node's room for one pod. The value is that pod's UID.
	TaintKey = api.Prefix + "reserved"
	// Annotation has a [Reservation] as JSON. It is written and removed together with the taint.
	Annotation = api.Prefix + "reservation"
	// Version is that of each format here. Keys may be added without a new one.
	Version = 1
)

// Ground is the reason for which a pod may be evicted.
type Ground string

// The grounds.
const (
	Move     Ground = "move"
	Idle     Ground = "idle"
	Priority Ground = "priority"
)

// Grounds has them all, the cheapest first.
var Grounds = []Ground{Move, Idle, Priority}

// Reservation is a plan that is being carried out on a node.
type Reservation struct {
	Version int `json:"version"`
	// For is the waiting pod.
	For      types.UID `json:"for"`
	Deadline time.Time `json:"deadline"`
	// Victims are in the order in which they go.
	Victims []Victim `json:"victims"`
	// Overrides are stored so that whoever finishes the plan judges it as its author did.
	Overrides Overrides `json:"overrides,omitzero"`
}

// Victim is a pod that the plan evicts.
type Victim struct {
	UID    types.UID `json:"uid"`
	Ground Ground    `json:"ground"`
	// Owner is the controller that replaces it, if it has one.
	Owner types.UID `json:"owner,omitempty"`
	// To is a node on which a moved pod's replacement fits. The scheduler may choose another.
	To string `json:"to,omitempty"`
	// Peers is how many of the owner's pods had a node before the move. With as many again, the replacement has one.
	Peers int `json:"peers,omitempty"`
}

// Overrides are an admin's exceptions to the opt-ins.
type Overrides struct {
	// Allow has the grounds that need no opt-in.
	Allow []Ground `json:"allow,omitempty"`
	// IdleSeconds is how long a pod must have been idle, if Allow has that ground.
	IdleSeconds int64 `json:"idleSeconds,omitempty"`
}

// Allows reports whether the ground needs no opt-in.
func (o Overrides) Allows(ground Ground) bool { return slices.Contains(o.Allow, ground) }

// Taint returns the taint that keeps a node for a pod.
func Taint(pod types.UID) corev1.Taint {
	return corev1.Taint{Key: TaintKey, Value: string(pod), Effect: corev1.TaintEffectNoSchedule}
}

// Toleration names the pod's UID, because a toleration can never be removed.
func Toleration(pod types.UID) corev1.Toleration {
	return corev1.Toleration{Key: TaintKey, Operator: corev1.TolerationOpEqual, Value: string(pod), Effect: corev1.TaintEffectNoSchedule}
}

// IsTaint reports whether the taint keeps a node for any pod.
func IsTaint(taint corev1.Taint) bool { return taint.Key == TaintKey }

// State is what a Node shows of a reservation.
type State struct {
	Reservation
	// Present is set if the Node has the taint or the annotation.
	Present bool
	// Damage says why the plan cannot go on, as when someone has removed its taint.
	Damage string
}

// Read returns the zero value for a Node without a reservation.
func Read(node *corev1.Node) State {
	text, annotated := node.Annotations[Annotation]
	taint := slices.IndexFunc(node.Spec.Taints, IsTaint)
	if !annotated && taint < 0 {
		return State{}
	}
	r, err := parse(text)
	s := State{Reservation: r, Present: true}
	switch {
	case !annotated:
		s.Damage = "the taint " + TaintKey + " lacks its annotation " + Annotation
	case err != nil:
		s.Damage = fmt.Sprintf("the annotation %s is damaged: %v", Annotation, err)
	case taint < 0 || node.Spec.Taints[taint].Value != string(r.For):
		s.Damage = "the taint " + TaintKey + " has been removed or changed"
	}
	return s
}

// parse keeps only the pod and the deadline of a newer format. Every version has those.
func parse(text string) (Reservation, error) {
	var r Reservation
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > Version && r.For != "" && !r.Deadline.IsZero():
		return Reservation{Version: r.Version, For: r.For, Deadline: r.Deadline}, nil
	case err != nil:
		return Reservation{}, fmt.Errorf("%.120s", err.Error())
	case r.Version < 1 || r.For == "" || r.Deadline.IsZero():
		return Reservation{}, errors.New("it lacks its version, its pod or its deadline")
	}
	return r, nil
}

// Overdue reports whether anyone may remove the reservation.
func (s State) Overdue(now time.Time) bool {
	return s.Present && (s.Damage != "" || !now.Before(s.Deadline))
}

// Text returns the value of the annotation.
func (r Reservation) Text() string { return encode(r) }

func encode[T Reservation | History | IdleWarning](value T) string {
	text, _ := json.Marshal(value) // these types have nothing that can fail
	return string(text)
}
