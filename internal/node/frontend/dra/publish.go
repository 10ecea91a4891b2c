package dra

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/store"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// publisher keeps the node's slices as the core has them. Upstream's controller does the writing.
type publisher struct {
	core      *core.Core
	apiServer *apiServer
	timing    timing.Timing
	handover  *handover
}

func newPublisher(c *core.Core, s *store.Store, apiServer *apiServer, opts Options) *publisher {
	return &publisher{core: c, apiServer: apiServer, timing: opts.Timing, handover: &handover{core: c, store: s, node: opts.Name}}
}

// flush returns when nothing older than the core's present devices can be written any more, whether or not run is running.
func (p *publisher) flush(ctx context.Context) error { return p.handover.flush(ctx) }

// run publishes until ctx ends.
func (p *publisher) run(ctx context.Context) {
	// A proxy that has just started would taint every device of the one before, only to take that back.
	starting, cancel := context.WithTimeout(ctx, p.timing.Retire)
	awaitState(starting, p.core, func(s core.Snapshot) bool { return s.HoldsKnown && s.DriverRegistered && len(s.Published.Offered) > 0 })
	cancel()

	// Upstream's controller keeps its owner for life, so a Node that is made again needs a new one.
	backoff := kubeapi.NewBackoff()
	for ctx.Err() == nil {
		owner, err := p.apiServer.nodeUID(ctx)
		if err == nil {
			backoff = kubeapi.NewBackoff()
			p.core.SetProblem(subjectOwner, nil)
			p.publishFor(ctx, owner)
		} else if ctx.Err() == nil {
			p.core.SetProblem(subjectOwner, explainPublishing(err))
			wait.Sleep(ctx, min(backoff.Step(), 5*p.timing.Poll))
		}
	}
}

// controllerRun is one controller, whose slices belong to the Node with the UID owner.
type controllerRun struct {
	controller *resourceslice.Controller
	queue      *writeQueue
	owner      types.UID
	// failed is rung when the controller could not write.
	failed wait.Bell
}

// publishFor writes slices that the Node with this UID owns, until that Node is gone or ctx ends.
func (p *publisher) publishFor(ctx context.Context, owner types.UID) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := newWriteQueue(ctx.Done())
	failed := wait.NewBell()
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: api.Driver,
		KubeClient: p.apiServer.client,
		Owner:      &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.apiServer.node, UID: owner},
		Queue:      queue,
		// The kubelet deletes the slices when it restarts. By default they would stay away for 30 s.
		SyncDelay: new(p.timing.Propagation),
		ErrorHandler: func(ctx context.Context, err error, _ string) {
			if ctx.Err() == nil {
				p.core.SetProblem(subjectSlices, explainPublishing(err))
				failed.Ring()
			}
		},
	})
	if err != nil { // it fails only when ctx ends
		return
	}
	p.handover.setController(controller, queue)
	p.follow(ctx, controllerRun{controller: controller, queue: queue, owner: owner, failed: failed})
	cancel()
	controller.Stop()
	p.handover.setController(nil, nil)
}

// follow hands each change of the core to the controller, until its owner is gone or ctx ends.
func (p *publisher) follow(ctx context.Context, run controllerRun) {
	var creates int64 // how many slices had been created when the owner was last read
	var recheck <-chan time.Time
	for {
		snap := p.core.Snapshot()
		entries, unsaved := p.handover.update()
		var saveAgain <-chan time.Time
		if unsaved {
			saveAgain = time.After(p.timing.Poll)
		}
		select {
		case <-snap.Changed:
		case <-saveAgain:
		case <-run.failed:
			recheck = time.After(p.timing.Poll)
		case <-run.queue.wrote:
			// The garbage collector deletes the slices of a Node that is gone, so the controller creates them again.
			count := run.controller.GetStats().NumCreates
			if count > creates && p.isGone(ctx, run.owner) {
				p.core.SetProblem(subjectSlices, nil)
				return
			}
			creates = count
		case <-recheck:
			recheck = nil
			if p.arePublished(ctx, entries) {
				p.core.SetProblem(subjectSlices, nil)
			} else {
				recheck = time.After(10 * p.timing.Poll)
			}
		case <-ctx.Done():
			return
		}
	}
}

// isGone reports whether the Node with this UID is known to have been deleted, and perhaps made again.
func (p *publisher) isGone(ctx context.Context, owner types.UID) bool {
	uid, err := p.apiServer.nodeUID(ctx)
	if err != nil {
		return errors.Is(err, errNoNode)
	}
	return uid != owner
}

// arePublished reports whether the API server has these devices and taints. The controller reports
// its failures, but not that it has recovered.
func (p *publisher) arePublished(ctx context.Context, entries []pool.Entry) bool {
	tainted, err := p.apiServer.listSlices(ctx)
	if err != nil || len(tainted) != len(entries) {
		return false
	}
	for _, e := range entries {
		isTainted, published := tainted[e.Name]
		if !published || isTainted != (e.Taint != "") {
			return false
		}
	}
	return true
}

func explainPublishing(err error) error {
	if errors.Is(err, errNoNode) {
		return err
	}
	if _, dropped := errors.AsType[*resourceslice.DroppedFieldsError](err); dropped {
		return fmt.Errorf("%w; %s", err, fixVersion)
	}
	return explainRequest("publish this node's ResourceSlices", err)
}
