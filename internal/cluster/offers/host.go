package offers

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/device"
)

// host is a node with a proxy.
type host struct {
	nodes.Node
	taints taints
}

func readHost(node *corev1.Node) *host {
	h := &host{Node: nodes.Read(node)}
	if mistake := checkNames(h.Summary); mistake != "" {
		h.Summary = summary.Node{}
		h.State = nodes.Damaged
		h.Reason = mistake
	}
	h.taints = sortTaints(node.Spec.Taints, h.Node)
	return h
}

// checkNames finds a name in the summary that the API server would refuse in a pod.
func checkNames(s summary.Node) (mistake string) {
	if s.RuntimeClass != "" && len(validation.IsDNS1123Subdomain(s.RuntimeClass)) > 0 {
		return fmt.Sprintf("%q is not the name of a RuntimeClass", s.RuntimeClass)
	}
	for _, name := range s.Names() {
		if api.CheckResource(name) != nil {
			return fmt.Sprintf("%q is not a resource name", name)
		}
	}
	return ""
}

// whyClosed says why none of the node's slots counts as free, if so.
func (h *host) whyClosed() string {
	switch {
	case h.State != nodes.Current:
		return fmt.Sprintf("the summary is %s: %s", h.State, h.Reason)
	case h.Unschedulable != "":
		return h.Unschedulable
	case len(h.taints.trouble) > 0:
		return "the node has the taint " + h.taints.trouble[0].ToString()
	case h.Summary.HoldsUnknown:
		return "the proxy has not read what pods hold"
	}
	return ""
}

// supply is one card under one name.
type supply struct {
	Terms
	free int64
	// inService is set unless the card is faulty or cordoned, or the name is moving to the other front end.
	inService bool
}

// stock is what one node has under one name.
type stock struct {
	*host
	supplies []supply
	// schedulable is how many slots of a device plugin the scheduler takes to be free.
	schedulable int64
}

// stocks leaves out the names that only running pods still have.
func (h *host) stocks() map[string]stock {
	byName := map[string]stock{}
	open := h.whyClosed() == ""
	for _, card := range h.Summary.Cards {
		for _, o := range card.Offers {
			if o.Kind == summary.Retired || o.Slots == 0 {
				continue
			}
			s, known := byName[o.Name]
			if !known {
				s = stock{host: h, schedulable: h.Allocatable[o.Name]}
			}
			one := supply{Terms: termsOf(card, o), inService: open && card.Fault == "" && !card.Cordoned && o.Via != summary.ViaMoving}
			if open && o.Via != summary.ViaMoving {
				one.free = int64(o.Free)
			}
			s.supplies = append(s.supplies, one)
			s.schedulable -= int64(o.Used)
			byName[o.Name] = s
		}
	}
	return byName
}

// termsOf describes a name that is moving as it will be afterwards.
func termsOf(card summary.Card, o summary.Offer) Terms {
	slots := int64(o.Slots)
	bookedKiB := cmp.Or(o.UnitMiB<<10, (card.MemoryMiB<<10+slots-1)/slots) // rounded up, as the proxy does
	t := Terms{
		Kind:            o.Kind,
		Product:         card.Product,
		MIG:             card.Parent != "",
		SlotsPerCard:    o.Slots,
		BookedMiB:       bookedKiB >> 10,
		LimitPercent:    o.LimitPercent,
		LimitHeldBy:     o.LimitHeldBy,
		Overuse:         o.Overuse,
		MaxPerContainer: o.MaxPerContainer,
		RequireDistinct: o.RequireDistinct,
	}
	if cmp.Or(o.MovingTo, o.Via) == summary.ViaDRA {
		t.Via = summary.ViaDRA
	}
	limit := containerenv.Limit{Percent: o.LimitPercent}
	t.LimitMiB = min(limit.KiB(bookedKiB)>>10, card.MemoryMiB)
	return t
}

func (t Terms) byMemory() bool { return device.Kind(t.Kind) == device.Memory }

// needsClaim reports whether a pod cannot ask for it in its limits.
func (t Terms) needsClaim() bool { return t.byMemory() && t.Via == summary.ViaDRA }

// only returns the part of the stock that has these terms.
func (s stock) only(t Terms) stock {
	s.supplies = slices.DeleteFunc(slices.Clone(s.supplies), func(one supply) bool { return one.Terms != t })
	return s
}

func (s stock) inService() bool {
	return slices.ContainsFunc(s.supplies, func(one supply) bool { return one.inService })
}

func (s stock) room() Room {
	r := Room{Nodes: 1, Largest: s.largest()}
	for _, one := range s.supplies {
		r.Slots += int64(one.SlotsPerCard)
		r.Free += one.free
	}
	return r
}

// largest is the most slots that one container can get. A name is on one front end of a node, and
// its cards there have the same kind and bounds. The command why has the same rules, and a test compares the two.
func (s stock) largest() (slots int64) {
	first := s.supplies[0]
	for _, one := range s.supplies {
		switch {
		case first.byMemory():
			slots = max(slots, one.free)
		case first.RequireDistinct:
			slots += min(one.free, 1)
		default:
			slots += one.free
		}
	}
	if first.MaxPerContainer > 0 {
		slots = min(slots, int64(first.MaxPerContainer))
	}
	switch {
	case first.Via != summary.ViaDRA:
		// The scheduler counts the pods of a faulty card against the other cards' slots.
		return min(slots, max(s.schedulable, 0))
	case !first.byMemory():
		return min(slots, resourcev1.AllocationResultsMaxSize)
	}
	return slots
}
