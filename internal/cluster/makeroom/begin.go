package makeroom

import (
	"context"
	"errors"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file finds a plan, gets the user's consent, and stores the plan on its Node.

// begin returns the plan to follow, or nil if there is nothing to do.
func (m *maker) begin(ctx context.Context) (*Plan, error) {
	plan, err := m.propose(ctx)
	switch {
	case err != nil || plan == nil:
		return nil, err
	case m.DryRun != kube.DryRunNone:
		m.show(m.progress, plan)
		return nil, m.rehearse(ctx, plan)
	case m.Confirm == nil || plan.left() == 0 || m.report.Node != "": // nobody is evicted for a pod that has a node
		m.show(m.progress, plan)
		return m.store(ctx, plan)
	}
	m.show(m.prompt, plan)
	if err := m.Confirm(ctx); err != nil {
		return nil, err
	}
	plan, err = m.proposeAgain(ctx, plan) // the answer can take any time
	if err != nil || plan == nil {
		return nil, err
	}
	return m.store(ctx, plan)
}

func (m *maker) show(out io.Writer, plan *Plan) {
	m.report.Plan = plan
	_ = term.Write(out, plan.text(m.report.Pod)) // the work goes on if nobody reads it
}

// proposeAgain accepts other victims than those that were shown only if the user is not to be asked.
func (m *maker) proposeAgain(ctx context.Context, shown *Plan) (*Plan, error) {
	plan, err := m.propose(ctx)
	switch {
	case err != nil || plan == nil:
		return nil, err
	case plan.sameAs(shown):
		m.report.Plan = plan
	case m.Confirm == nil:
		m.show(m.progress, plan)
	default:
		return nil, errors.New("the plan has changed since it was shown, so nothing was evicted; run the command again to see the new one")
	}
	return plan, nil
}

// store puts the plan on its Node, unless it is there. It plans again if the cluster has changed meanwhile.
func (m *maker) store(ctx context.Context, plan *Plan) (*Plan, error) {
	giveUpAt := time.Now().Add(patience)
	for plan != nil && !plan.Resumed {
		err := within(ctx, plan.Deadline, func(ctx context.Context) error { return m.executor.Begin(ctx, plan.fresh) })
		switch {
		case err == nil:
			term.Line(m.progress, "node/%s tainted until %s at the latest", plan.Node, timestamp(plan.Deadline))
			return plan, nil
		case !errors.Is(err, reserving.ErrNotBegun) && !reserving.IsPassing(err):
			return nil, m.withTaintAdvice(orInterrupted(ctx, err), plan)
		}
		if err := lookAgain(ctx, err, giveUpAt); err != nil {
			return nil, err
		}
		plan, err = m.proposeAgain(ctx, plan)
		if err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// rehearse ends a dry run. A plan that has begun has been checked already.
func (m *maker) rehearse(ctx context.Context, plan *Plan) error {
	if m.DryRun == kube.DryRunServer && !plan.Resumed {
		err := m.executor.Check(ctx, plan.fresh)
		_, stillReserved := m.wouldRelease[plan.Node]
		switch {
		case stillReserved && apierrors.IsConflict(err):
			term.Line(m.progress, "The API server could not check every write, since node/%s still has its old reservation.", plan.Node)
		case err != nil:
			return err
		}
	}
	term.Line(m.progress, "Nothing was changed%s.", m.DryRun.Suffix())
	return nil
}

// propose sweeps, and returns the plan that runs for the pod, or else a new one. It returns nil for a pod that has a node.
func (m *maker) propose(ctx context.Context) (*Plan, error) {
	giveUpAt := time.Now().Add(patience)
	for {
		if err := m.sweep(ctx); err != nil {
			return nil, err
		}
		cluster, err := m.snapshot(ctx)
		if err != nil {
			return nil, err
		}
		whole, err := m.readPod(ctx)
		if err != nil {
			return nil, err
		}
		pod := inventory.ReadPod(whole)
		putPod(cluster, pod)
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
