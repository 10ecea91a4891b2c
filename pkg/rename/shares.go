package rename

import (
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/counts"
	"github.com/share-proxy/share-proxy/internal/device"
)

// divides reports whether a rule would share a device, by replicas or by memory.
func divides(r config.Rule, labels map[string]string) bool {
	return slices.ContainsFunc(r.Offers, func(o config.Offer) bool {
		var err error
		o.Replicas, err = counts.Replicas(o, labels)
		return err != nil || !o.Exclusive()
	})
}

// joinShares treats the IDs that a vendor has made of one card as that card. A fault on one is a
// fault on all. If a rule divides one of them, the first stands for the card and the others are not
// offered, so that the card's replicas and memory are offered once.
func joinShares(all []Assignment, rules []config.Rule, labels map[string]string) {
	cards := map[device.Ref][]*Assignment{}
	for i := range all {
		if id, isShare := device.CardID(all[i].ID); isShare && !all[i].Gone {
			key := device.Ref{Resource: all[i].Resource, ID: id}
			cards[key] = append(cards[key], &all[i])
		}
	}
	for _, shares := range cards {
		faulty := slices.ContainsFunc(shares, func(a *Assignment) bool { return a.Faulty })
		for _, a := range shares {
			a.Faulty = faulty
		}
		i := slices.IndexFunc(shares, func(a *Assignment) bool { return a.Rule >= 0 && divides(rules[a.Rule], labels) })
		if i < 0 {
			withholdLimitedShares(shares)
			continue
		}
		first := shares[0]
		divided := *shares[i]
		divided.Device = first.Device
		*first = divided
		for _, a := range shares[1:] {
			*a = Assignment{Device: a.Device, Rule: first.Rule, ShareOf: first.ID}
		}
	}
}
