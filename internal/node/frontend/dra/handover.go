package dra

import (
	"context"
	"reflect"
	"sync"

	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra/store"
)

// handover saves the core's devices, and then tells upstream's controller to publish them.
type handover struct {
	core  *core.Core
	store *store.Store
	node  string

	// mu is never held across a request to the API server.
	mu sync.Mutex
	// controller and its queue are nil while none runs.
	controller *resourceslice.Controller
	queue      *writeQueue
	// told is what the controller has been told, or nil if that is nothing yet.
	told *pool.Catalog
	// unsaved is set while the file of the devices is out of date.
	unsaved bool
}

// setController makes a controller the one that is told of the devices. Nil stands for none.
// The one before must have stopped.
func (h *handover) setController(controller *resourceslice.Controller, queue *writeQueue) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.controller = controller
	h.queue = queue
	h.told = nil
}

// update gives the controller the core's devices as they are now, and returns them. A write of older ones may
// still be under way. Without a controller there is nothing to do. If the devices are unsaved, it must be
// called again later.
func (h *handover) update() (entries []pool.Entry, unsaved bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.controller == nil {
		return nil, false
	}
	snap := h.core.Snapshot()
	if h.unsaved || h.isNews(snap.Pool.Catalog) {
		// A device must be on disk before a claim can have it. If it cannot be, all go out with a taint.
		h.save(snap.Published.All())
		if h.unsaved {
			snap = h.core.Snapshot()
		}
		if h.isNews(snap.Pool.Catalog) {
			h.controller.Update(driverResources(h.node, snap.Pool.Entries))
		}
	}
	if h.told == nil {
		h.queue.open()
	}
	h.told = snap.Pool.Catalog // even if its entries are the same, so that they are compared only once
	return h.told.Entries, h.unsaved
}

// flush is update, but returns only when nothing older than the core's present devices can be written any more.
func (h *handover) flush(ctx context.Context) error {
	h.update()
	h.mu.Lock()
	queue := h.queue
	h.mu.Unlock()
	if queue == nil { // the next controller starts from what the core has by then
		return nil
	}
	return queue.awaitRound(ctx)
}

// save reports the outcome to the core, and sets unsaved.
func (h *handover) save(devices []pool.Device) {
	err := h.store.SaveDevices(devices)
	h.unsaved = err != nil
	if err != nil {
		h.core.SetDriverFault(partDevices, explainWrite(h.store.Dir(), err))
		return
	}
	h.core.SetDriverFault(partDevices, nil)
	h.core.SetProblem(subjectDevices, nil)
}

// isNews reports whether a catalog differs from what the controller has been told.
func (h *handover) isNews(catalog *pool.Catalog) bool {
	if h.told == nil {
		return true
	}
	return h.told != catalog && !sameEntries(h.told.Entries, catalog.Entries)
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

func driverResources(node string, entries []pool.Entry) *resourceslice.DriverResources {
	if len(entries) == 0 {
		return &resourceslice.DriverResources{}
	}
	return &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{node: {Slices: Slices(entries)}}}
}
