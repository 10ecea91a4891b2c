package room

import (
	"cmp"
	"slices"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file finds the cheapest evictions on one node.

// searchSteps bounds a search beyond its first descent. That is enough to try every set of 10 pods.
// With more, the result is still sufficient and needs each of its victims, but may not be the cheapest.
const searchSteps = 1 << 10

// search starts with all the candidates off the host, and decides for one after another whether it stays.
type search struct {
	*request
	host       *host
	candidates []*candidate
	// fits says whether the host has enough room.
	fits func() bool
	// accept is told of each sufficient set that may be below best. It returns the set's real cost.
	accept func(evicted []*candidate) cost
	// best is the cost to beat.
	best    cost
	evicted []*candidate
	steps   int
}

func (s *search) run() {
	for _, c := range s.candidates {
		s.host.remove(c.tenant)
	}
	s.steps = searchSteps + len(s.candidates)
	if s.fits() {
		s.decide(0, cost{})
	}
	for _, c := range s.candidates {
		s.host.add(c.tenant)
	}
}

// decide first tries to spare the next candidate, and then to evict it.
func (s *search) decide(next int, spent cost) {
	switch {
	case !spent.below(s.best):
		return
	case next == len(s.candidates):
		s.finish(spent)
		return
	case s.steps == 0:
		return
	}
	s.steps--
	c := s.candidates[next]
	s.host.add(c.tenant)
	if s.fits() {
		s.decide(next+1, spent)
	}
	s.host.remove(c.tenant)
	if s.withinBudget(c.budget) {
		s.evicted = append(s.evicted, c)
		s.decide(next+1, spent.plus(c.least))
		s.evicted = s.evicted[:len(s.evicted)-1]
	}
}

// withinBudget reports whether one more of its pods may be evicted.
func (s *search) withinBudget(budget *inventory.Budget) bool {
	if budget == nil {
		return true
	}
	allowed := s.allowedBy(budget)
	for _, c := range s.evicted {
		if c.budget == budget {
			allowed--
		}
	}
	return allowed > 0
}

func (s *search) finish(spent cost) {
	if slices.ContainsFunc(s.evicted, s.canStay) {
		return
	}
	if s.accept != nil {
		spent = s.accept(s.evicted)
	}
	if spent.below(s.best) {
		s.best = spent
	}
}

func (s *search) canStay(c *candidate) bool {
	s.host.add(c.tenant)
	defer s.host.remove(c.tenant)
	return s.fits()
}

// evictions is a sufficient set of victims on one node, in the order in which they go.
type evictions struct {
	victims []Victim
	cost    cost
}

// cheapestOn reports false unless some of the candidates make room at a cost below the bound. That can be none of them.
// Returning counts the replacements that will come back to the host, of pods that have been moved already.
func (r *request) cheapestOn(h *host, candidates []*candidate, returning int, bound cost) (best evictions, found bool) {
	if !r.priceCards(h, candidates).below(bound) {
		return evictions{}, false
	}
	slices.SortFunc(candidates, sparedFirst)
	s := search{request: r, host: h, candidates: candidates, best: bound, fits: func() bool { return h.fits(r.waiting) }}
	s.accept = func(evicted []*candidate) cost {
		settled := r.settle(h, evicted, returning)
		if settled.cost.below(s.best) {
			best = settled
			found = true
		}
		return settled.cost
	}
	s.run()
	return best, found
}

// sparedFirst makes the first descent a good one. It ends on the cheapest cards, and there on the largest pods, so that few go.
func sparedFirst(a, b *candidate) int {
	return cmp.Or(
		b.least.compareGrounds(a.least),
		b.cardPrice.compare(a.cardPrice),
		cmp.Compare(a.least.memoryMiB, b.least.memoryMiB),
		cmp.Compare(a.Requests.MilliCPU, b.Requests.MilliCPU),
		byImportance(a.Pod, b.Pod))
}

// priceCards works out for each card what room for one piece of the pod would cost there. No plan on the host
// costs less than the result.
func (r *request) priceCards(h *host, candidates []*candidate) (least cost) {
	var holders []*candidate
	for _, a := range r.waiting.asks {
		s := h.supplyFor(a)
		if s == nil {
			continue
		}
		p, servable := s.piecesOf(a)
		if !servable {
			return unaffordable
		}
		cheapest := unaffordable
		for _, o := range s.offers {
			holders = holders[:0]
			for _, c := range candidates {
				if c.isOn(o.card) {
					holders = append(holders, c)
				}
			}
			price := r.priceOf(h, o, p.units, holders)
			for _, c := range holders {
				c.cardPrice = dearer(c.cardPrice, price)
			}
			if price.below(cheapest) {
				cheapest = price
			}
		}
		least = dearer(least, cheapest)
	}
	return least
}

func (r *request) priceOf(h *host, o *offer, units int64, holders []*candidate) cost {
	slices.SortFunc(holders, sparedFirst)
	s := search{request: r, host: h, candidates: holders, best: unaffordable, fits: func() bool { return o.free() >= units }}
	s.run()
	return s.best
}

func dearer(a, b cost) cost {
	if a.below(b) {
		return b
	}
	return a
}
