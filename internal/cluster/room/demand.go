package room

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// demand is what a waiting pod needs of a node, or what a running pod's replacement would.
type demand struct {
	*inventory.Pod
	// asks has those of its claims too.
	asks    []inventory.Ask
	volumes []*inventory.Volume
	// repelled are the places from which other pods keep it.
	repelled []domain
}

// demandOf also names what the pod has that cannot be judged here, if anything. The demand is then incomplete.
func (p *Planner) demandOf(pod *inventory.Pod) (d *demand, unjudged string) {
	d = &demand{Pod: pod, asks: slices.Clip(pod.Asks), repelled: p.repulsions.of(pod)}
	for _, ref := range pod.Claims {
		claim := p.claims[types.NamespacedName{Namespace: pod.Namespace, Name: ref.Name}]
		switch {
		case claim == nil:
			return d, "a ResourceClaim that does not exist"
		case claim.Unjudged != "":
			return d, "a ResourceClaim with " + claim.Unjudged
		case claim.Allocated && pod.Node == "":
			return d, allocatedClaim
		}
		d.asks = append(d.asks, claim.Asks...)
	}
	d.volumes, unjudged = p.volumes.of(pod)
	return d, cmp.Or(pod.Unjudged, unjudged)
}

const allocatedClaim = "a ResourceClaim that has its devices already"

// admits checks all that no eviction would change. It leaves out a reservation's taint.
func (p *Planner) admits(h *host, d *demand) bool {
	for _, taint := range h.Taints {
		if !reservation.IsTaint(taint) && !d.Tolerates(taint) {
			return false
		}
	}
	repels := slices.ContainsFunc(d.repelled, func(place domain) bool { return place.has(h.Node) })
	return h.Proxy.Ready && !repels && d.Selects(h.Node) && p.volumes.reach(h, d.volumes)
}

// domain is the nodes that have a label.
type domain struct{ key, value string }

func (d domain) has(node *inventory.Node) bool {
	value, labelled := node.Labels()[d.key]
	return labelled && value == d.value
}

// repulsions has the bound pods' anti-affinity, by the namespace that it concerns.
type repulsions map[string][]repulsion

type repulsion struct {
	inventory.Repulsion
	domain domain
}

func (all repulsions) add(pod *inventory.Pod, node *inventory.Node) {
	for _, r := range pod.Repels {
		value, labelled := node.Labels()[r.TopologyKey]
		if !labelled {
			continue
		}
		for _, namespace := range r.Namespaces {
			all[namespace] = append(all[namespace], repulsion{Repulsion: r, domain: domain{key: r.TopologyKey, value: value}})
		}
	}
}

func (all repulsions) of(pod *inventory.Pod) (domains []domain) {
	for _, namespace := range []string{pod.Namespace, metav1.NamespaceAll} {
		for _, r := range all[namespace] {
			if r.Concerns(pod) {
				domains = append(domains, r.domain)
			}
		}
	}
	return domains
}
