// Package fakefleet makes Nodes and pods for the tests of the kubectl plugin.
package fakefleet

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// The names of the offers below.
const (
	GPU       = "nvidia.com/gpu"
	SharedGPU = "nvidia.com/sharedgpu"
	GPUMemory = "nvidia.com/gpu-memory"
)

// Whole offers a card to one pod.
func Whole(used, free int) summary.Offer {
	return summary.Offer{Name: GPU, Kind: "exclusive", Slots: 1, Used: used, Free: free}
}

// Shared offers a card four ways.
func Shared(used, free int) summary.Offer {
	return summary.Offer{Name: SharedGPU, Kind: "replicas", Slots: 4, Used: used, Free: free}
}

// Memory offers a card as 16 units of 1Gi.
func Memory(used, free int) summary.Offer {
	return summary.Offer{Name: GPUMemory, Kind: "memory", UnitMiB: 1024, Slots: 16, Used: used, Free: free}
}

// Card is a T4 that [Summary] gives an index and an ID.
func Card(offers ...summary.Offer) summary.Card {
	return summary.Card{Product: "Tesla T4", Offers: offers}
}

// Summary numbers the cards, and calls them GPU-0 and so on.
func Summary(cards ...summary.Card) summary.Node {
	for i := range cards {
		cards[i].Index, cards[i].ID = &i, fmt.Sprint("GPU-", i)
	}
	return summary.Node{Version: summary.Version, Cards: cards}
}

// Node is Ready, and has the summary and the counts that go with it.
func Node(name string, s summary.Node) *corev1.Node {
	text, _ := json.Marshal(s) // the type has nothing that can fail
	node := Bare(name)
	node.Annotations[summary.Annotation] = string(text)
	capacity, allocatable := map[string]int64{}, map[string]int64{}
	for _, card := range s.Cards {
		for _, o := range card.Offers {
			if capacity[o.Name] += int64(o.Slots); card.Fault == "" {
				allocatable[o.Name] += int64(o.Used + o.Free)
			}
			if o.Via == "" {
				SetCounts(node, o.Name, capacity[o.Name], allocatable[o.Name])
			}
		}
	}
	return node
}

// Bare is a Ready Node without share-proxy.
func Bare(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Capacity:   corev1.ResourceList{}, Allocatable: corev1.ResourceList{},
		},
	}
}

// SetCounts sets those of one resource.
func SetCounts(node *corev1.Node, name string, capacity, allocatable int64) {
	node.Status.Capacity[corev1.ResourceName(name)] = *resource.NewQuantity(capacity, resource.DecimalSI)
	node.Status.Allocatable[corev1.ResourceName(name)] = *resource.NewQuantity(allocatable, resource.DecimalSI)
}

// Pod has one container for each amount of the resource.
func Pod(name, resourceName string, amounts ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	for _, amount := range amounts {
		requests := corev1.ResourceList{corev1.ResourceName(resourceName): resource.MustParse(amount)}
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Resources: corev1.ResourceRequirements{Requests: requests}})
	}
	return pod
}
