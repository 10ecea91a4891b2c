package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
)

// This file describes the offers that are moving from one front end to the other.

// Moving returns the offers that wait to open on the other front end.
func (p Pool) Moving() sets.Set[OfferKey] { return p.movingToDRA().Union(p.movingToPlugin()) }

func (p Pool) movingToDRA() sets.Set[OfferKey] {
	moving := sets.New[OfferKey]()
	for _, e := range p.Entries {
		if e.Taint == Moving {
			moving.Insert(e.OfferKey())
		}
	}
	return moving
}

// movingToPlugin returns the offers that [Published.KeepFromPlugin] has marked.
func (p Pool) movingToPlugin() sets.Set[OfferKey] {
	moving := sets.New[OfferKey]()
	viaDRA := p.Offers()
	for _, d := range p.pluginOccupancy() {
		for _, o := range d.Offers {
			key := OfferKey{Resource: d.Resource, ID: d.ID, Name: o.Name}
			if o.DRA && !viaDRA.Has(key) {
				moving.Insert(key)
			}
		}
	}
	return moving
}

// Moves names the pods for which a name waits before it opens on the other front end.
func (p Pool) Moves() []string {
	if len(p.Entries) == 0 {
		return nil
	}
	notes := slices.Concat(
		describeMoves("DRA", p.movingToDRA(), p.pluginHolders()),
		describeMoves("the device plugin API", p.movingToPlugin(), p.retiredHolders()),
	)
	slices.Sort(notes)
	return notes
}

// describeMoves returns one note for each name that is moving. Previous has the pods of the front end that it leaves.
func describeMoves(to string, moving sets.Set[OfferKey], previous holders) (notes []string) {
	waitsFor := map[string][]string{}
	for offer := range moving {
		waitsFor[offer.Name] = append(waitsFor[offer.Name], previous.of(offer.Name, device.KeyOf(offer.Resource, offer.ID))...)
	}
	for name, pods := range waitsFor {
		until := "no pod of this node holds it through the previous API"
		if len(pods) > 0 {
			slices.Sort(pods)
			until = "these pods have ended: " + strings.Join(slices.Compact(pods), ", ")
		}
		notes = append(notes, fmt.Sprintf("%s is moving to %s, and takes new pods there once %s", name, to, until))
	}
	return notes
}

// pluginHolders returns the pods that hold devices through the device plugin API.
func (p Pool) pluginHolders() holders {
	pods := newHolders()
	for _, d := range p.pluginOccupancy() {
		for _, h := range d.Holds {
			pods.add(h.Name, device.KeyOf(d.Resource, d.ID), cmp.Or(h.Pod, "(starting)"))
		}
	}
	return pods
}

// retiredHolders returns the pods whose claims have retired devices.
func (p Pool) retiredHolders() holders {
	pods := newHolders()
	for _, claim := range p.Claims {
		for _, u := range claim.Uses {
			if e := p.Lookup(u.Device); e != nil && e.Taint == Retired {
				pods.add(e.Offer.Name, e.Card(), cmp.Or(claim.Pod, claim.Name))
			}
		}
	}
	return pods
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
