package roomtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/device"
)

var offers = []string{Whole, Shared, Memory}

// Objects returns copies of all the objects, with what proxies and the scheduler would have written.
func (w *World) Objects() []runtime.Object {
	var objects []runtime.Object
	w.Each(func(object runtime.Object) { objects = append(objects, object) })
	return objects
}

// Inventory reduces [World.Objects].
func (w *World) Inventory() *inventory.Cluster {
	cluster := &inventory.Cluster{}
	w.Each(cluster.Add)
	return cluster
}

// Each visits [World.Objects], without holding them all.
func (w *World) Each(visit func(runtime.Object)) {
	byNode := map[string][]*Pod{}
	for _, p := range w.Pods {
		byNode[p.Spec.NodeName] = append(byNode[p.Spec.NodeName], p)
	}
	for _, n := range w.Nodes {
		visit(n.object(byNode[n.Name]))
		visit(n.Proxy.DeepCopy())
		n.eachPod(byNode[n.Name], visit)
		if n.FrontEnd == DRA {
			visit(n.slice())
		}
	}
	new(Node).eachPod(byNode[""], visit)
	usesDRA := slices.ContainsFunc(w.Nodes, func(n *Node) bool { return n.FrontEnd == DRA })
	if usesDRA {
		eachClass(visit)
	}
	for _, name := range slices.Sorted(maps.Keys(w.Namespaces)) {
		visit(w.Namespaces[name].DeepCopy())
		if usesDRA {
			visit(&resourcev1.ResourceClaimTemplate{ObjectMeta: meta(name, templateName)})
		}
	}
	for _, other := range w.Others {
		visit(other.DeepCopyObject())
	}
}

// CardID returns the vendor's ID.
func (n *Node) CardID(card int) string { return fmt.Sprintf("GPU-%s-%d", n.Name, card) }

func (n *Node) object(pods []*Pod) *corev1.Node {
	node := n.DeepCopy()
	s := summary.Node{Version: summary.Version, StartedAt: n.ProxyStartedAt, Pod: &summary.Pod{Namespace: n.Proxy.Namespace, UID: string(n.Proxy.UID)}}
	kinds := map[string]device.Kind{Whole: device.Exclusive, Shared: device.Replicas, Memory: device.Memory}
	for card, gib := range n.CardGiB {
		c := summary.Card{ID: n.CardID(card), Index: &card, MemoryMiB: gib << 10}
		for _, name := range offers {
			used, free := n.load(pods, card, name)
			o := summary.Offer{Name: name, Kind: string(kinds[name]), Slots: int(n.slots(card, name)), Used: int(used), Free: int(free)}
			if name == Memory {
				o.UnitMiB = 1 << 10
			}
			if n.FrontEnd == DRA {
				o.Via = summary.ViaDRA
			} else {
				count := node.Status.Allocatable[corev1.ResourceName(name)]
				node.Status.Allocatable[corev1.ResourceName(name)] = *resource.NewQuantity(count.Value()+used+free, resource.DecimalSI)
			}
			c.Offers = append(c.Offers, o)
		}
		s.Cards = append(s.Cards, c)
	}
	node.Annotations[summary.Annotation] = encode(s)
	return node
}

// eachPod also visits the pods' claims.
func (n *Node) eachPod(pods []*Pod, visit func(runtime.Object)) {
	taken := map[int]int{}
	for _, p := range pods {
		pod := p.DeepCopy()
		if len(p.OnCards) > 0 && !p.Unannotated {
			pod.Annotations[podstatus.Annotation] = encode(n.statusOf(p))
		}
		if p.ByClaim || (n.FrontEnd == DRA && len(p.OnCards) > 0) {
			visit(n.addClaim(pod, p, taken))
		}
		visit(pod)
	}
}

func (n *Node) statusOf(p *Pod) podstatus.Pod {
	status := podstatus.Pod{Version: podstatus.Version, UID: string(p.UID), ProxyStartedAt: n.ProxyStartedAt}
	for _, card := range p.OnCards {
		booked := p.Ask.slotsOnCard() * n.CardGiB[card] << 10 / n.slots(card, p.Ask.Name)
		c := podstatus.Card{ID: n.CardID(card), Resource: p.Ask.Name, BookedMiB: &booked, Active: p.IdleSince.IsZero()}
		if !c.Active {
			c.IdleSince = &p.IdleSince
		}
		status.Cards = append(status.Cards, c)
	}
	return status
}

func encode[T summary.Node | podstatus.Pod](value T) string {
	text, _ := json.Marshal(value) // these types have nothing that can fail
	return string(text)
}
