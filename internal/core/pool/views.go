package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
)

// Count is the slots of a name, how many are on devices without a taint, and how many claims have.
type Count struct{ Listed, Healthy, Held int }

// Counts has the published names. Of a retired device, only the slots that claims have are counted.
func (p Pool) Counts() map[string]Count {
	counts, taken := map[string]Count{}, p.loadWithout("")
	for _, e := range p.Entries {
		c := counts[e.Offer.Name]
		switch c.Held += taken.slots[e.Name]; e.Taint {
		case Retired:
			c.Listed += taken.slots[e.Name]
		case "":
			c.Listed, c.Healthy = c.Listed+e.capacity(), c.Healthy+e.capacity()
		default:
			c.Listed += e.capacity()
		}
		counts[e.Offer.Name] = c
	}
	return counts
}

// OfferKey is an offer's name on one of the vendor's devices.
type OfferKey struct{ Resource, ID, Name string }

// Offers returns what the config offers through DRA. An assignment's own mark is also set while an
// offer waits to go back to the device plugin API.
func (p Pool) Offers() map[OfferKey]bool {
	offers := map[OfferKey]bool{}
	for _, e := range p.Entries {
		if e.Taint != Retired {
			offers[OfferKey{e.Resource, e.ID, e.Offer.Name}] = true
		}
	}
	return offers
}

// Moving returns the offers that wait to open on the other front end.
func (p Pool) Moving() map[OfferKey]bool {
	moving, offered := map[OfferKey]bool{}, p.Offers()
	for _, e := range p.Entries {
		if e.Taint == Moving {
			moving[OfferKey{e.Resource, e.ID, e.Offer.Name}] = true
		}
	}
	for _, u := range p.pluginOccupancy() {
		for _, o := range u.Offers {
			if key := (OfferKey{u.Resource, u.ID, o.Name}); o.DRA && !offered[key] {
				moving[key] = true
			}
		}
	}
	return moving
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

// Moves names the pods for which a name waits before it opens on the other front end.
func (p Pool) Moves() (notes []string) {
	if len(p.Entries) == 0 {
		return nil
	}
	type move struct{ name, to string }
	waits := map[move][]string{}
	occupied, offered, seen := p.pluginOccupancy(), p.Offers(), map[OfferKey]bool{}
	pluginPods, claimPods := newHolders(), newHolders()
	for _, u := range occupied {
		for _, h := range u.Holds {
			pluginPods.add(h.Name, device.KeyOf(u.Resource, u.ID), cmp.Or(h.Pod, "(starting)"))
		}
	}
	for _, claim := range p.Claims {
		for _, u := range claim.Uses {
			if e := p.Lookup(u.Device); e != nil && e.Taint == Retired {
				claimPods.add(e.Offer.Name, e.Card(), cmp.Or(claim.Pod, claim.Name))
			}
		}
	}
	for _, e := range p.Entries {
		key := OfferKey{e.Resource, e.ID, e.Offer.Name}
		if m := (move{e.Offer.Name, "DRA"}); e.Taint == Moving && !seen[key] {
			waits[m], seen[key] = append(waits[m], pluginPods.of(m.name, e.Card())...), true
		}
	}
	for _, u := range occupied {
		for _, o := range u.Offers {
			if m := (move{o.Name, "the device plugin API"}); o.DRA && !offered[OfferKey{u.Resource, u.ID, o.Name}] {
				waits[m] = append(waits[m], claimPods.of(m.name, device.KeyOf(u.Resource, u.ID))...)
			}
		}
	}
	for m, pods := range waits {
		until := "no pod of this node holds it through the previous API"
		if slices.Sort(pods); len(pods) > 0 {
			until = "these pods have ended: " + strings.Join(slices.Compact(pods), ", ")
		}
		notes = append(notes, fmt.Sprintf("%s is moving to %s, and takes new pods there once %s", m.name, m.to, until))
	}
	slices.Sort(notes)
	return notes
}

// holders has pods by the name and by the card that they hold.
type holders struct {
	byName map[string][]string
	byCard map[device.Key][]string
}

func newHolders() holders {
	return holders{byName: map[string][]string{}, byCard: map[device.Key][]string{}}
}

func (h holders) add(name string, card device.Key, pod string) {
	if !slices.Contains(h.byName[name], pod) {
		h.byName[name] = append(h.byName[name], pod)
	}
	if !slices.Contains(h.byCard[card], pod) {
		h.byCard[card] = append(h.byCard[card], pod)
	}
}

func (h holders) of(name string, card device.Key) []string {
	return slices.Concat(h.byName[name], h.byCard[card])
}
