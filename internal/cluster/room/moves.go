package room

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"unique"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file finds a place for the replacements of moved pods.

// mostDestinations is how many nodes are kept for each kind of replacement.
const mostDestinations = 32

// move is where a pod's replacement fits, if no other comes first.
type move struct {
	*demand
	size size
	// destinations can include the pod's own node.
	destinations []*host
	// mayReturn is set if it can wait until its own node is open again, and take another card there.
	mayReturn bool
}

// size is the same for two pods that take the same room.
type size struct {
	basic inventory.Basic
	first inventory.Ask
	// others describes any further asks.
	others string
}

func sizeOf(d *demand) size {
	s := size{basic: d.Requests.Basic}
	if len(d.asks) > 0 {
		s.first = d.asks[0]
	}
	if len(d.asks) > 1 {
		s.others = fmt.Sprint(d.asks[1:])
	}
	return s
}

// destinations keeps a plan's time in proportion to the cluster's size, since most pods are like many others.
type destinations struct {
	bySize  map[size]*scan
	byShape map[shape][]*host
}

// scan has those of the first hosts that have room for one size.
type scan struct {
	found   []*host
	scanned int
}

type shape struct {
	size        size
	fingerprint unique.Handle[string]
}

func newDestinations() destinations {
	return destinations{bySize: map[size]*scan{}, byShape: map[shape][]*host{}}
}

// moveOf returns nil if the pod's replacement would have to wait. No search may be under way.
func (r *request) moveOf(h *host, t *tenant) *move {
	d, unjudged := r.demandOf(t.Pod)
	if unjudged != "" || !r.quotas.admit(d) {
		return nil
	}
	m := move{demand: d, size: sizeOf(d)}
	m.destinations = r.destinationsOf(d, m.size)
	// While its node is tainted, a replacement that outranks some pod could have the scheduler evict that one.
	harmless := !t.MayPreempt || t.Priority <= r.lowestPriority
	m.mayReturn = harmless && len(t.holds) > 0 && h.hasSpareCard(d) && r.admits(h, d)
	if !m.mayReturn && !slices.ContainsFunc(m.destinations, func(other *host) bool { return other != h }) {
		return nil
	}
	return new(m)
}

func (h *host) hasSpareCard(d *demand) bool {
	return !slices.ContainsFunc(d.asks, func(a inventory.Ask) bool {
		s := h.supplyFor(a)
		return s != nil && !s.hasRoom(a)
	})
}

func (r *request) destinationsOf(d *demand, s size) []*host {
	key := shape{size: s, fingerprint: d.Fingerprint}
	ordinary := len(d.volumes)+len(d.repelled) == 0
	if found, known := r.destinations.byShape[key]; known && ordinary {
		return found
	}
	var found []*host
	for h := range r.hostsWithRoom(d, s) {
		if r.admits(h, d) {
			found = append(found, h)
		}
		if len(found) == mostDestinations {
			break
		}
	}
	if ordinary {
		r.destinations.byShape[key] = found
	}
	return found
}

// hostsWithRoom scans only as far as its caller reads.
func (r *request) hostsWithRoom(d *demand, s size) iter.Seq[*host] {
	if r.destinations.bySize[s] == nil {
		r.destinations.bySize[s] = &scan{}
	}
	known := r.destinations.bySize[s]
	return func(yield func(*host) bool) {
		for _, h := range known.found {
			if !yield(h) {
				return
			}
		}
		for _, h := range r.hosts[known.scanned:] {
			known.scanned++
			if h.Reservation.Present || h.promisedToOtherThan(r.waiting.UID) || !h.fits(d) {
				continue
			}
			known.found = append(known.found, h)
			if !yield(h) {
				return
			}
		}
	}
}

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

// settle gives each evicted pod its ground, with the largest replacements placed first. The pods are off the host.
// The cost is unaffordable if one that may only be moved finds no place.
func (r *request) settle(h *host, evicted []*candidate, returning int) (e evictions) {
	var t trial
	defer t.undo()
	t.place(h, r.waiting)
	largestFirst := slices.SortedFunc(slices.Values(evicted), func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(b.least.memoryMiB, a.least.memoryMiB), cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU))
	})
	back := wayBack{host: h, owed: returning}
	for _, c := range largestFirst {
		victim := Victim{Pod: c.Pod, Ground: c.fallback, Cards: c.cardIDs(), MemoryMiB: c.bookedMiB()}
		if c.move != nil {
			victim.To = t.placeElsewhere(h, c.move)
		}
		if c.move != nil && victim.To == "" && back.take(&t, c.move) {
			victim.To = h.Name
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
	slices.SortStableFunc(e.victims, func(a, b Victim) int { return cmp.Compare(a.turn(), b.turn()) })
	return e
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
	host *host
	// owed counts those that are waiting already.
	owed int
	size *size
}

func (w *wayBack) take(t *trial, m *move) bool {
	if !m.mayReturn || (w.size != nil && *w.size != m.size) {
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
