package room

import (
	"cmp"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file judges a set of victims that frees enough room: whether the waiting pod would get it, and where the victims go.

// trial has the pods that have been placed to see whether all fit at once.
type trial []placement

type placement struct {
	host   *host
	tenant *tenant
}

// place reports false, and changes nothing, if the pod does not fit.
func (t *trial) place(h *host, d *demand) bool {
	if !h.fits(d) {
		return false
	}
	placed, _ := h.place(d)
	*t = append(*t, placement{host: h, tenant: placed})
	return true
}

func (t *trial) undo() {
	for _, p := range *t {
		p.host.remove(p.tenant)
	}
}

// settle takes pods that are off the host. The cost is unaffordable if evicting them would be in vain, or if one
// that may only be moved finds no place.
func (r *request) settle(h *host, evicted []*candidate, returning int) evictions {
	var t trial
	defer t.undo()
	for _, rival := range r.rivals {
		if r.admits(h, rival) {
			t.place(h, rival)
		}
	}
	if !t.place(h, r.waiting) || (len(evicted) > 1 && r.bindsEarly(h)) {
		return evictions{cost: unaffordable}
	}
	e := giveGrounds(evicted, wayBack{host: h, owed: returning})
	returns := func(v Victim) bool { return v.To == h.Name }
	competes := func(v Victim) bool { return v.To == "" && v.Pod.Owner.UID != "" }
	// Any victim's replacement could take the room that a returning one counts on.
	if slices.ContainsFunc(e.victims, returns) && slices.ContainsFunc(e.victims, competes) {
		return giveGrounds(evicted, wayBack{host: h, closed: true})
	}
	return e
}

// bindsEarly reports whether the scheduler could bind the waiting pod when only some victims have gone, since it
// tolerates the taint already and the Node adds up the memory of two cards. The node would then refuse it.
func (r *request) bindsEarly(h *host) bool {
	return r.waiting.Tolerates(r.taint) && slices.ContainsFunc(r.waiting.asks, func(a inventory.Ask) bool {
		s := h.supplyFor(a)
		return s != nil && !s.viaDRA && s.unitMiB > 0 && len(s.offers) > 1
	})
}

// giveGrounds moves each pod whose replacement finds a place, the largest first.
func giveGrounds(evicted []*candidate, back wayBack) (e evictions) {
	var t trial
	defer t.undo()
	largestFirst := slices.SortedFunc(slices.Values(evicted), func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.least.memoryMiB, a.least.memoryMiB), cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU))
	})
	for _, c := range largestFirst {
		victim := Victim{Pod: c.Pod, Ground: c.fallback, Cards: c.cardIDs(), MemoryMiB: c.bookedMiB()}
		movable := c.move != nil && !waitsForSibling(c.Pod, evicted)
		if movable {
			victim.To = t.placeElsewhere(back.host, c.move)
		}
		if movable && victim.To == "" && back.take(&t, c.move) {
			victim.To = back.host.Name
		}
		switch {
		case victim.To != "":
			victim.Ground = reservation.Move
		case victim.Ground == "":
			return evictions{cost: unaffordable}
		case victim.Ground == reservation.Idle:
			victim.IdleSince, _ = c.GPU.IdleSince()
		}
		e.victims = append(e.victims, victim)
		e.cost = e.cost.plus(costOf(c.tenant, victim.Ground))
	}
	slices.SortStableFunc(e.victims, func(a, b Victim) int { return cmp.Compare(a.evictionOrder(), b.evictionOrder()) })
	return e
}

// waitsForSibling reports whether the pod's StatefulSet loses another pod too. It may then make the one replacement
// only once the other is Ready, which can take any time.
func waitsForSibling(pod *inventory.Pod, evicted []*candidate) bool {
	return pod.Owner.Kind == statefulSet && count(evicted, func(c *candidate) bool { return c.Owner.UID == pod.Owner.UID }) > 1
}

// placeElsewhere returns the name of the node that has taken the replacement, or "".
func (t *trial) placeElsewhere(from *host, m *move) string {
	for _, h := range m.destinations {
		if h != from && t.place(h, m.demand) {
			return h.Name
		}
	}
	return ""
}

// wayBack takes the replacements that return to the reserved node. They all come at once when it opens.
// Only for pods of one size does their order not matter, so it takes no others.
type wayBack struct {
	host   *host
	closed bool
	// owed counts those that are waiting already.
	owed int
	size *size
}

func (w *wayBack) take(t *trial, m *move) bool {
	if w.closed || !m.mayReturn || (w.size != nil && *w.size != m.size) {
		return false
	}
	w.size = &m.size
	for ; w.owed > 0; w.owed-- {
		if !t.place(w.host, m.demand) {
			return false
		}
	}
	return t.place(w.host, m.demand)
}

func (t *tenant) cardIDs() (ids []string) {
	for _, h := range t.holds {
		ids = append(ids, h.offer.card.id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
