package dra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// survey asks the API server which claims this node's pods have, until ctx ends. It does so only while
// there is a retired device or a claim, since either may have outlived those pods.
func (f *FrontEnd) survey(ctx context.Context) {
	var last lastSurvey
	snap := f.core.Snapshot()
	// The claims of an earlier proxy are checked at once.
	for due := f.hasClaims(snap); ; due = false {
		if !due {
			snap = f.awaitSurvey(ctx, last)
		}
		if ctx.Err() != nil {
			return
		}
		err := f.surveyOnce(ctx, snap)
		if ctx.Err() != nil {
			return
		}
		f.core.SetProblem("dra survey", err)
		before := unclaimed(snap)
		left := slices.DeleteFunc(unclaimed(f.core.Snapshot()), func(name string) bool { return !slices.Contains(before, name) })
		last = lastSurvey{left: left, failed: err != nil, next: time.Now().Add(300 * f.Timing.Poll)}
		if len(left) > 0 || last.failed || len(f.leftovers.allReleased()) > 0 {
			last.next = time.Now().Add(5 * f.Timing.Poll)
		}
	}
}

// lastSurvey is what decides when the next one is due.
type lastSurvey struct {
	// left has the retired devices that it had to keep, though no prepared claim has them.
	left   []string
	failed bool
	// next is when to look again, if it failed or there is still a retired device or a claim.
	next time.Time
}

// awaitSurvey returns the state once a survey is due, or ctx has ended.
func (f *FrontEnd) awaitSurvey(ctx context.Context, last lastSurvey) core.Snapshot {
	for {
		snap, pause := f.core.Snapshot(), time.Hour
		if len(snap.Published.Retired) > 0 || last.failed || f.hasClaims(snap) {
			pause = time.Until(last.next)
		}
		if pause <= 0 || slices.ContainsFunc(unclaimed(snap), func(name string) bool { return !slices.Contains(last.left, name) }) {
			return snap
		}
		select {
		case <-snap.Changed:
		case <-time.After(pause):
		case <-f.suspect:
			return f.core.Snapshot()
		case <-ctx.Done():
			return snap
		}
	}
}

// unclaimed returns the names of the retired devices that no prepared claim has.
func unclaimed(snap core.Snapshot) (devices []string) {
	if len(snap.Published.Retired) == 0 {
		return nil
	}
	claimed := snap.Pool.Claimed()
	for _, d := range snap.Published.Retired {
		if !claimed[d.Name] {
			devices = append(devices, d.Name)
		}
	}
	return devices
}

// surveyOnce drops the snapshot's retired devices and claims that no pod of this node has.
func (f *FrontEnd) surveyOnce(ctx context.Context, snap core.Snapshot) error {
	if f.api == nil { // nothing can be prepared any more, and nothing can be learnt
		f.core.DropRetired(snap.Mark, nil)
		return nil
	}
	// The scheduler gives out a device until it has seen the taint, and binds the pod a moment later.
	open, binding := map[string]bool{}, false
	if len(unclaimed(snap)) > 0 {
		// A write that is under way may still open a device that the slices now lack, or show as tainted.
		err := f.flush(ctx)
		if err != nil {
			return err
		}
		if open, err = f.awaitTaints(ctx, snap.Published.Retired); err != nil {
			return explainSurvey(snap, "list this node's ResourceSlices", err)
		}
		wait.Sleep(ctx, f.Timing.Retire)
		// This comes before the list of bound pods, so that a pod on its way is in one of the two.
		if binding, err = f.isPodBinding(ctx); err != nil {
			return explainSurvey(snap, "list the pods on their way to this node", err)
		}
	}
	const readClaims = "read the claims of this node's pods"
	suspects := f.knownClaims(snap)
	found, err := f.claimsOfPods(ctx)
	if err != nil && (!f.isRemoved(err) || len(snap.Pool.Claims) > 0) {
		return explainSurvey(snap, readClaims, err)
	}
	err = f.settleClaims(ctx, suspects, snap.Mark, found)
	if found.denied != nil && !f.isRemoved(found.denied) { // that claim may have any of the devices
		return errors.Join(err, explainSurvey(snap, readClaims, found.denied))
	}
	claimed := snap.Pool.Claimed()
	for _, d := range snap.Published.Retired {
		// One that was claimed until just now has not had its wait.
		found.devices[d.Name] = found.devices[d.Name] || open[d.Name] || claimed[d.Name] || binding
	}
	f.core.DropRetired(snap.Mark, found.devices)
	return err
}

// explainSurvey words a failed request, and what follows from it.
func explainSurvey(snap core.Snapshot, task string, err error) error {
	if len(snap.Published.Retired) > 0 {
		return fmt.Errorf("cards that were offered through DRA take no new pod: %w", explain(task, err))
	}
	return fmt.Errorf("a claim whose pod is gone would keep its devices: %w", explain(task, err))
}

// awaitTaints waits a while for the slices to show the devices as tainted, or not at all. It returns
// those that are still open then.
func (f *FrontEnd) awaitTaints(ctx context.Context, devices []pool.Device) (open map[string]bool, _ error) {
	for range 10 {
		tainted, err := f.listSlices(ctx)
		if f.isRemoved(err) || apierrors.IsNotFound(err) { // then the driver publishes none either
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		open = map[string]bool{}
		for _, d := range devices {
			if isTainted, published := tainted[d.Name]; published && !isTainted {
				open[d.Name] = true
			}
		}
		if len(open) == 0 || !wait.Sleep(ctx, 5*f.Timing.Propagation) {
			break
		}
	}
	return open, nil
}
