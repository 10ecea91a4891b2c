package offers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file adds up nodes.

// sumUp returns the room under one name, in all and for each of its terms.
func sumUp(stocks []stock) (all Room, offers []Offer) {
	places := map[Terms]int{}
	for _, s := range stocks {
		all.add(s.room())
		for _, terms := range s.distinctTerms() {
			if _, known := places[terms]; !known {
				places[terms] = len(offers)
				offers = append(offers, Offer{Terms: terms})
			}
			offers[places[terms]].add(s.only(terms).room())
		}
	}
	slices.SortStableFunc(offers, func(a, b Offer) int {
		return cmp.Or(cmp.Compare(a.Product, b.Product), cmp.Compare(a.SlotsPerCard, b.SlotsPerCard), cmp.Compare(a.Via, b.Via))
	})
	return all, offers
}

func (s stock) distinctTerms() (all []Terms) {
	for _, one := range s.supplies {
		if !slices.Contains(all, one.Terms) {
			all = append(all, one.Terms)
		}
	}
	return all
}

func (r *Room) add(more Room) {
	r.Nodes += more.Nodes
	r.Slots += more.Slots
	r.Free += more.Free
	r.Largest = max(r.Largest, more.Largest)
}

// notesOn gives each shortfall once, with the nodes that have it.
func notesOn(hosts []*host) []string {
	byReason := map[string][]string{}
	for _, h := range hosts {
		if reason := h.shortfall(); reason != "" {
			byReason[reason] = append(byReason[reason], h.Name)
		}
	}
	notes := []string{}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		notes = append(notes, fmt.Sprintf("On %s, %s.", term.Some(byReason[reason], 3), reason))
	}
	return notes
}

// shortfall says why a node adds less to the sums than it could, if so.
func (h *host) shortfall() string {
	switch why := h.whyClosed(); {
	case why != "":
		return "nothing counts as free, since " + why
	case h.Summary.Omitted > 0:
		return fmt.Sprintf("only the first %d devices are counted", summary.MaxCards)
	}
	return ""
}
