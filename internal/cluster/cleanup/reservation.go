package cleanup

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
)

// This file deals with a node that is kept for a waiting pod.

// keepsReservation keeps both the taint and its annotation if either is named, since one alone is damage.
func (o Options) keepsReservation() bool {
	return slices.Contains(o.Keep, reservation.TaintKey) || slices.Contains(o.Keep, reservation.Annotation)
}

func (o Options) untaints(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, reservation.IsTaint) && !o.keepsReservation()
}

// untaint is a write of its own, since the one that removes a Node's resources cannot change its taints.
func (c *cleaner) untaint(ctx context.Context, t target) error {
	if !t.Reservation.Present {
		return nil
	}
	var removed bool
	err := c.cluster.EditNode(ctx, t.Name, c.DryRun, func(node *corev1.Node) (kube.NodeEdit, error) {
		removed = c.untaints(node)
		switch {
		case node.Annotations[summary.Annotation] != t.summaryText:
			return kube.NodeEdit{}, errRewritten
		case !removed:
			return kube.NodeEdit{}, nil
		}
		others := slices.DeleteFunc(slices.Clone(node.Spec.Taints), reservation.IsTaint)
		return kube.NodeEdit{Taints: others, Annotations: removal([]string{reservation.Annotation})}, nil
	})
	if err == nil && removed {
		c.say(t.Name, "removed the taint "+reservation.TaintKey+" and its annotation"+c.DryRun.Suffix())
	}
	return err
}

// pointToMakeRoom is for a node that is refused. That command also records the plan's evictions, which later plans go by.
func (c *cleaner) pointToMakeRoom(t target) {
	if t.Reservation.Overdue(time.Now()) {
		c.say(t.Name, "the taint "+reservation.TaintKey+" is overdue or damaged; while the proxy runs, remove it with kubectl share-proxy make-room")
	}
}
