package room

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file models the room on cards, in the same way for both front ends.

// card is a GPU, a partition or any other device.
type card struct {
	id     string
	offers []*offer
	// doubted is set if it is not known exactly which pods have it. It then has no room.
	doubted bool
}

// offer is a card's slots under one name.
type offer struct {
	card        *card
	slots, used int64
	// closed is set if it takes no new pod, as on a cordoned card.
	closed bool
	// share is the part of the card that it takes: for each used slot if perSlot is set, and otherwise once while any is.
	share   int64
	perSlot bool
	// slotMiB is what a slot books, or 0 if that is not known.
	slotMiB int64
}

func (o *offer) taken() int64 {
	if o.perSlot {
		return o.used * o.share
	}
	return min(o.used, 1) * o.share
}

// free returns how many slots a new pod can get.
func (o *offer) free() int64 {
	if o.closed || o.card.doubted || o.used >= o.slots {
		return 0
	}
	left := int64(inventory.WholeCard)
	for _, other := range o.card.offers {
		left -= other.taken()
	}
	switch {
	case left < 0:
		return 0
	case o.perSlot:
		return min(o.slots-o.used, left/o.share)
	case o.used == 0 && left < o.share:
		return 0
	}
	return o.slots - o.used
}

// supply is all that a node has under one name, through one front end.
type supply struct {
	name string
	// class is the DeviceClass by which a claim can ask for it, if one exists.
	class  string
	viaDRA bool
	// byLimit is set if a pod can ask for it by name.
	byLimit bool
	// unitMiB is set if all the slots of a request must be on one card.
	unitMiB int64
	// distinct is set if each slot of a request must be on another card.
	distinct bool
	// packed is set if a pod gets the fullest card that fits, and not the emptiest.
	packed bool
	// most is the offer's maxPerContainer, or 0.
	most   int64
	offers []*offer
}

// pieces is how an ask is served: count times units slots, with each piece on one card.
type pieces struct {
	count, units int64
	// distinct is set if no two may share a card.
	distinct bool
}

// piecesOf reports false if the supply could never serve the ask, or if only the node could tell.
func (s *supply) piecesOf(a inventory.Ask) (pieces, bool) {
	p := pieces{count: a.Count, units: 1, distinct: s.distinct}
	perContainer := a.Largest
	switch {
	case !a.ByClass && !s.byLimit, s.viaDRA && a.Count > resourcev1.AllocationResultsMaxSize:
		return pieces{}, false
	case s.unitMiB > 0 && a.ByClass:
		p = pieces{count: a.Count, units: a.Units(s.unitMiB), distinct: true}
		perContainer = p.count * p.units
	case s.unitMiB > 0:
		p = pieces{count: 1, units: a.Count}
	case a.MemoryMiB > 0, s.distinct && a.Largest < a.Count:
		return pieces{}, false
	}
	return p, s.most == 0 || perContainer <= s.most
}

// hasRoom reports whether the supply can serve the ask now.
func (s *supply) hasRoom(a inventory.Ask) bool {
	p, servable := s.piecesOf(a)
	if !servable {
		return false
	}
	for _, o := range s.offers {
		free := o.free()
		switch {
		case free < p.units:
		case p.distinct:
			p.count--
		default:
			p.count -= free / p.units
		}
		if p.count <= 0 {
			return true
		}
	}
	return false
}

// hold is one pod's slots of an offer.
type hold struct {
	offer *offer
	slots int64
}

// take books the ask as the policy would. It needs [supply.hasRoom].
func (s *supply) take(a inventory.Ask) (holds []hold) {
	p, _ := s.piecesOf(a)
	for range p.count {
		var best *offer
		for _, o := range s.offers {
			repeats := p.distinct && slices.ContainsFunc(holds, func(h hold) bool { return h.offer == o })
			if o.free() >= p.units && !repeats && (best == nil || s.prefers(o, best)) {
				best = o
			}
		}
		if best == nil {
			break
		}
		best.used += p.units
		holds = append(holds, hold{offer: best, slots: p.units})
	}
	return holds
}

func (s *supply) prefers(a, b *offer) bool {
	if s.packed {
		return a.free() < b.free()
	}
	return a.free() > b.free()
}

func (s *supply) sharesCardWith(other *supply) bool {
	return slices.ContainsFunc(s.offers, func(o *offer) bool {
		return slices.ContainsFunc(other.offers, func(theirs *offer) bool { return theirs.card == o.card })
	})
}

// doubt closes every card that has the name.
func (s *supply) doubt() {
	for _, o := range s.offers {
		o.card.doubted = true
	}
}
