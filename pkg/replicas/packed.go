package replicas

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
)

// This file is about memory offers with policy: packed. The kubelet chooses only among healthy IDs, and
// no more may be healthy than the emptiest card has free. So that a request can go to another card,
// these IDs name none. The grant chooses the card, and its reply records that choice.

// packedNumber returns the number in a packed ID.
func packedNumber(id string) (number int, isPacked bool) {
	if !device.IsPacked(id) {
		return 0, false
	}
	_, number, ok := splitID(id)
	return number, ok
}

// packedIndex is the index of a packed ID on its card. It is below bare, and so differs from those of the card's own slots.
func packedIndex(number int) int { return bare - 1 - number }

// placedID returns an ID that names the hold's device. For a packed ID, that is one of its card's own slots.
func (h *Hold) placedID() string {
	if h.Card == "" {
		return h.ID
	}
	return slotID(h.Card, 0)
}

// enterPacked notes a held packed ID, which is on the first of places. It is healthy unless one of its cards is faulty or missing.
func (p *Plan) enterPacked(h *Hold, number int, places []place, under *heldUnder) {
	if under.packed == nil {
		under.packed = map[int]bool{}
	}
	healthy := len(places) > 0 && !p.devices[places[0].device].Faulty
	if h.Card == "" {
		healthy = true
		p.doubtCardsOf(h.Name)
	}
	healthyBefore, met := under.packed[number]
	under.packed[number] = healthy && (healthyBefore || !met)
}

// doubtCardsOf closes the cards that a hold of the name can be on. For a name that is no longer offered, that is any card.
func (p *Plan) doubtCardsOf(name string) {
	o := p.offered[name]
	if o == nil {
		p.holdsUnknown = true
		return
	}
	for _, f := range o.feeds {
		p.doubted.Insert(f.device)
	}
}

// appendPacked lists a name's packed IDs. Held says for each held number whether it is healthy.
func (l *list) appendPacked(held map[int]bool, free freeSlots) {
	l.packedRuns.from = len(l.runs)
	l.appendRuns(run{id: device.PackedStem}, slices.Sorted(maps.Keys(held)), func(number int) bool { return held[number] }, free)
	l.packedRuns.to = len(l.runs)
}

// listsPacked reports whether the name lists that packed ID, for a memory offer that still stands.
func (l *list) listsPacked(o *offering, number int) bool {
	return o != nil && o.feeds[0].offer.MemoryUnitMiB > 0 && l.has(l.packedRuns, number)
}

// pack adds packed slots to a request's parts. Just after a change of policy, a request can also have IDs
// that name a card. The packed ones then join those.
func (p *Plan) pack(o *offering, parts []part, packed sets.Set[int], podUnits int) []part {
	if len(parts) == 0 {
		return []part{{feed: p.fullestThatFits(o, packed, podUnits), slots: packed}}
	}
	parts[0].slots = parts[0].slots.Union(packed)
	return parts
}

// isPacked reports whether the part has a packed slot.
func (p part) isPacked() bool {
	for index := range p.slots {
		if index < bare {
			return true
		}
	}
	return false
}

// fit is how well a card suits a request of packed slots.
type fit struct {
	feed
	// free counts the request's own slots as free, and room is 0 if the card is closed to the request.
	free, room int
	// reused is how many of those slots are on the card already.
	reused int
}

// fullestThatFits chooses the card for a request of packed slots. If none has room, it returns one whose refusal says why.
//
// Slots that an init container passes on stay on their card. If that has too little room for the later container, the
// container gets another card, and the slots then count on both. So a pod that fits the emptiest card is never refused.
func (p *Plan) fullestThatFits(o *offering, slots sets.Set[int], podUnits int) feed {
	need := len(slots)
	fits := make([]fit, len(o.feeds))
	for i, f := range o.feeds {
		r := p.roomOf(f, slots)
		fits[i] = fit{feed: f, free: r.free, room: r.grantable(), reused: r.free - p.roomOf(f, nil).free}
		if most := f.offer.MaxPerContainer; most > 0 && most < need {
			fits[i].room = 0
		}
	}
	isInUse := func(c fit) bool { return c.free < c.offer.Replicas }
	best := slices.MinFunc(fits, func(a, b fit) int {
		return cmp.Or(
			trueFirst(a.room >= need, b.room >= need),
			trueFirst(a.free >= need, b.free >= need),
			cmp.Compare(b.reused, a.reused),
			cmp.Compare(min(b.room, podUnits), min(a.room, podUnits)),
			trueFirst(isInUse(a), isInUse(b)), // an empty card can still be had whole
			cmp.Compare(a.free, b.free))
	})
	return best.feed
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// prefersPacked reports whether a preference should be of packed IDs. After a change to the other policy,
// those of a pod that has just ended are the kubelet's only way to that pod's memory.
func (p *Plan) prefersPacked(name string, available []string, size int) bool {
	o := p.offered[name]
	if o == nil || o.feeds[0].offer.MemoryUnitMiB == 0 {
		return false
	}
	if o.packed {
		return true
	}
	packed := 0
	for _, id := range available {
		if device.IsPacked(id) {
			packed++
		}
	}
	return packed >= size && len(available)-packed < size
}

// preferPacked adds IDs to a preference that has the must-include ones. The card does not depend on them,
// so it takes the lowest, and the held ones last.
func (p *Plan) preferPacked(name string, available []string, must sets.Set[string], size int, pref *Preference) {
	open := slices.DeleteFunc(slices.Clone(available), must.Has)
	pref.Freed = p.heldAmong(name, slices.Clone(open))
	freed := sets.New(pref.Freed...)
	slices.SortFunc(open, func(a, b string) int {
		return cmp.Or(
			trueFirst(device.IsPacked(a), device.IsPacked(b)),
			trueFirst(!freed.Has(a), !freed.Has(b)),
			strings.Compare(device.WithoutSlot(a), device.WithoutSlot(b)),
			cmp.Compare(len(a), len(b)),
			strings.Compare(a, b))
	})
	open = slices.Compact(open)
	need := max(0, size-len(pref.IDs))
	pref.IDs = append(pref.IDs, open[:min(need, len(open))]...)
}
