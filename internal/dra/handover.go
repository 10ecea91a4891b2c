package dra

import (
	"sync"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// handover is what upstream's controller has been told to publish.
type handover struct {
	// mu is also held while the controller writes slices.
	mu sync.Mutex
	// controller is nil while none runs, and catalog until it has been told anything.
	controller *resourceslice.Controller
	catalog    *pool.Catalog
	// told is closed when catalog is first set.
	told chan<- struct{}
	// unsaved is set while the file of the devices is out of date.
	unsaved bool
}

// setController makes a controller the one that is told of the devices. Nil stands for none.
func (h *handover) setController(controller *resourceslice.Controller, told chan<- struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.controller = controller
	h.told = told
	h.catalog = nil
}

// handOver gives the controller the core's devices as they are now, and returns them. From then on it
// writes nothing older. Without a controller there is nothing to do. If the devices are unsaved, it
// must be called again later.
func (f *FrontEnd) handOver() (entries []pool.Entry, unsaved bool) {
	h := &f.handover
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.controller == nil {
		return nil, false
	}
	snap := f.core.Snapshot()
	if h.unsaved || h.differsFrom(snap.Pool.Catalog) {
		// A device must be on disk before a claim can have it. If it cannot be, all go out with a taint.
		err := f.store.SaveDevices(snap.Published.All())
		if err != nil {
			err = unwritable(f.store.Dir(), err)
		}
		f.core.SetDriverFault(partDevices, err)
		h.unsaved = err != nil
		if h.unsaved {
			snap = f.core.Snapshot()
		} else {
			f.core.SetProblem(damagedDevices, nil)
		}
		if h.differsFrom(snap.Pool.Catalog) {
			h.controller.Update(f.resources(snap.Pool.Entries))
		}
	}
	if h.catalog == nil {
		close(h.told)
	}
	h.catalog = snap.Pool.Catalog // even if it is the same, so that it is compared only once
	return h.catalog.Entries, h.unsaved
}

// differsFrom reports whether a catalog has news for the controller.
func (h *handover) differsFrom(catalog *pool.Catalog) bool {
	return h.catalog == nil || h.catalog != catalog && !sameEntries(h.catalog.Entries, catalog.Entries)
}

// controllerQueue makes the controller take turns with handOver.
type controllerQueue struct {
	workqueue.TypedRateLimitingInterface[string]
	handover *handover
	told     <-chan struct{}
	stopping <-chan struct{}
	// wrote is rung after each round of writes.
	wrote wait.Bell
}

// Get starts a round of writes. A controller that has been told of no device would delete the slices
// of the proxy before, so it gets no work until then.
func (q controllerQueue) Get() (pool string, shutdown bool) {
	select {
	case <-q.told:
	case <-q.stopping:
		return "", true
	}
	if pool, shutdown = q.TypedRateLimitingInterface.Get(); !shutdown {
		q.handover.mu.Lock()
	}
	return pool, shutdown
}

// Done ends that round.
func (q controllerQueue) Done(pool string) {
	q.handover.mu.Unlock()
	q.TypedRateLimitingInterface.Done(pool)
	q.wrote.Ring()
}
