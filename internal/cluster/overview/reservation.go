package overview

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// Reservation is a plan that makes room on a node.
type Reservation struct {
	// Taint is the key of the taint that keeps the room.
	Taint string `json:"taint"`
	// For is the UID of the waiting pod. It and Deadline are left out if they cannot be read.
	For      types.UID `json:"for,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// Overdue is set if the deadline has passed, or if Damage says what is wrong. Either way make-room removes it.
	Overdue bool   `json:"overdue"`
	Damage  string `json:"damage,omitempty"`
}

// reservationOf returns nil for a node without one.
func reservationOf(s reservation.State, now time.Time) *Reservation {
	if !s.Present {
		return nil
	}
	return &Reservation{Taint: reservation.TaintKey, For: s.For, Deadline: s.Deadline.UTC(), Overdue: s.Overdue(now), Damage: s.Damage}
}

// attention has one sentence, or none for nil.
func (r *Reservation) attention() []string {
	if r == nil {
		return nil
	}
	const fix = "remove it with kubectl share-proxy make-room"
	deadline := r.Deadline.Format(time.RFC3339)
	switch {
	case r.Damage != "":
		return []string{fmt.Sprintf("the reservation of the taint %s is damaged (%s); %s", r.Taint, r.Damage, fix)}
	case r.Overdue:
		return []string{fmt.Sprintf("the taint %s is overdue since %s; %s", r.Taint, deadline, fix)}
	}
	return []string{fmt.Sprintf("the taint %s keeps it for a waiting pod until %s at the latest; if that pod has gone, %s", r.Taint, deadline, fix)}
}
