package makeroom

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file takes the steps of a plan that is on its Node.

// follow returns once the Node no longer has the plan. It also returns why that has ended, unless someone else has ended it.
func (m *maker) follow(ctx context.Context, plan *Plan) (ending string, _ error) {
	for {
		cluster, err := m.snapshot(ctx)
		if err != nil {
			return "", err
		}
		plan.markEvicted(cluster)
		if !slices.ContainsFunc(cluster.Nodes, func(n *inventory.Node) bool { return n.Name == plan.Node && plan.isOn(n, m.uid) }) {
			return "", nil
		}
		step, err := m.executor.Take(ctx, room.New(cluster, time.Now()).Step(plan.Node))
		if err != nil {
			if err := lookAgain(ctx, err, plan.Deadline.Add(patience)); err != nil {
				return "", err
			}
			m.sayWaiting(fmt.Sprintf("another try, after: %v", err))
			continue
		}
		m.note(step)
		if step.Action == room.Release {
			return step.Detail, nil
		}
		if err := pause(ctx); err != nil {
			return "", err
		}
	}
}

// reservedFor returns nil if no node is kept for the pod.
func reservedFor(cluster *inventory.Cluster, pod types.UID) (found *inventory.Node) {
	for _, n := range cluster.Nodes {
		if n.Reservation.Present && n.Reservation.For == pod && (found == nil || n.Name < found.Name) {
			found = n
		}
	}
	return found
}

// note prints a step that has been taken, and adds it to the report.
func (m *maker) note(step room.Step) {
	switch step.Action {
	case room.Wait:
		m.sayWaiting(step.Detail)
		return
	case room.Evict:
		term.Line(m.progress, "pod/%s evicted (%s)", step.Victim.Pod.Key(), step.Victim.Ground)
		m.report.Plan.noteEviction(step.Victim.Pod.UID)
	case room.Tolerate:
		term.Line(m.progress, "pod/%s now tolerates the taint of %s", step.Pod.Key(), step.Node.Name)
	case room.Release:
		term.Line(m.progress, "node/%s untainted%s: %s", step.Node.Name, m.DryRun.Suffix(), step.Detail)
		m.report.Released = append(m.report.Released, Released{Node: step.Node.Name, Outcome: step.Outcome, Reason: step.Detail})
	}
	m.awaited = ""
}

// sayWaiting does not repeat the last line.
func (m *maker) sayWaiting(what string) {
	if what != "" && what != m.awaited {
		m.awaited = what
		term.Line(m.progress, "waiting for %s", what)
	}
}

// withTaintAdvice is for an error that stops the command in the middle of a plan.
func (m *maker) withTaintAdvice(err error, plan *Plan) error {
	return fmt.Errorf("%w\nthe taint %s may stay on %s, and keep new pods off it\n"+
		"to finish the plan, or to plan again after %s, unless share-proxy's controller does: %s\n"+
		"to give it up: kubectl taint node %s %s- && kubectl share-proxy make-room\n"+
		"the controller may then begin it again, unless you delete the waiting pod",
		err, reservation.TaintKey, plan.Node, timestamp(plan.Deadline), Command(m.Namespace, m.Pod, nil), plan.Node, reservation.TaintKey)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
