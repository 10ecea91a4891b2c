package core

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Vendor is the state of one vendor resource.
type Vendor struct {
	// Devices are by ID. The core fills in Away and Facts, and keeps the map.
	Devices map[string]rename.Device
	// Registered is set while its plugin has a stream open, and Answers if it also takes calls.
	Registered, Answers bool
	// PreStart is set if its plugin asks for PreStartContainer.
	PreStart bool
}

// inventory joins the vendors' lists with the facts.
type inventory struct {
	vendors map[string]*vendorRecord
	facts   map[string]rename.Facts
	// whyNoFacts explains a device that facts lacks.
	whyNoFacts string
	// vanished has the hardware that had facts and no longer has, whether or not a vendor lists it.
	vanished sets.Set[string]
}

type vendorRecord struct {
	Vendor
	// gone has the devices that it no longer lists, which are kept for the pods that hold them.
	gone map[string]rename.Device
}

func newInventory() inventory {
	return inventory{vendors: map[string]*vendorRecord{}, vanished: sets.New[string]()}
}

func (inv *inventory) setVendor(resource string, v Vendor) {
	r := inv.vendors[resource]
	if r == nil {
		r = &vendorRecord{gone: map[string]rename.Device{}}
		inv.vendors[resource] = r
	}
	for id, d := range r.Devices {
		if _, listed := v.Devices[id]; !listed {
			r.gone[id] = d
		}
	}
	for id, d := range r.gone {
		if _, listed := v.Devices[id]; listed {
			delete(r.gone, id)
		} else {
			// Some plugins report a fault only by leaving the device out.
			d.Gone = true
			d.Faulty = d.Faulty || v.Answers
			d.Replayable = false
			r.gone[id] = d
		}
	}
	r.Vendor = v
}

func (inv *inventory) setFacts(facts map[string]rename.Facts, whyNot string) {
	for id := range inv.facts {
		inv.vanished.Insert(id)
	}
	for id := range facts {
		inv.vanished.Delete(id)
	}
	inv.facts = facts
	inv.whyNoFacts = whyNot
}

func (inv *inventory) devices() (all []rename.Device) {
	partitioned := sets.New[string]()
	for _, f := range inv.facts {
		partitioned.Insert(f.Parent)
	}
	for _, r := range inv.vendors {
		for _, known := range []map[string]rename.Device{r.Devices, r.gone} {
			for id, d := range known {
				hardware := device.HardwareID(id)
				facts, described := inv.facts[hardware]
				d.Away = !r.Answers
				d.Facts = facts
				if !described && device.IsNVIDIA(id) {
					d.WhyNoFacts = inv.whyNoFacts
				}
				if inv.vanished.Has(hardware) {
					d.Gone = true
					d.Faulty = true
				} else if d.Away && partitioned.Has(hardware) { // it may have been put in MIG mode since its reply was kept
					d.Replayable = false
				}
				all = append(all, d)
			}
		}
	}
	return all
}

// forgetUnheld drops the gone devices that nobody holds, and the vendors with nothing left.
// It reports whether it dropped a device of the plan.
func (inv *inventory) forgetUnheld(occupancy func() []pool.Occupancy) (dropped bool) {
	anyGone := false
	for _, r := range inv.vendors {
		anyGone = anyGone || len(r.gone) > 0
	}
	if anyGone {
		for _, u := range occupancy() {
			gone := inv.vendors[u.Resource].gone
			if _, ok := gone[u.ID]; ok && len(u.Holds) == 0 {
				delete(gone, u.ID)
				dropped = true
			}
		}
	}
	maps.DeleteFunc(inv.vendors, func(_ string, r *vendorRecord) bool { return !r.Registered && len(r.Devices)+len(r.gone) == 0 })
	return dropped
}

// needsPreStart reports whether a vendor behind name asks for PreStartContainer.
func (inv *inventory) needsPreStart(plan *replicas.Plan, name string) bool {
	anyAsks := false
	for _, r := range inv.vendors {
		anyAsks = anyAsks || r.PreStart
	}
	if !anyAsks {
		return false
	}
	for _, u := range plan.Occupancy() {
		_, behind := u.Free[name]
		for _, h := range u.Holds {
			behind = behind || h.Name == name
		}
		if behind && inv.vendors[u.Resource].PreStart {
			return true
		}
	}
	return false
}
