package room

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file reads the cards that are offered through the device plugin API. The Node's summary says how many
// slots are used, and each pod's annotation says whose they are. Both can lag, so they must agree.

// listedOffer is an offer with what the summary says of it.
type listedOffer struct {
	*offer
	supply *supply
	card   *summary.Card
	listed *summary.Offer
}

// described reports whether the summary is current, and leaves nothing out.
func (h *host) described() bool {
	return h.Proxy.State == nodes.Current && !h.Proxy.Summary.HoldsUnknown && h.Proxy.Summary.Omitted == 0
}

func (h *host) addPluginCards() {
	cards := h.Proxy.Summary.Cards
	for i := range cards {
		var c *card
		for j := range cards[i].Offers {
			if cards[i].Offers[j].Via == summary.ViaDRA {
				continue
			}
			if c == nil {
				c = &card{id: cards[i].ID, doubted: !h.described()}
			}
			h.addPluginOffer(c, &cards[i], &cards[i].Offers[j])
		}
	}
}

// addPluginOffer gives the offer the whole card, since kinds of use never mix on this front end.
func (h *host) addPluginOffer(c *card, described *summary.Card, listed *summary.Offer) {
	o := &offer{
		card:    c,
		slots:   int64(listed.Slots),
		closed:  described.Fault != "" || described.Cordoned || listed.Kind == summary.Retired || listed.Via != "",
		share:   inventory.WholeCard,
		slotMiB: inventory.SlotMiB(*described, *listed),
	}
	c.offers = append(c.offers, o)
	s := h.supplyNamed(listed.Name, false)
	if s == nil {
		s = &supply{name: listed.Name, byLimit: true}
		h.supplies = append(h.supplies, s)
	}
	if listed.Kind != summary.Retired { // a retired offer has lost its terms
		s.takeTerms(listed)
	}
	s.offers = append(s.offers, o)
	h.listed = append(h.listed, listedOffer{offer: o, supply: s, card: described, listed: listed})
}

func (s *supply) takeTerms(listed *summary.Offer) {
	s.distinct = listed.RequireDistinct
	s.packed = listed.Policy == summary.Packed
	s.most = int64(listed.MaxPerContainer)
	if device.Kind(listed.Kind) == device.Memory && listed.MaxPerContainer != 1 {
		s.unitMiB = listed.UnitMiB
	}
}

// addPluginHolds gives each pod its slots, and doubts the cards that do not add up.
func (h *host) addPluginHolds() {
	for _, t := range h.tenants {
		for _, a := range t.Asks {
			s := h.supplyNamed(a.Name, false)
			if s == nil || a.ByClass {
				continue
			}
			holds := h.pluginHoldsOf(t.Pod, s, a.Count)
			if holds == nil {
				s.doubt()
			}
			t.book(holds...)
		}
	}
	for _, o := range h.listed {
		if o.used != int64(o.listed.Used) {
			o.offer.card.doubted = true
		}
		// The scheduler counts the pods of a faulty card against the other cards' slots.
		if o.card.Fault != "" && o.listed.Used > 0 {
			o.supply.doubt()
		}
	}
	// The proxy can close an offer for reasons that the summary does not give.
	for _, o := range h.listed {
		o.closed = o.closed || o.free() > int64(o.listed.Free)
	}
}

// pluginHoldsOf returns nil unless it is known on which cards the pod has its count of slots.
func (h *host) pluginHoldsOf(pod *inventory.Pod, s *supply, count int64) (holds []hold) {
	if len(s.offers) == 1 {
		return []hold{{offer: s.offers[0], slots: count}}
	}
	var sum int64
	for _, c := range pod.GPU.Cards {
		if c.Resource != s.name {
			continue
		}
		o := h.offerOn(c, s)
		if o == nil {
			return nil
		}
		holds = append(holds, hold{offer: o, slots: slotsOf(c, o)})
		sum += slotsOf(c, o)
	}
	switch {
	case len(holds) == 1:
		holds[0].slots = count
	case sum != count:
		return nil
	}
	return holds
}

// offerOn returns nil if the annotation fits several cards, as it does for the partitions of one of AMD's.
func (h *host) offerOn(c podstatus.Card, s *supply) *offer {
	matches := func(o listedOffer) bool {
		return o.supply == s && string(device.DriverIDOf(o.card.ID, o.card.PCIAddress)) == c.ID
	}
	i := slices.IndexFunc(h.listed, matches)
	if i < 0 || slices.ContainsFunc(h.listed[i+1:], matches) {
		return nil
	}
	return h.listed[i].offer
}

// slotsOf works out a pod's slots on one of several cards from its booking there. Without sizes it guesses 1,
// which only counts if the sums agree.
func slotsOf(c podstatus.Card, o *offer) int64 {
	if c.BookedMiB == nil || o.slotMiB == 0 {
		return 1
	}
	return max(1, (*c.BookedMiB+o.slotMiB/2)/o.slotMiB)
}
