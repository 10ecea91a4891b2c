package makeroom

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file removes the reservations that are over, whichever pods they were for.

// sweep goes on while one is overdue or damaged, or its pod has gone or is placed. A dry run only names them.
func (m *maker) sweep(ctx context.Context) error {
	giveUpAt := time.Now().Add(patience)
	for {
		cluster, err := m.snapshot(ctx)
		if err != nil {
			return err
		}
		over := slices.DeleteFunc(nextSteps(cluster), func(s room.Step) bool { return s.Action != room.Release })
		if m.DryRun != kube.DryRunNone {
			for _, step := range over {
				m.note(step)
				m.wouldRelease[step.Node.Name] = step.History
			}
			return nil
		}
		released, err := m.releaseAll(ctx, over)
		switch {
		case released == len(over):
			return nil
		case err != nil:
			err = lookAgain(ctx, err, giveUpAt)
		case time.Now().After(giveUpAt):
			return nil // the watch lags, and each fresh read has shown that the rest are not over
		default:
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (m *maker) releaseAll(ctx context.Context, over []room.Step) (released int, _ error) {
	for _, step := range over {
		var taken room.Step
		err := within(ctx, time.Now(), func(ctx context.Context) (err error) {
			taken, err = m.executor.Take(ctx, step)
			return err
		})
		if err != nil {
			return released, fmt.Errorf("remove the taint %s from %s: %w", reservation.TaintKey, step.Node.Name, err)
		}
		if taken.Action == room.Release {
			m.note(taken)
			released++
		}
	}
	return released, nil
}

// nextSteps has one for each reservation, by the name of its node.
func nextSteps(cluster *inventory.Cluster) (steps []room.Step) {
	reserved := cluster.Reserved()
	if len(reserved) == 0 {
		return nil
	}
	slices.SortFunc(reserved, func(a, b *inventory.Node) int { return cmp.Compare(a.Name, b.Name) })
	planner := room.New(cluster, time.Now())
	for _, node := range reserved {
		steps = append(steps, planner.Step(node.Name))
	}
	return steps
}

// showReservations names those that a sweep leaves.
func (m *maker) showReservations() {
	steps := nextSteps(m.executor.Inventory.Snapshot())
	if len(steps)+len(m.report.Released) == 0 {
		term.Line(m.progress, "No node has the taint %s.", reservation.TaintKey)
	}
	for _, step := range steps {
		if step.Action != room.Release && step.Pod != nil {
			term.Line(m.progress, "node/%s keeps the taint %s until %s; to finish its plan, run %s",
				step.Node.Name, reservation.TaintKey, timestamp(step.Node.Reservation.Deadline), Command(step.Pod.Namespace, step.Pod.Name, nil))
		}
	}
}
