package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/util/names"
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
}

type vendorRecord struct {
	Vendor
	// gone has the devices that it no longer lists, which are kept for the pods that hold them.
	gone map[string]rename.Device
	// vanished has the IDs that it still lists, though the hardware no longer has them.
	vanished map[string]bool
}

func newInventory() inventory { return inventory{vendors: map[string]*vendorRecord{}} }

func (inv *inventory) setVendor(resource string, v Vendor) {
	r := inv.vendors[resource]
	if r == nil {
		r = &vendorRecord{gone: map[string]rename.Device{}, vanished: map[string]bool{}}
		inv.vendors[resource] = r
	}
	for id, d := range r.Devices {
		if _, listed := v.Devices[id]; !listed {
			d.Faulty = d.Faulty || r.vanished[id]
			r.gone[id] = d
			delete(r.vanished, id)
		}
	}
	for id, d := range r.gone {
		if _, listed := v.Devices[id]; listed {
			delete(r.gone, id)
		} else {
			// Some plugins report a fault only by leaving the device out.
			d.Gone, d.Faulty, d.Replayable = true, d.Faulty || v.Answers, false
			r.gone[id] = d
		}
	}
	r.Vendor = v
}

func (inv *inventory) setFacts(facts map[string]rename.Facts) {
	for _, r := range inv.vendors {
		for id := range r.Devices {
			_, had := factsOf(inv.facts, id)
			if _, has := factsOf(facts, id); has {
				delete(r.vanished, id)
			} else if had {
				r.vanished[id] = true
			}
		}
	}
	inv.facts = facts
}

// problems names the vendors that list hardware which is not there.
func (inv *inventory) problems() (problems []string) {
	for resource, r := range inv.vendors {
		if r.Answers && len(r.vanished) > 0 {
			problems = append(problems, fmt.Sprintf("the vendor's plugin for %s lists %d devices that NVML or sysfs no longer shows, "+
				"such as %s, so they are not offered; restart its container, or share-proxy's if they do exist",
				resource, len(r.vanished), slices.Min(slices.Collect(maps.Keys(r.vanished)))))
		}
	}
	return problems
}

func factsOf(facts map[string]rename.Facts, id string) (f rename.Facts, known bool) {
	hardware, _ := names.Unreplicated(id)
	f, known = facts[hardware]
	return f, known
}

func (inv *inventory) devices() (all []rename.Device) {
	for _, r := range inv.vendors {
		for _, known := range []map[string]rename.Device{r.Devices, r.gone} {
			for id, d := range known {
				d.Away = !r.Answers
				d.Facts, _ = factsOf(inv.facts, id)
				if r.vanished[id] {
					d.Gone, d.Faulty = true, true
				}
				all = append(all, d)
			}
		}
	}
	return all
}

// forgetUnheld drops the gone devices that nobody holds, and the vendors with nothing left.
// It reports whether it dropped a device of the plan.
func (inv *inventory) forgetUnheld(plan *replicas.Plan) (dropped bool) {
	anyGone := false
	for _, r := range inv.vendors {
		anyGone = anyGone || len(r.gone) > 0
	}
	if anyGone {
		for _, u := range plan.Usage() {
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
	for _, u := range plan.Usage() {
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
