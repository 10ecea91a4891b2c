package manifests

import "fmt"

// cardLimit refuses more whole cards than any node has. The search table cannot: it must admit 9 cards for the sake of
// nodes that have 16, and where all have 8, the scheduler searches every one of them for such a request.
type cardLimit struct {
	perNode int
	// names has each name for whole cards under DRA. Its value lists that name and the other names of the same cards.
	names map[string][]string
}

func cardLimitOf(resources []resource, t traps, cardsPerNode int) cardLimit {
	l := cardLimit{perNode: cardsPerNode, names: map[string][]string{}}
	if cardsPerNode == 0 {
		return l
	}
	for _, r := range resources {
		if r.has(viaDRA) && r.all(takesWholeCard) && !r.passesThrough {
			l.names[r.name] = union([]string{r.name}, t.sameCardViaDRA[r.name])
		}
	}
	return l
}

// unchecked says where the limit was given and does not hold.
func (l cardLimit) unchecked(resources []resource) (notes []string) {
	if l.perNode == 0 {
		return nil
	}
	mayBeWhole := func(f feed) bool { return f.DRA && f.Exclusive() }
	for _, r := range resources {
		if r.has(mayBeWhole) && l.names[r.name] == nil {
			notes = append(notes, fmt.Sprintf("--cards-per-node does not limit %s, since some nodes may share it or pass it through; "+
				"give the whole devices a name of their own, without a replicasLabel", r.name))
		}
	}
	if len(l.names) == 0 && len(notes) == 0 {
		return []string{"--cards-per-node has no effect, since no name is for whole devices through DRA; leave it out"}
	}
	return notes
}

// checkCards adds the check to a policy whose variable asks has the name and the total of all that is asked for.
// A card that is taken whole serves no other name, so another name of the same cards needs one card more.
func (p *policy) checkCards(l cardLimit) {
	p.define("wholeCards", table(l.names))
	p.check("aboveNode", fmt.Sprintf(`
variables.asks.filter(a, a.name in variables.wholeCards).map(a, {
  'name': a.name,
  'cards': dyn(a.total + (variables.asks.exists(b, b.name != a.name && b.name in variables.wholeCards[a.name]) ? 1 : 0))
}).filter(a, a.cards > %d).map(a,
  'it needs at least %%d cards of one node, and no node has more than %[1]d (--cards-per-node); ask for less of %%s'
  .format([a.cards, a.name]))`, l.perNode))
}
