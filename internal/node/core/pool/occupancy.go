package pool

import (
	"cmp"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Occupancy is one of the vendors' devices, with the holds and free slots of both front ends. It says what pods
// have been granted. What they really use is measured by package usage.
//
// Its size grows with the pods and claims, and not with their slots, of which a fine memory unit makes very many.
type Occupancy struct {
	rename.Assignment
	Holds []Holding
	// Free gives, for each offered name, how many more slots the device can grant now.
	Free map[string]int
}

// Holding is the slots that one pod holds on one device under one name, whether it uses them or not.
type Holding struct {
	Name string
	// Pod is the name to show. It and UID are empty where they are not known.
	Pod, UID string
	Slots    int
	// UnitMiB is the memory that each slot books as a unit or a slice, or 0.
	UnitMiB int64
	// Whole is set if the pod has the vendor's device to itself.
	Whole bool
	// DRA is set if a claim has the slots.
	DRA bool
}

// Occupancy returns the holds on every device of the vendors, in the order of the plan.
func (p Pool) Occupancy() []Occupancy {
	occupied := slices.Clone(p.pluginOccupancy())
	if len(p.Entries) == 0 {
		return occupied
	}
	byDevice := make(map[device.Ref]*Occupancy, len(occupied))
	for i := range occupied {
		d := &occupied[i]
		d.Holds = slices.Clone(d.Holds)
		d.Free = maps.Clone(d.Free)
		byDevice[device.Ref{Resource: d.Resource, ID: d.ID}] = d
	}
	for _, uid := range slices.Sorted(maps.Keys(p.Claims)) {
		claim := p.Claims[uid]
		for _, use := range claim.Uses {
			if e := p.Lookup(use.Device); e != nil && e.Source != nil && !use.Admin {
				d := byDevice[e.Ref()]
				d.Holds = append(d.Holds, e.holding(claim, use))
			}
		}
	}
	taken := p.loadWithout("")
	for _, e := range p.Entries {
		if e.Taint == "" {
			free := byDevice[e.Ref()].Free
			free[e.Offer.Name] += e.free(taken, free[e.Offer.Name])
		}
	}
	return occupied
}

// holding is what one use of a claim holds of the device.
func (e *Entry) holding(claim Claim, use Use) Holding {
	return Holding{
		Name:    e.Offer.Name,
		Pod:     cmp.Or(claim.Pod, claim.Name),
		UID:     claim.PodUID,
		Slots:   use.Slots(&e.Device),
		UnitMiB: cmp.Or(e.Offer.MemoryUnitMiB, e.Offer.ReplicaMemoryMiB),
		Whole:   e.Offer.Exclusive(),
		DRA:     true,
	}
}

// free counts the slots that a device can still grant. Counted is the free slots that the offer's earlier
// devices on the same card have given, which need their part of the counter too.
func (d *Device) free(taken load, counted int) int {
	held := taken.slots[d.Name]
	fits := taken.shares[d.Card()]+int64(counted+1)*d.Share <= Whole
	if held == 0 && !fits {
		return 0
	}
	return d.capacity() - held
}

// occupancy adds up the plan's holds by pod. The kubelet names each unit, so this has to visit each.
// A catalog does that once, when it is first asked.
func (p Plugin) occupancy() []Occupancy {
	devices := p.Plan.Occupancy()
	occupied := make([]Occupancy, len(devices))
	for i, d := range devices {
		occupied[i] = Occupancy{Assignment: d.Assignment, Holds: p.holdings(d), Free: d.Free}
	}
	return occupied
}

// holdings merges a device's holds, of one slot each, into one holding for each pod and name.
func (p Plugin) holdings(d replicas.Occupancy) (all []Holding) {
	places := map[Holding]int{} // keyed without the count
	for _, h := range d.Holds {
		key := Holding{Name: h.Name, Pod: h.Pod, UnitMiB: cmp.Or(h.UnitMiB, h.SliceMiB), Whole: h.ID == d.ID}
		if p.PodUID != nil {
			key.UID = p.PodUID(h)
		}
		if _, seen := places[key]; !seen {
			places[key] = len(all)
			all = append(all, key)
		}
		all[places[key]].Slots++
	}
	return all
}
