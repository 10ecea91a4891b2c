package dra

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// publish keeps the node's slices as the core has them, until ctx ends.
func (f *FrontEnd) publish(ctx context.Context) {
	// A proxy that has just started would taint every device of the one before, only to take that back.
	starting, cancel := context.WithTimeout(ctx, f.Timing.Retire)
	f.await(starting, func(s core.Snapshot) bool { return s.HoldsKnown && s.DriverRegistered && len(s.Published.Offered) > 0 })
	cancel()

	// Upstream's controller keeps its owner for life, so a Node that is made again needs a new one.
	for pause := kubeapi.Backoff(0); ctx.Err() == nil; {
		owner, err := f.nodeUID(ctx)
		if err == nil {
			pause = 0
			f.core.SetProblem("dra owner", nil)
			f.publishFor(ctx, owner)
		} else if ctx.Err() == nil {
			f.core.SetProblem("dra owner", explainPublishing(err))
			wait.Sleep(ctx, min(pause.Next(), 5*f.Timing.Poll))
		}
	}
}

// errNoNode is the outcome of kubectl delete node, until the kubelet starts again.
var errNoNode = errors.New("cannot publish ResourceSlices, because this node's Node has been deleted; restart its kubelet to make it again")

func (f *FrontEnd) nodeUID(ctx context.Context) (types.UID, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	node, err := f.api.CoreV1().Nodes().Get(ctx, f.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", errNoNode
	} else if err != nil {
		return "", err
	}
	return node.UID, nil
}

// publishFor writes slices that the Node with this UID owns, until that Node is gone or ctx ends.
func (f *FrontEnd) publishFor(ctx context.Context, owner types.UID) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := wait.NewBell()
	queue := newWriteQueue(ctx.Done())
	controller, err := resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: api.Driver, KubeClient: f.api, Owner: &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: f.Name, UID: owner},
		// The kubelet deletes the slices when it restarts. By default they would stay away for 30 s.
		SyncDelay: &f.Timing.Propagation,
		ErrorHandler: func(ctx context.Context, err error, _ string) {
			if ctx.Err() == nil {
				f.core.SetProblem("dra slices", explainPublishing(err))
				failed.Ring()
			}
		},
		Queue: queue,
	})
	if err != nil { // only ctx ends its wait
		return
	}
	f.handover.setController(controller, queue)
	defer func() {
		cancel()
		controller.Stop()
		f.handover.setController(nil, nil)
	}()

	var creates int64 // how many slices had been created when the owner was last read
	var recheck <-chan time.Time
	for {
		snap := f.core.Snapshot()
		entries, unsaved := f.handOver()
		var saveAgain <-chan time.Time
		if unsaved {
			saveAgain = time.After(f.Timing.Poll)
		}
		select {
		case <-snap.Changed:
		case <-saveAgain:
		case <-failed:
			recheck = time.After(f.Timing.Poll)
		case <-queue.wrote:
			// The garbage collector deletes the slices of a Node that is gone, so the controller creates them again.
			if count := controller.GetStats().NumCreates; count > creates {
				uid, err := f.nodeUID(ctx)
				if errors.Is(err, errNoNode) || err == nil && uid != owner {
					f.core.SetProblem("dra slices", nil)
					return
				}
				creates = count
			}
		case <-recheck:
			recheck = nil
			if f.arePublished(ctx, entries) {
				f.core.SetProblem("dra slices", nil)
			} else {
				recheck = time.After(10 * f.Timing.Poll)
			}
		case <-ctx.Done():
			return
		}
	}
}

func sameEntries(a, b []pool.Entry) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		// This runs whenever a claim ends. Pointers spare it a copy of each device on the heap.
		if a[i].Taint != b[i].Taint || !reflect.DeepEqual(&a[i].Device, &b[i].Device) {
			return false
		}
	}
	return true
}

func (f *FrontEnd) resources(entries []pool.Entry) *resourceslice.DriverResources {
	if len(entries) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{f.Name: {Slices: Slices(entries)}}}
}

func explainPublishing(err error) error {
	if errors.Is(err, errNoNode) {
		return err
	}
	if _, dropped := errors.AsType[*resourceslice.DroppedFieldsError](err); dropped {
		return fmt.Errorf("%w; %s", err, fixVersion)
	}
	return explain("publish this node's ResourceSlices", err)
}

// arePublished reports whether the API server has these devices and taints. The controller reports
// its failures, but not that it has recovered.
func (f *FrontEnd) arePublished(ctx context.Context, entries []pool.Entry) bool {
	tainted, err := f.listSlices(ctx)
	return err == nil && len(tainted) == len(entries) && !slices.ContainsFunc(entries, func(e pool.Entry) bool {
		isTainted, ok := tainted[e.Name]
		return !ok || isTainted != (e.Taint != "")
	})
}
