package describe

import (
	"cmp"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// Summarize describes the node's cards without their pods.
func Summarize(snap core.Snapshot, measured usage.Report) summary.Node {
	report := Report(snap.Plan, snap.Pool)
	AddUsage(&report, measured)
	s := summary.Node{
		Version:       summary.Version,
		HoldsUnknown:  !snap.HoldsKnown,
		Problems:      len(snap.Problems),
		Cordon:        snap.Cordon.Entries,
		UnknownCordon: snap.Cordon.Unknown,
		Cards:         []summary.Card{},
	}
	offers := map[pool.OfferKey]config.Offer{}
	moving := snap.Pool.Moving()
	for _, d := range snap.Devices {
		for _, o := range d.Offers {
			offers[pool.OfferKey{Resource: d.Resource, ID: d.ID, Name: o.Name}] = o
		}
	}
	places := map[device.Ref]int{} // by the card's part of the ID
	for _, d := range report.Devices {
		id, _ := device.CardID(d.ID)
		card := device.Ref{Resource: d.Resource, ID: id}
		if _, seen := places[card]; !seen {
			places[card] = len(s.Cards)
			s.Cards = append(s.Cards, summarizeCard(id, d))
		}
		i := places[card]
		for _, o := range d.Offers {
			key := pool.OfferKey{Resource: d.Resource, ID: d.ID, Name: o.Name}
			s.Cards[i].Offers = addOffer(s.Cards[i].Offers, summarizeOffer(o, offers[key], moving.Has(key)))
		}
	}
	if len(s.Cards) > summary.MaxCards {
		s.Omitted = len(s.Cards) - summary.MaxCards
		s.Cards = s.Cards[:summary.MaxCards]
	}
	return s
}

func summarizeCard(id string, d status.Device) summary.Card {
	c := summary.Card{
		ID:         summary.Text(id),
		Parent:     summary.Text(d.Parent),
		Index:      d.Index,
		PCIAddress: summary.Text(d.PCIAddress),
		MemoryMiB:  d.MemoryMiB,
		Product:    summary.Text(strings.TrimSpace(cmp.Or(d.Product, d.PCIModel) + " " + d.MIGProfile)),
		Cordoned:   d.Cordoned,
		Withheld:   d.Withheld,
	}
	if d.Usage != nil {
		c.Overused = d.Usage.Overused
		c.LimitNotHeld = slices.ContainsFunc(d.Usage.Limits, func(l status.PodLimit) bool { return l.HeldBy == status.HeldByNone })
	}
	if d.Health != status.Healthy {
		c.Fault = d.Health
	}
	return c
}

func summarizeOffer(o status.Offer, limits config.Offer, moving bool) summary.Offer {
	s := summary.Offer{
		Name:            o.Name,
		Kind:            o.Kind,
		Via:             o.Via,
		UnitMiB:         o.UnitMiB,
		Slots:           o.Slots,
		Used:            o.Used,
		Free:            o.Free,
		MaxPerContainer: limits.MaxPerContainer,
		RequireDistinct: limits.RequireDistinct,
		LimitPercent:    o.LimitPercent,
		LimitHeldBy:     o.LimitHeldBy,
		Overuse:         o.Overuse,
		Policy:          o.Policy,
	}
	if moving {
		s.Via = summary.ViaMoving
		s.MovingTo = cmp.Or(o.Via, summary.DevicePlugin)
	}
	return s
}

// addOffer adds up the offers of one name on a vendor's shares of a card.
func addOffer(all []summary.Offer, o summary.Offer) []summary.Offer {
	i := slices.IndexFunc(all, func(have summary.Offer) bool { return have.Name == o.Name })
	if i < 0 {
		return append(all, o)
	}
	all[i].Slots += o.Slots
	all[i].Used += o.Used
	all[i].Free += o.Free
	return all
}
