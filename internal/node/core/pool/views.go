package pool

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
)

// Count is the slots of one name.
type Count struct {
	Listed  int
	Healthy int // on devices without a taint
	Held    int // by claims
}

// Counts has the published names. Of a retired device, only the slots that claims have are counted.
func (p Pool) Counts() map[string]Count {
	counts := map[string]Count{}
	taken := p.loadWithout("")
	for _, e := range p.Entries {
		c := counts[e.Offer.Name]
		c.Held += taken.slots[e.Name]
		switch e.Taint {
		case Retired:
			c.Listed += taken.slots[e.Name]
		case "":
			c.Listed += e.capacity()
			c.Healthy += e.capacity()
		default:
			c.Listed += e.capacity()
		}
		counts[e.Offer.Name] = c
	}
	return counts
}

// OfferKey is an offer's name on one of the vendor's devices.
type OfferKey struct{ Resource, ID, Name string }

// Offers returns what the config offers through DRA. An offer's own DRA field cannot tell that, because it is
// also set while the offer waits to go back to the device plugin API.
func (p Pool) Offers() sets.Set[OfferKey] {
	offers := sets.New[OfferKey]()
	for _, e := range p.Entries {
		if e.Taint != Retired {
			offers.Insert(e.OfferKey())
		}
	}
	return offers
}

// ClaimsByDevice returns the sorted names of the claims on each of the vendors' devices.
func (p Pool) ClaimsByDevice() map[device.Ref][]string {
	claims := map[device.Ref][]string{}
	for _, claim := range p.Claims {
		for _, u := range claim.Uses {
			if e := p.Lookup(u.Device); e != nil && !u.Admin {
				claims[e.Ref()] = append(claims[e.Ref()], claim.Name)
			}
		}
	}
	for key, all := range claims {
		slices.Sort(all)
		claims[key] = slices.Compact(all)
	}
	return claims
}
