// Package replicas decides what each name lists, where a request should go and whether it may be
// granted. It is pure: a Plan is a value that never changes.
package replicas

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Hold is an ID that a pod has.
type Hold struct {
	Name, ID string
	// Pod is namespace/name, where that is known.
	Pod string
	// Granted is set when a proxy is known to have granted the ID under a rule. UnitMiB is then
	// the memory that it books as a unit of a memory offer, and SliceMiB as a replica. Either may be 0.
	Granted  bool
	UnitMiB  int64
	SliceMiB int64
	// WholeCard is set when the ID looks like a vendor's share of a card, but was granted as all of it.
	WholeCard bool
	// Card is the vendor's ID of the device that a packed ID was granted on, and empty for any other ID.
	// A packed ID without one closes all the cards of its name.
	Card string
	// Recent marks a name's latest grant, whose pod may have another container to come.
	Recent bool
}

// Slot is one entry of a name's list.
type Slot struct {
	ID      string
	Healthy bool
	NUMA    []int64
}

// Plan is what a node offers, given what its pods hold.
type Plan struct {
	*layout
	uses  map[int][]use // by device
	lists map[string]*list
	// holdsUnknown closes every free slot.
	holdsUnknown bool
	// doubted has the devices that a hold with an unknown card may be on. Their free slots are closed.
	doubted sets.Set[int]
}

// New plans a node on which nothing is held. Offers that are made through DRA get no list.
// The work grows with the devices, not with their slots.
func New(assignments []rename.Assignment) *Plan {
	return (&Plan{layout: newLayout(assignments)}).WithHolds(nil)
}

// WithHolds plans the same devices with these holds in place of p's.
// Holds on other plugins' devices are ignored.
func (p *Plan) WithHolds(holds []Hold) *Plan { return p.withHolds(holds, false) }

// WithIncompleteHolds is WithHolds for a node whose pods may hold more than is known.
// The known holds stay listed, and no free slot can be granted.
func (p *Plan) WithIncompleteHolds(holds []Hold) *Plan { return p.withHolds(holds, true) }

func (p *Plan) withHolds(holds []Hold, incomplete bool) *Plan {
	next := &Plan{
		layout:       p.layout,
		uses:         map[int][]use{},
		lists:        make(map[string]*list, len(p.offered)),
		holdsUnknown: incomplete,
		doubted:      sets.New[int](),
	}
	held := next.enter(holds)
	for name := range p.offered {
		next.lists[name] = next.newList(name, held[name])
	}
	for name, h := range held {
		if next.lists[name] == nil && len(h.devices) > 0 {
			next.lists[name] = next.newList(name, h)
		}
	}
	return next
}

// Names returns the names to register, sorted.
func (p *Plan) Names() []string { return slices.Sorted(maps.Keys(p.lists)) }

// Lists reports whether name is one of Names.
func (p *Plan) Lists(name string) bool { return p.lists[name] != nil }

// Slots yields name's list in a fixed order.
func (p *Plan) Slots(name string) iter.Seq[Slot] {
	return func(yield func(Slot) bool) {
		for _, r := range p.runs(name) {
			for i := r.from; i < r.to; i++ {
				if !yield(Slot{ID: slotID(r.id, i), Healthy: r.healthy, NUMA: r.numa}) {
					return
				}
			}
		}
	}
}

// Count returns the length of name's list, and how many of its slots are healthy.
func (p *Plan) Count(name string) (listed, healthy int) {
	for _, r := range p.runs(name) {
		listed += r.to - r.from
		if r.healthy {
			healthy += r.to - r.from
		}
	}
	return listed, healthy
}

// SameList reports whether p and q list the same under name, without spelling out the slots.
func (p *Plan) SameList(q *Plan, name string) bool {
	return slices.EqualFunc(p.runs(name), q.runs(name), func(a, b run) bool {
		return a.id == b.id && a.from == b.from && a.to == b.to && a.healthy == b.healthy && slices.Equal(a.numa, b.numa)
	})
}

func (p *Plan) runs(name string) []run {
	if l := p.lists[name]; l != nil {
		return l.runs
	}
	return nil
}

// Device returns the device that a hold is on, if it is one of the plan's.
func (p *Plan) Device(h Hold) (rename.Device, bool) {
	if places, _ := p.resolve(h); len(places) > 0 {
		return p.devices[places[0].device].Device, true
	}
	if c := p.cardOf(h.placedID()); c != nil && p.concerns(h, c.shares[0]) {
		return p.devices[c.shares[0]].Device, true
	}
	return rename.Device{}, false
}

// Occupancy is one device as the plan sees it: who holds it, and what is free. Its Offers are only
// those that are listed, and its Problems explain the rest.
type Occupancy = Usage

// Usage is the earlier name of [Occupancy]. It has nothing to do with measured use.
type Usage struct {
	rename.Assignment
	Holds []Hold
	// Free gives, for each offered name, how many more slots the device can grant now.
	Free map[string]int
}

// Usage is the earlier name of [Plan.Occupancy].
func (p *Plan) Usage() []Usage { return p.Occupancy() }

// Occupancy describes every device, in the order of the assignments.
func (p *Plan) Occupancy() []Occupancy {
	all := make([]Occupancy, len(p.devices))
	for i, d := range p.devices {
		u := Occupancy{Assignment: d, Free: make(map[string]int, len(d.Offers))}
		for j, use := range p.uses[i] {
			if use.shownElsewhere {
				continue
			}
			if u.Holds == nil {
				u.Holds = make([]Hold, 0, len(p.uses[i])-j)
			}
			h := *use.Hold
			h.UnitMiB = use.unitMiB
			h.SliceMiB = use.sliceMiB
			u.Holds = append(u.Holds, h)
		}
		slices.SortFunc(u.Holds, func(a, b Hold) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
		for j, o := range d.Offers {
			u.Free[o.Name] = 0
			if !o.DRA {
				u.Free[o.Name] = p.roomOf(feed{device: i, offer: &d.Offers[j]}, nil).grantable()
			}
		}
		all[i] = u
	}
	return all
}
