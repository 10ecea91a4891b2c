package dra

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// surveyor asks the API server which claims this node's pods have. It does so only while there is a retired
// device or a claim, since either may have outlived those pods.
type surveyor struct {
	core *core.Core
	// apiServer is nil in a pod without a client.
	apiServer *apiServer
	preparer  *preparer
	// flushSlices returns when nothing older than the core's present devices can be published any more.
	flushSlices func(context.Context) error
	timing      timing.Timing
}

// lastSurvey is what decides when the next one is due.
type lastSurvey struct {
	// kept has the retired devices that it had to keep, though no prepared claim has them.
	kept   sets.Set[string]
	failed bool
	// next is when to look again, if it failed or there is still a retired device or a claim.
	next time.Time
}

// run surveys until ctx ends.
func (s *surveyor) run(ctx context.Context) {
	snap := s.core.Snapshot()
	if !s.preparer.hasClaims(snap) { // the claims of an earlier proxy are checked at once
		snap = s.awaitDue(ctx, lastSurvey{})
	}
	for ctx.Err() == nil {
		err := s.survey(ctx, snap)
		if ctx.Err() != nil {
			return
		}
		s.core.SetProblem(subjectSurvey, err)
		last := lastSurvey{kept: unclaimed(snap).Intersection(unclaimed(s.core.Snapshot())), failed: err != nil}
		pause := 300 * s.timing.Poll
		if len(last.kept) > 0 || last.failed || s.preparer.hasJustReleased() {
			pause = 5 * s.timing.Poll
		}
		last.next = time.Now().Add(pause)
		snap = s.awaitDue(ctx, last)
	}
}

// awaitDue returns the state once a survey is due, or ctx has ended.
func (s *surveyor) awaitDue(ctx context.Context, last lastSurvey) core.Snapshot {
	for {
		snap := s.core.Snapshot()
		pause := time.Hour
		if len(snap.Published.Retired) > 0 || last.failed || s.preparer.hasClaims(snap) {
			pause = time.Until(last.next)
		}
		hasNewlyUnclaimed := !last.kept.IsSuperset(unclaimed(snap))
		if pause <= 0 || hasNewlyUnclaimed {
			return snap
		}
		select {
		case <-snap.Changed:
		case <-time.After(pause):
		case <-s.preparer.noRoom:
			return s.core.Snapshot()
		case <-ctx.Done():
			return snap
		}
	}
}

// unclaimed returns the names of the retired devices that no prepared claim has.
func unclaimed(snap core.Snapshot) sets.Set[string] {
	if len(snap.Published.Retired) == 0 {
		return nil
	}
	claimed := snap.Pool.Claimed()
	devices := sets.New[string]()
	for _, d := range snap.Published.Retired {
		if !claimed.Has(d.Name) {
			devices.Insert(d.Name)
		}
	}
	return devices
}

// survey drops the snapshot's retired devices and claims that no pod of this node has.
func (s *surveyor) survey(ctx context.Context, snap core.Snapshot) error {
	if s.apiServer == nil { // nothing can be prepared any more, and nothing can be learnt
		s.core.DropRetired(snap.Mark, nil)
		return nil
	}

	// 1. Wait until each pod that has a retired device is bound to the node, where the next step finds it.
	closed, err := s.closeRetired(ctx, snap)
	if err != nil {
		return err
	}

	// 2. Read the pods' claims, and release the claims that none has.
	const readClaims = "read the claims of this node's pods"
	known := s.preparer.knownClaims(snap)
	found, err := s.apiServer.claimsOfPods(ctx)
	nothingToRead := s.apiServer.isDRARemoved(err) && len(snap.Pool.Claims) == 0
	if err != nil && !nothingToRead {
		return explainSurvey(snap, readClaims, err)
	}
	releaseErr := s.preparer.settleClaims(ctx, known, snap.Mark, found)
	if found.denied != nil && !s.apiServer.isDRARemoved(found.denied) { // that claim may have any of the devices
		return errors.Join(releaseErr, explainSurvey(snap, readClaims, found.denied))
	}

	// 3. Drop the closed devices that no pod has.
	keep := found.devices
	for _, d := range snap.Published.Retired {
		if !closed.Has(d.Name) {
			keep.Insert(d.Name)
		}
	}
	s.core.DropRetired(snap.Mark, keep)
	return releaseErr
}

// closeRetired returns the retired devices that no pod can have unless it is bound to this node already. The
// scheduler gives out a device until it has seen the taint, and binds the pod a moment later.
//
// A device that a prepared claim had in the snapshot is left for the next survey, even if that claim ends meanwhile.
func (s *surveyor) closeRetired(ctx context.Context, snap core.Snapshot) (sets.Set[string], error) {
	candidates := unclaimed(snap)
	if len(candidates) == 0 {
		return nil, nil
	}
	// A write that is under way may still open a device that the slices now lack, or show as tainted.
	if err := s.flushSlices(ctx); err != nil {
		return nil, err
	}
	open, err := s.awaitTaints(ctx, snap.Published.Retired)
	if err != nil {
		return nil, explainSurvey(snap, "list this node's ResourceSlices", err)
	}
	wait.Sleep(ctx, s.timing.Retire)
	// This comes before the list of bound pods, so that a pod on its way is in one of the two.
	binding, err := s.apiServer.isPodBinding(ctx)
	if err != nil {
		return nil, explainSurvey(snap, "list the pods on their way to this node", err)
	}
	if binding { // that pod may have any of them
		return nil, nil
	}
	return candidates.Difference(open), nil
}

// awaitTaints waits a while for the slices to show the devices as tainted, or not at all. It returns
// those that are still open then.
func (s *surveyor) awaitTaints(ctx context.Context, devices []pool.Device) (open sets.Set[string], _ error) {
	for range 10 {
		tainted, err := s.apiServer.listSlices(ctx)
		if s.apiServer.isDRARemoved(err) || apierrors.IsNotFound(err) { // then the driver publishes none either
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		open = sets.New[string]()
		for _, d := range devices {
			if isTainted, published := tainted[d.Name]; published && !isTainted {
				open.Insert(d.Name)
			}
		}
		if len(open) == 0 {
			break
		}
		if !wait.Sleep(ctx, 5*s.timing.Propagation) {
			break
		}
	}
	return open, nil
}

// explainSurvey adds to a failed request what follows from it.
func explainSurvey(snap core.Snapshot, task string, err error) error {
	if len(snap.Published.Retired) > 0 {
		return fmt.Errorf("cards that were offered through DRA take no new pod: %w", explainRequest(task, err))
	}
	return fmt.Errorf("a claim whose pod is gone would keep its devices: %w", explainRequest(task, err))
}
