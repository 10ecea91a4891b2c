package why

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// This file explains the nodes that are kept for a waiting pod.

// keptFor returns nil if no node is kept for the pod.
func (f *fleet) keptFor(pod types.UID) *host {
	if i, found := f.reservations[pod]; found {
		return &f.hosts[i]
	}
	return nil
}

// kept returns the zero value unless a reservation keeps the node for the pod, or keeps the pod off it.
func (n needs) kept(h host) outcome {
	r := h.Reservation
	if !r.Present {
		return outcome{}
	}
	_, barred := corev1helper.FindMatchingUntoleratedTaint(klog.Logger{}, h.object.Spec.Taints, n.tolerations, isReservation, true)
	until := "until " + r.Deadline.UTC().Format(time.RFC3339) + " at the latest"
	overdue := r.Overdue(time.Now())
	switch {
	case !overdue && r.For == n.pod:
		return outcome{cause: makingRoom, detail: until}
	case !barred:
		return outcome{}
	case overdue:
		return outcome{cause: leftTaint}
	}
	return outcome{cause: reserved, detail: until}
}

func isReservation(taint *corev1.Taint) bool { return reservation.IsTaint(*taint) }
