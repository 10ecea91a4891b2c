package top

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
)

// readPod takes a pod that has the annotation. It keeps no reference to the pod's large parts.
func readPod(pod *corev1.Pod, now time.Time) Pod {
	written, err := podstatus.Parse(pod.Annotations[podstatus.Annotation], string(pod.UID))
	switch {
	case errors.Is(err, podstatus.ErrCopied):
		return unknownPod(pod, copied, "its annotation was copied from another pod")
	case err != nil:
		return unknownPod(pod, unreadable, "its annotation cannot be read: "+err.Error())
	case len(written.Cards) == 0:
		return unknownPod(pod, unreadable, "its annotation names no card")
	}
	// The pod was still idle when this was written, even if the clock here is behind the node's.
	if written.WrittenAt.After(now) {
		now = written.WrittenAt
	}
	p := Pod{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, WrittenAt: written.WrittenAt.UTC()}
	var all tally
	for _, c := range written.Cards {
		card := readCard(c, now)
		p.Cards = append(p.Cards, card)
		p.SharedBy = max(p.SharedBy, card.SharedBy)
		all.add(card, 1)
	}
	p.Total = all.total()
	p.Activity = unknownActivity
	if since, isIdle := written.IdleSince(); isIdle {
		p.Idleness = idleFrom(since, now)
	} else if slices.ContainsFunc(p.Cards, func(c Card) bool { return c.Activity == active }) {
		p.Activity = active
	}
	return p
}

func unknownPod(pod *corev1.Pod, cause Cause, message string) Pod {
	return Pod{
		Namespace: pod.Namespace,
		Name:      pod.Name,
		Node:      pod.Spec.NodeName,
		Unknown:   &Unknown{Cause: cause, Message: message},
		Idleness:  Idleness{Activity: unknownActivity},
		Cards:     []Card{},
	}
}

func readCard(c podstatus.Card, now time.Time) Card {
	card := Card{
		ID:          c.ID,
		Product:     c.Product,
		Resource:    c.Resource,
		Figures:     Figures{BookedMiB: c.BookedMiB, UsedMiB: c.UsedMiB, PeakMiB: c.PeakMiB, LoanMiB: c.LoanMiB},
		SharedBy:    c.SharedBy,
		LimitMiB:    c.LimitMiB,
		LimitHeldBy: c.LimitHeldBy,
		Idleness:    Idleness{Activity: unknownActivity},
	}
	if c.Share > 0 {
		card.Share = new(c.Share)
	}
	// Whether a shared claim is overrun depends on its other pods, which the annotation does not name.
	if c.UsedMiB != nil && c.BookedMiB != nil && c.SharedBy <= 1 {
		card.OverMiB = new(max(0, *c.UsedMiB-*c.BookedMiB-c.LoanMiB))
	}
	switch {
	case c.Active:
		card.Activity = active
	case c.IdleSince != nil:
		card.Idleness = idleFrom(*c.IdleSince, now)
	}
	return card
}

func idleFrom(since, now time.Time) Idleness {
	return Idleness{Activity: idle, IdleSince: since.UTC(), IdleSeconds: new(max(0, int64(now.Sub(since).Seconds())))}
}

// idleFor reports whether it was last reported idle, and that began at least so long ago.
func (i Idleness) idleFor(least time.Duration) bool {
	return i.IdleSeconds != nil && float64(*i.IdleSeconds) >= least.Seconds()
}
