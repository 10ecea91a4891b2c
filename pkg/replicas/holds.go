package replicas

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
)

// place is a slot of a device.
type place struct {
	// device is a position in the plan's devices. Variables with one are called dev.
	device int
	index  int
}

// use is a hold as it bears on one device.
type use struct {
	*Hold
	index             int
	unitMiB, sliceMiB int64
	// listed is set on the one device through which the hold's name lists it.
	listed bool
	// sibling is set where the hold is on another share of the device's card.
	sibling bool
	// shownElsewhere is set if that share is one of the plan's devices, and so shows the hold itself.
	shownElsewhere bool
}

func (u use) kind() device.Kind {
	onOwnShare := u.sibling && u.isVendorShare()
	return device.KindOf(u.index != bare || onOwnShare, u.unitMiB, u.sliceMiB)
}

func onDevice(places []place, dev int) bool {
	return slices.ContainsFunc(places, func(at place) bool { return at.device == dev })
}

// heldUnder is what pods hold under one name.
type heldUnder struct {
	devices []int    // with repeats
	lost    []string // IDs that no device answers to
	// packed has the number of each packed ID, and whether it is healthy.
	packed map[int]bool
}

// enter puts the holds into p.uses, and sorts them by name.
func (p *Plan) enter(holds []Hold) map[string]heldUnder {
	held := map[string]heldUnder{}
	holds = slices.Clone(holds)
	for i := range holds {
		h := &holds[i]
		places, ours := p.resolve(*h)
		for j, at := range places {
			u := p.newUse(h, at.index)
			u.listed = ours && j == 0
			p.uses[at.device] = append(p.uses[at.device], u)
		}
		if len(p.cards) > 0 {
			p.enterOnSiblings(h, places)
		}
		under := held[h.Name]
		if number, isPacked := packedNumber(h.ID); isPacked {
			p.enterPacked(h, number, places, &under)
		} else if len(places) == 0 {
			under.lost = append(under.lost, h.ID)
		}
		if len(places) > 0 && ours {
			under.devices = append(under.devices, places[0].device)
		}
		held[h.Name] = under
	}
	return held
}

func (p *Plan) newUse(h *Hold, index int) use {
	if number, isPacked := packedNumber(h.ID); isPacked {
		index = packedIndex(number)
	}
	u := use{Hold: h, index: index, unitMiB: h.UnitMiB, sliceMiB: h.SliceMiB}
	if o := p.offered[h.Name]; o != nil && !h.Granted && index != bare {
		u.unitMiB = o.feeds[0].offer.MemoryUnitMiB
		u.sliceMiB = o.feeds[0].offer.ReplicaMemoryMiB
	}
	return u
}

// enterOnSiblings enters a hold on the other shares of its card.
func (p *Plan) enterOnSiblings(h *Hold, places []place) {
	index := bare
	if _, slot, ok := splitID(h.ID); ok {
		index = slot
	}
	u := p.newUse(h, index)
	u.sibling = true
	u.shownElsewhere = len(places) > 0
	for _, dev := range p.siblings(u, places) {
		p.uses[dev] = append(p.uses[dev], u)
	}
}

// resolve returns every device that a hold may be on, the likeliest first, and whether its name is
// the proxy's to register.
func (l *layout) resolve(h Hold) (places []place, ours bool) {
	h.ID = h.placedID()
	o := l.offered[h.Name]
	if i, index, ok := o.find(h.ID); ok {
		fed := place{device: o.feeds[i].device, index: index}
		places = append(places, fed)
		if id := l.devices[fed.device].ID; len(l.byID[id]) > 1 && device.IsGlobalID(id) {
			places = append(places, slices.DeleteFunc(l.candidates(h.ID), func(at place) bool { return at == fed })...)
		}
		return places, true
	}
	places = l.candidates(h.ID)
	if i := slices.IndexFunc(places, func(at place) bool { return l.isVendorName(h.Name, at.device) }); i >= 0 {
		return places[i : i+1], true
	}
	return slices.DeleteFunc(places, func(at place) bool { return !l.concerns(h, at.device) }), o != nil || h.Granted
}

func (l *layout) isVendorName(name string, dev int) bool {
	// NVIDIA's renameByDefault is the only renaming that a vendor does before the proxy comes.
	resource := l.devices[dev].Resource
	return name == resource || strings.TrimSuffix(name, ".shared") == resource
}

// concerns reports whether a hold whose ID fits a device is about that device. Under another
// plugin's name, an ID such as "0" says nothing about our device "0", but a UUID or PCI address does.
func (l *layout) concerns(h Hold, dev int) bool {
	return h.Granted || l.offered[h.Name] != nil || l.isVendorName(h.Name, dev) || device.IsGlobalID(l.devices[dev].ID)
}

// candidates reads an ID both ways, as a vendor's and as a slot's. Devices that are gone count only
// when no other answers to it.
func (l *layout) candidates(id string) (places []place) {
	for _, dev := range l.byID[id] {
		places = append(places, place{device: dev, index: bare})
	}
	if base, index, ok := splitID(id); ok {
		for _, dev := range l.byID[base] {
			places = append(places, place{device: dev, index: index})
		}
	}
	gone := func(at place) bool { return l.devices[at.device].Gone }
	if slices.ContainsFunc(places, func(at place) bool { return !gone(at) }) {
		return slices.DeleteFunc(places, gone)
	}
	return places
}

// room is what a device has left under one offer.
type room struct {
	free int
	// closed says why none of the free slots can be granted now, if so.
	closed Reason
	// blocker is the name of the hold that closes them.
	blocker string
}

func (r room) grantable() int {
	if r.closed != "" {
		return 0
	}
	return r.free
}

// roomOf is the one judge of sharing, for lists, preferences and grants alike.
// The slots in ignore, under the offer's own name, count as free.
func (p *Plan) roomOf(f feed, ignore sets.Set[int]) (r room) {
	o := f.offer
	d := &p.devices[f.device]
	offered := device.KindOf(!o.Exclusive(), o.MemoryUnitMiB, o.ReplicaMemoryMiB)
	var taken int
	var slicedMiB int64
	for _, u := range p.uses[f.device] {
		own := u.Name == o.Name && (u.listed || (u.sibling && u.kind() == device.Memory))
		if own && u.listed && ignore.Has(u.index) {
			continue
		}
		bothReplicas := offered == u.kind() && (offered == device.Replicas || offered == device.Slices)
		slicedMiB += u.sliceMiB
		if own || bothReplicas {
			taken++
		}
		sameMemory := own && offered == device.Memory && u.unitMiB == o.MemoryUnitMiB
		if compatible := sameMemory || bothReplicas; !compatible {
			r.closed = InUse
			r.blocker = u.Name
		}
	}
	r.free = max(0, o.Replicas-taken)
	if offered == device.Slices && r.closed == "" { // those that are held may have another size
		r.free = int(max(0, d.SizeMiB-slicedMiB) / o.ReplicaMemoryMiB)
	}
	switch {
	case d.Faulty:
		r.closed = Unhealthy
	case d.Cordoned:
		r.closed = Cordoned
	case p.holdsUnknown || p.doubted.Has(f.device):
		r.closed = HoldsUnknown
	case d.Refused:
		r.closed = VendorError
	case d.Away && (o.Exclusive() || !d.Replayable):
		r.closed = VendorAway
	}
	return r
}
