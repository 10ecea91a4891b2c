package trace

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file shows the replay to the planner, as the objects that an API server would have.

func (r *replay) inventory(unbound ...*pod) *inventory.Cluster {
	cluster := &inventory.Cluster{}
	cluster.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault, Labels: map[string]string{api.MovableKey: "true"}}})
	for _, n := range r.nodes {
		if n.seen == nil {
			n.seen = inventory.ReadNode(n.object())
		}
		cluster.Nodes = append(cluster.Nodes, n.seen)
		for _, p := range n.pods {
			if p.seen == nil {
				p.seen = inventory.ReadPod(p.object(n.name))
			}
			cluster.Pods = append(cluster.Pods, p.seen)
		}
	}
	for _, p := range unbound {
		p.seen = inventory.ReadPod(p.object(""))
		cluster.Pods = append(cluster.Pods, p.seen)
	}
	return cluster
}

func (s size) resources() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(s.milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(s.memoryMiB<<20, resource.BinarySI),
	}
}

func (n *node) object() *corev1.Node {
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}}
	object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	object.Status.Allocatable = n.resources()
	object.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	for _, name := range n.plan.Names() {
		_, healthy := n.plan.Count(name)
		object.Status.Allocatable[corev1.ResourceName(name)] = *resource.NewQuantity(int64(healthy), resource.DecimalSI)
	}
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, summary.Annotation, encode(n.summary()))
	if n.reservation != nil {
		object.Annotations[reservation.Annotation] = n.reservation.Text()
		object.Spec.Taints = []corev1.Taint{reservation.Taint(n.reservation.For)}
	}
	return object
}

func (n *node) summary() summary.Node {
	s := summary.Node{Version: summary.Version}
	for _, d := range n.plan.Occupancy() {
		card := summary.Card{ID: d.ID, MemoryMiB: d.SizeMiB}
		for _, o := range d.Offers {
			kind := device.KindOf(!o.Exclusive(), o.MemoryUnitMiB, 0)
			offer := summary.Offer{Name: o.Name, Kind: string(kind), UnitMiB: o.MemoryUnitMiB, Slots: o.Replicas, Free: d.Free[o.Name]}
			if o.Packed {
				offer.Policy = summary.Packed
			}
			for _, h := range d.Holds {
				if h.Name == o.Name {
					offer.Used++
				}
			}
			card.Offers = append(card.Offers, offer)
		}
		s.Cards = append(s.Cards, card)
	}
	return s
}

func (p *pod) object(node string) *corev1.Pod {
	name, count := p.ask()
	requests := p.resources()
	requests[corev1.ResourceName(name)] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         metav1.NamespaceDefault,
			Name:              p.name,
			UID:               types.UID(p.name),
			CreationTimestamp: metav1.NewTime(now),
			OwnerReferences:   []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", UID: types.UID(p.owner), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
	if node == "" {
		object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
		return object
	}
	status := podstatus.Pod{Version: podstatus.Version, UID: p.name}
	for _, id := range p.cardIDs {
		status.Cards = append(status.Cards, podstatus.Card{ID: id, Resource: name})
	}
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, podstatus.Annotation, encode(status))
	return object
}

func encode[T summary.Node | podstatus.Pod](value T) string {
	text, _ := json.Marshal(value) // these types have nothing that can fail
	return string(text)
}
