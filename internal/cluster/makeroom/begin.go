package makeroom

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file finds a plan, gets the user's consent, and stores the plan on its Node.

// begin returns the plan to follow, or nil if there is nothing to do.
func (m *maker) begin(ctx context.Context) (*Plan, error) {
	var giveUpAt time.Time
	for {
		plan, err := m.propose(ctx)
		if err != nil || plan == nil {
			return nil, orInterrupted(ctx, err)
		}
		shown := m.report.Plan
		switch {
		case shown != nil && shown.sameAs(plan):
		case shown != nil && m.Confirm != nil:
			return nil, errors.New("the plan has changed since it was shown, so nothing was evicted; run the command again to see the new one")
		default:
			m.report.Plan = plan
			_ = term.Write(m.progress, plan.text(m.report.Pod)) // the work goes on if nobody reads it
			if m.DryRun != kube.DryRunNone {
				return nil, orInterrupted(ctx, m.rehearse(ctx, plan))
			}
			if m.Confirm != nil && plan.left() > 0 && m.report.Node == "" { // nobody is evicted for a pod that has a node
				if err := m.Confirm(ctx); err != nil {
					return nil, orInterrupted(ctx, err)
				}
				continue // the answer can take any time
			}
		}
		m.report.Plan = plan
		if plan.Resumed {
			return plan, nil
		}
		if giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(patience)
		}
		err = m.executor.Begin(ctx, plan.fresh)
		switch {
		case err == nil:
			term.Line(m.progress, "node/%s tainted until %s at the latest", plan.Node, timestamp(plan.Deadline))
			return plan, nil
		case !errors.Is(err, reserving.ErrNotBegun) && !reserving.IsPassing(err):
			return nil, fmt.Errorf("%w\n%s", orInterrupted(ctx, err), m.taintAdvice("may stay", plan))
		}
		if err := lookAgain(ctx, err, giveUpAt); err != nil {
			return nil, orInterrupted(ctx, err)
		}
	}
}

// rehearse ends a dry run. A plan that has begun has been checked already.
func (m *maker) rehearse(ctx context.Context, plan *Plan) error {
	if m.DryRun == kube.DryRunServer && !plan.Resumed {
		if err := m.executor.Check(ctx, plan.fresh); err != nil {
			return err
		}
	}
	term.Line(m.progress, "Nothing was changed%s.", m.DryRun.Suffix())
	return nil
}

// propose returns the plan that runs for the pod, or else a new one. It returns nil for a pod that has a node.
func (m *maker) propose(ctx context.Context) (*Plan, error) {
	giveUpAt := time.Now().Add(patience)
	for {
		cluster, pod, err := m.look(ctx)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		m.report.Node = pod.Node
		if node := reservedFor(cluster, m.uid); node != nil && !node.Reservation.Overdue(now) {
			return resumedPlan(cluster, node, pod), nil
		}
		if pod.Node != "" {
			term.Line(m.progress, "pod/%s has the node %s, and needs no room", m.report.Pod, pod.Node)
			return nil, nil
		}
		planner := room.New(cluster, now)
		plan, obstacle := planner.Plan(pod, room.Rules{Overrides: m.Overrides})
		switch {
		case obstacle == nil:
			return newPlan(plan), nil
		case !mayPass(obstacle, pod) || m.DryRun != kube.DryRunNone || now.After(giveUpAt):
			m.report.Obstacle = m.explain(obstacle, cluster, planner, pod)
			return nil, m.report.Obstacle.err(m.report.Pod)
		}
		m.sayWaiting("a moment, since " + obstacle.Message)
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// mayPass reports whether the scheduler may place the pod, or turn it down, within seconds.
func mayPass(obstacle *room.Obstacle, pod *inventory.Pod) bool {
	return obstacle.Cause == room.HasRoom || obstacle.Cause == room.InProgress || (obstacle.Cause == room.NotWaiting && len(pod.Gates) == 0)
}

// look returns the watch's copy of the cluster, with a fresh copy of the pod. The watch may not have seen a new one yet.
func (m *maker) look(ctx context.Context) (*inventory.Cluster, *inventory.Pod, error) {
	cluster := m.executor.Inventory.Snapshot()
	whole, err := m.readPod(ctx)
	if err != nil {
		return nil, nil, err
	}
	pod := inventory.ReadPod(whole)
	cluster.Pods = slices.DeleteFunc(cluster.Pods, func(p *inventory.Pod) bool { return p.Key() == pod.Key() })
	cluster.Pods = append(cluster.Pods, pod)
	return cluster, pod, nil
}
