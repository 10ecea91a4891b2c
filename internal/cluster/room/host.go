package room

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// host is a node with its pods. A search takes pods off it and puts them back.
type host struct {
	*inventory.Node
	tenants []*tenant
	free    inventory.Basic
	// used has the tenants' other resources.
	used     []inventory.Amount
	supplies []*supply
	// listed and published are the offers of the two front ends.
	listed    []listedOffer
	published []publishedOffer
	// lowestPriority is that of the tenants.
	lowestPriority int32
	// attached counts the tenants' volumes.
	attached int64
	// promisedTo has the waiting pods for which a plan or the scheduler counts on its room.
	promisedTo []types.UID
}

func (h *host) promise(pod types.UID) { h.promisedTo = append(h.promisedTo, pod) }

func (h *host) promisedToOtherThan(pod types.UID) bool {
	return slices.ContainsFunc(h.promisedTo, func(other types.UID) bool { return other != pod })
}

// tenant returns nil if the pod is not on the host.
func (h *host) tenant(uid types.UID) *tenant {
	if i := slices.IndexFunc(h.tenants, func(t *tenant) bool { return t.UID == uid }); i >= 0 {
		return h.tenants[i]
	}
	return nil
}

// tenant is a pod on a host.
type tenant struct {
	*inventory.Pod
	holds []hold
}

// book gives more slots to a tenant that is on its host.
func (t *tenant) book(holds ...hold) {
	for _, h := range holds {
		h.offer.used += h.slots
	}
	t.holds = append(t.holds, holds...)
}

// bookedMiB is its GPU memory, as far as that is known.
func (t *tenant) bookedMiB() (sum int64) {
	for _, h := range t.holds {
		sum += h.slots * h.offer.slotMiB
	}
	return sum
}

func (t *tenant) isOn(c *card) bool {
	return slices.ContainsFunc(t.holds, func(h hold) bool { return h.offer.card == c })
}

func (h *host) add(t *tenant) {
	h.free = h.free.Minus(t.Requests.Basic)
	h.count(t, 1)
}

func (h *host) remove(t *tenant) {
	h.free = h.free.Plus(t.Requests.Basic)
	h.count(t, -1)
}

// without takes the chosen tenants off the host, until its result is called.
func (h *host) without(chosen func(*tenant) bool) (putBack func()) {
	var removed []*tenant
	for _, t := range h.tenants {
		if chosen(t) {
			h.remove(t)
			removed = append(removed, t)
		}
	}
	return func() {
		for _, t := range removed {
			h.add(t)
		}
	}
}

func (h *host) count(t *tenant, sign int64) {
	for _, held := range t.holds {
		held.offer.used += sign * held.slots
	}
	for _, a := range t.Requests.Other {
		h.usedOf(a.Name).Count += sign * a.Count
	}
}

func (h *host) usedOf(name string) *inventory.Amount {
	for i := range h.used {
		if h.used[i].Name == name {
			return &h.used[i]
		}
	}
	h.used = append(h.used, inventory.Amount{Name: name})
	return &h.used[len(h.used)-1]
}

func (h *host) supplyNamed(name string, viaDRA bool) *supply {
	for _, s := range h.supplies {
		if s.viaDRA == viaDRA && s.name == name {
			return s
		}
	}
	return nil
}

// supplyFor returns nil if the node's proxy does not offer what is asked for.
func (h *host) supplyFor(a inventory.Ask) *supply {
	for _, s := range h.supplies {
		if (a.ByClass && s.class == a.Name) || (!a.ByClass && s.name == a.Name) {
			return s
		}
	}
	return nil
}

// serves reports whether the node's proxy offers any of what is asked for.
func (h *host) serves(d *demand) bool {
	return slices.ContainsFunc(d.asks, func(a inventory.Ask) bool { return h.supplyFor(a) != nil })
}

// inDoubt reports whether a card that could serve the demand is closed by a doubt.
func (h *host) inDoubt(d *demand) bool {
	return slices.ContainsFunc(d.asks, func(a inventory.Ask) bool {
		s := h.supplyFor(a)
		return s != nil && slices.ContainsFunc(s.offers, func(o *offer) bool { return o.card.doubted })
	})
}

// fits reports whether the host has the resources and the cards now.
func (h *host) fits(d *demand) bool {
	if !h.fitsBesideCards(d) {
		return false
	}
	if len(d.asks) == 1 {
		s := h.supplyFor(d.asks[0])
		return s == nil || s.hasRoom(d.asks[0])
	}
	t, placed := h.place(d)
	h.remove(t)
	return placed
}

// fitsBesideCards checks all that the node's proxy does not offer.
func (h *host) fitsBesideCards(d *demand) bool {
	if !d.Requests.FitsIn(h.free) {
		return false
	}
	for _, a := range d.asks {
		if h.supplyFor(a) == nil && (a.ByClass || h.Allocatable.Count(a.Name)-h.usedOf(a.Name).Count < a.Count) {
			return false
		}
	}
	return true
}

// place adds the pod as a tenant, which the caller must remove again. It reports whether the cards had room for it.
func (h *host) place(d *demand) (t *tenant, placed bool) {
	t = &tenant{Pod: d.Pod}
	h.add(t)
	var earlier []*supply
	for _, a := range d.asks {
		s := h.supplyFor(a)
		if s == nil {
			continue
		}
		// The kubelet serves each name by itself, so one could take the card that the other needs.
		clashes := !s.viaDRA && slices.ContainsFunc(earlier, s.sharesCardWith)
		if clashes || !s.hasRoom(a) {
			return t, false
		}
		t.holds = append(t.holds, s.take(a)...)
		earlier = append(earlier, s)
	}
	return t, true
}
