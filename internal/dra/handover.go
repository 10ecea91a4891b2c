package dra

import (
	"context"
	"sync"

	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/internal/core/pool"
)

// handover is what upstream's controller has been told to publish.
type handover struct {
	// mu is never held across a request to the API server.
	mu sync.Mutex
	// controller is nil while none runs, and catalog until it has been told anything.
	controller *resourceslice.Controller
	catalog    *pool.Catalog
	queue      *writeQueue
	// unsaved is set while the file of the devices is out of date.
	unsaved bool
}

// setController makes a controller the one that is told of the devices. Nil stands for none.
func (h *handover) setController(controller *resourceslice.Controller, queue *writeQueue) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.controller = controller
	h.queue = queue
	h.catalog = nil
}

// handOver gives the controller the core's devices as they are now, and returns them. A write of older
// ones may still be under way. Without a controller there is nothing to do. If the devices are unsaved, it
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
		h.queue.open()
	}
	h.catalog = snap.Pool.Catalog // even if it is the same, so that it is compared only once
	return h.catalog.Entries, h.unsaved
}

// differsFrom reports whether a catalog has news for the controller.
func (h *handover) differsFrom(catalog *pool.Catalog) bool {
	return h.catalog == nil || h.catalog != catalog && !sameEntries(h.catalog.Entries, catalog.Entries)
}

// flush is handOver, but returns only when nothing older than the core's present devices can be written any more.
func (f *FrontEnd) flush(ctx context.Context) error {
	f.handOver()
	f.handover.mu.Lock()
	queue := f.handover.queue
	f.handover.mu.Unlock()
	if queue == nil {
		return nil
	}
	return queue.awaitRound(ctx)
}
