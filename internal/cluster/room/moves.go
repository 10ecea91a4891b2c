package room

import (
	"fmt"
	"iter"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/types"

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
	if unjudged != "" || r.unreadySets.Has(t.Owner.UID) || !r.getsNewClaims(t.Pod) || !r.quotas.admit(d) {
		return nil
	}
	m := move{demand: d, size: sizeOf(d)}
	m.destinations = r.destinationsOf(d, m.size)
	m.mayReturn = len(t.holds) > 0 && h.hasSpareCard(d) && r.admits(h, d) && !r.startsChain(t.Pod)
	if !m.mayReturn && !slices.ContainsFunc(m.destinations, func(other *host) bool { return other != h }) {
		return nil
	}
	return new(m)
}

// getsNewClaims reports whether each of the pod's claims comes from a template that still exists.
func (r *request) getsNewClaims(pod *inventory.Pod) bool {
	return !slices.ContainsFunc(pod.Claims, func(ref inventory.ClaimRef) bool {
		return r.templates[types.NamespacedName{Namespace: pod.Namespace, Name: ref.Template}] == nil
	})
}

// hasSpareCard reports whether the cards have room for the demand, whatever the CPU and RAM.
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
