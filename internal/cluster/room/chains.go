package room

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// rankedShape is the same for two pods for which the scheduler would preempt the same.
type rankedShape struct {
	shape
	priority int32
}

// startsChain reports whether the scheduler might preempt for the pod's replacement, if that had to wait.
// No search may be under way.
func (r *request) startsChain(pod *inventory.Pod) bool {
	if pod.Owner.UID == "" || !pod.MayPreempt || pod.Priority <= r.lowestPriority {
		return false
	}
	d, _ := r.demandOf(pod) // what cannot be judged only narrows where the replacement goes
	key := rankedShape{shape: shape{size: sizeOf(d), fingerprint: d.Fingerprint}, priority: pod.Priority}
	starts, known := r.chains[key]
	if !known {
		starts = slices.ContainsFunc(r.hosts, func(h *host) bool { return h.invitesPreemption(d) && d.Selects(h.Node) })
		r.chains[key] = starts
	}
	return starts
}

// invitesPreemption reports whether a pod of lower priority has something that the scheduler can take for the demand:
// a device plugin's slots of the same name, or the CPU and RAM beside a card with room. It takes no claim's devices.
func (h *host) invitesPreemption(d *demand) bool {
	if h.lowestPriority >= d.Priority {
		return false
	}
	for _, a := range d.Asks {
		hasSlots := func(t *tenant) bool {
			return t.Priority < d.Priority && t.ExtendedClaim == "" && t.Requests.Count(a.Name) > 0
		}
		if h.Allocatable.Count(a.Name) > 0 && slices.ContainsFunc(h.tenants, hasSlots) {
			return true
		}
	}
	return !h.fitsBesideCards(d) && (len(d.asks) == 0 || h.serves(d)) && h.hasSpareCard(d)
}
