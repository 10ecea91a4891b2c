package room

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file reads the cards that are offered through DRA, from what the scheduler goes by: slices and claims.

// publishedOffer is an offer with the devices that it stands for. They can be in several slices.
type publishedOffer struct {
	*offer
	terms   *inventory.Terms
	devices [][]string
}

func (o publishedOffer) has(device string) bool {
	return slices.ContainsFunc(o.devices, func(names []string) bool { return slices.Contains(names, device) })
}

func (h *host) addPublishedCards(published []*inventory.Slice, classes map[string]*inventory.Class, rules []*inventory.TaintRule) {
	slices.SortFunc(published, func(a, b *inventory.Slice) int { return cmp.Compare(a.Name, b.Name) })
	incomplete := slices.ContainsFunc(published, func(s *inventory.Slice) bool {
		return s.Generation != published[0].Generation || s.Count != int64(len(published))
	})
	for _, slice := range published {
		h.published = slices.Grow(h.published, len(slice.Supplies))
		for i := range slice.Supplies {
			h.addDevices(&slice.Supplies[i], classes)
		}
	}
	for _, o := range h.published {
		o.card.doubted = incomplete || !h.described()
		o.closed = o.closed || slices.ContainsFunc(rules, func(r *inventory.TaintRule) bool {
			return r.Applies && cmp.Or(r.Node, h.Name) == h.Name && (r.Device == "" || o.has(r.Device))
		})
	}
}

func (h *host) addDevices(s *inventory.Supply, classes map[string]*inventory.Class) {
	var c *card
	for i, o := range h.published {
		if o.terms.Card != s.Card {
			continue
		}
		c = o.card
		if o.perSlot && *o.terms == s.Terms {
			o.slots += int64(len(s.Devices))
			h.published[i].devices = append(h.published[i].devices, s.Devices)
			return
		}
	}
	if c == nil {
		c = &card{id: s.ID}
	}
	o := &offer{card: c, slots: s.Slots, closed: s.Tainted, share: s.Share, slotMiB: s.UnitMiB}
	if s.Slots == 0 {
		o.slots = int64(len(s.Devices))
		o.perSlot = true
	}
	if o.slotMiB == 0 {
		o.slotMiB = s.SlotMiB()
	}
	c.offers = append(c.offers, o)
	h.published = append(h.published, publishedOffer{offer: o, terms: &s.Terms, devices: [][]string{s.Devices}})
	if !s.Tainted {
		supply := h.publishedSupply(s.Terms, classes)
		supply.offers = append(supply.offers, o)
	}
}

// publishedSupply adds the supply if the host has none of that name yet.
func (h *host) publishedSupply(terms inventory.Terms, classes map[string]*inventory.Class) *supply {
	if s := h.supplyNamed(terms.Resource, true); s != nil {
		return s
	}
	s := &supply{name: terms.Resource, viaDRA: true, unitMiB: terms.UnitMiB, distinct: terms.Slots > 0, packed: true}
	if class := classes[api.ClassName(s.name)]; class != nil {
		s.class = class.Name
		// The scheduler ignores DRA for a name that the Node counts itself.
		s.byLimit = class.Resource == s.name && s.unitMiB == 0 && h.Allocatable.Count(s.name) == 0
	}
	for _, card := range h.Proxy.Summary.Cards {
		for _, o := range card.Offers {
			if o.Name == s.name {
				s.most = max(s.most, int64(o.MaxPerContainer))
			}
		}
	}
	h.supplies = append(h.supplies, s)
	return s
}

// addClaims books the allocated devices. Only a claim that one pod has to itself is freed by that pod's eviction.
func (p *Planner) addClaims(cluster *inventory.Cluster) {
	users := make(map[types.NamespacedName]int, len(cluster.Claims))
	for _, pod := range cluster.Pods {
		for _, name := range pod.ClaimNames() {
			users[types.NamespacedName{Namespace: pod.Namespace, Name: name}]++
		}
	}
	for _, claim := range cluster.Claims {
		for _, allocation := range claim.Devices {
			if h := p.byName[allocation.Node]; h != nil {
				h.addAllocation(claim, allocation, users[claim.Key()] > 1)
			}
		}
	}
}

func (h *host) addAllocation(claim *inventory.Claim, allocation inventory.Allocation, shared bool) {
	i := slices.IndexFunc(h.published, func(o publishedOffer) bool { return o.has(allocation.Device) })
	if i < 0 {
		for _, o := range h.published {
			o.card.doubted = true
		}
		return
	}
	o := h.published[i]
	slots := int64(1)
	if o.terms.UnitMiB > 0 {
		slots = inventory.Ask{MemoryMiB: allocation.MemoryMiB}.Units(o.terms.UnitMiB)
	}
	holder := slices.IndexFunc(h.tenants, func(t *tenant) bool { return t.Namespace == claim.Namespace && t.HasClaim(claim.Name) })
	switch {
	case holder < 0: // its pod is being bound, or has just gone
		o.card.doubted = true
	case shared:
		o.used += slots
	default:
		h.tenants[holder].book(hold{offer: o.offer, slots: slots})
	}
}
