package why

import (
	"cmp"
	"fmt"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// candidate is a node, with what keeps one pod off it apart from its cards.
type candidate struct {
	host
	// barred says why the pod may not run there, whatever the cards have.
	barred string
	// tooSmall says of which of Kubernetes' own resources the pod asks for more than the whole node has.
	tooSmall string
	// kept is set if a reservation concerns the pod.
	kept outcome
}

// outcome is a node's answer to a pod.
type outcome struct {
	cause            Cause
	resource, detail string
}

// permanence ranks the causes by how long they last. Any that is not listed passes as pods end, and ranks 0.
var permanence = map[Cause]int{
	"":          -4,
	hasRoom:     -3,
	otherPlugin: -2,
	noSummary:   -1,
	cordoned:    1,
	faulty:      1,
	tooMany:     2,
	tooLarge:    2,
	needsClaim:  2,
	notOffered:  3,
}

// judge returns the most lasting answer to any of the asks, so that nobody ends pods to make room for
// one that could never run there. Others are the pod's asks of other plugins.
func (c candidate) judge(asks, others []ask) (worst outcome) {
	for _, a := range asks {
		if cause, detail := c.answer(a); permanence[cause] > permanence[worst.cause] {
			worst = outcome{cause: cause, resource: a.name, detail: detail}
		}
	}
	lacks := cmp.Or(c.tooSmall, c.lacks(others))
	switch {
	case c.barred != "" && worst.cause != notOffered:
		return outcome{cause: excluded, detail: c.barred}
	case lacks != "" && meaningOf(worst.cause).ours:
		return outcome{cause: excluded, detail: lacks}
	case c.kept.cause != "" && permanence[worst.cause] <= 0:
		return c.kept
	}
	return worst
}

func (c candidate) lacks(asks []ask) string {
	for _, a := range asks {
		if !a.claim && c.Capacity[a.name] < a.count {
			return fmt.Sprintf("the pod asks for %s, and the whole node has %d", a, c.Capacity[a.name])
		}
	}
	return ""
}

func (c candidate) answer(a ask) (Cause, string) {
	r := roomFor(a, c.Summary)
	counts := fmt.Sprintf("%d of %d are allocatable, used ones included", c.Allocatable[a.name], c.Capacity[a.name])
	lacksName := c.Capacity[a.name] == 0 || a.claim || c.retires(a.name)
	switch {
	case len(r.supplies) > 0 && c.State == nodes.Stale && (c.Allocatable[a.name] == 0 || !c.Summary.Stopped):
		return stale, c.Reason
	case len(r.supplies) > 0 && c.State == nodes.Current:
		if cause, detail := r.judge(c.Node); c.Summary.Omitted == 0 || cause == hasRoom {
			return cause, detail
		}
		return noSummary, fmt.Sprintf("the summary leaves out %d devices", c.Summary.Omitted)
	case lacksName && c.withholds() != "":
		return withheld, c.withholds()
	case lacksName:
		return notOffered, ""
	case c.Incomplete():
		return noSummary, counts
	}
	return otherPlugin, counts
}

// withholds says what shows that the proxy offers less than its config says, if anything does.
func (c candidate) withholds() string {
	if c.State != nodes.Current || c.Summary.Problems == 0 {
		return ""
	}
	for _, card := range c.Summary.Cards {
		if card.Withheld {
			return "card " + nodes.Label(card) + " is withheld from an offer"
		}
	}
	if len(c.Summary.Cards) == 0 {
		return "no vendor's plugin lists a device"
	}
	return ""
}

// retires reports whether the node lists the name only for the pods that still have it.
func (h host) retires(name string) bool {
	for _, card := range h.Summary.Cards {
		for _, o := range card.Offers {
			if o.Name == name && o.Kind == summary.Retired {
				return h.State == nodes.Current
			}
		}
	}
	return false
}
