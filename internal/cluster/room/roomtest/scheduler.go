package roomtest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
)

// This file plays the scheduler, the kubelet and the proxy.

// PodsOn leaves out the proxy's.
func (w *World) PodsOn(n *Node) (pods []*Pod) {
	for _, p := range w.Pods {
		if p.Spec.NodeName == n.Name {
			pods = append(pods, p)
		}
	}
	return pods
}

// slots returns how many a card has under a name.
func (n *Node) slots(card int, name string) int64 {
	return map[string]int64{Whole: 1, Shared: Replicas, Memory: n.CardGiB[card]}[name]
}

// slotsOnCard is what the ask takes of each of its cards.
func (a Ask) slotsOnCard() int64 {
	if a.Name == Whole {
		return 1
	}
	return a.Count
}

// load returns how many of a card's slots under a name are used, and how many can be granted.
func (n *Node) load(pods []*Pod, card int, name string) (used, free int64) {
	var otherKind bool
	for _, p := range pods {
		switch {
		case !slices.Contains(p.OnCards, card):
		case p.Ask.Name == name:
			used += p.Ask.slotsOnCard()
		default:
			otherKind = true
		}
	}
	if otherKind {
		return used, 0
	}
	return used, n.slots(card, name) - used
}

// RoomBeside returns the cards that could serve the pod beside those others, and whether it fits. It ignores taints.
func (n *Node) RoomBeside(others []*Pod, p *Pod) (cards []int, fits bool) {
	cpu := n.Status.Allocatable.Cpu().MilliValue()
	for _, other := range append(slices.Clip(others), p) {
		cpu -= other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	}
	for card := range n.CardGiB {
		if _, free := n.load(others, card, p.Ask.Name); free >= p.Ask.slotsOnCard() {
			cards = append(cards, card)
		}
	}
	served := p.Ask.Name != Memory || p.ByClaim == (n.FrontEnd == DRA)
	selected := labels.SelectorFromSet(p.Spec.NodeSelector).Matches(labels.Set(n.Labels))
	return cards, cpu >= 0 && served && selected && len(cards) >= p.Ask.pieces()
}

// Feasible returns the nodes to which the scheduler could bind the pod.
func (w *World) Feasible(p *Pod) (nodes []*Node) {
	untolerated := func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &taint, false) })
	}
	for _, n := range w.Nodes {
		if _, fits := n.RoomBeside(w.PodsOn(n), p); fits && !slices.ContainsFunc(n.Spec.Taints, untolerated) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Bind starts the pod on a feasible node: on the emptiest cards, or under DRA on the first that fit.
func (w *World) Bind(p *Pod, n *Node) {
	others := w.PodsOn(n)
	cards, _ := n.RoomBeside(others, p)
	if n.FrontEnd == Plugin {
		slices.SortStableFunc(cards, func(a, b int) int {
			_, freeOnA := n.load(others, a, p.Ask.Name)
			_, freeOnB := n.load(others, b, p.Ask.Name)
			return int(freeOnB - freeOnA)
		})
	}
	p.OnCards = cards[:p.Ask.pieces()]
	w.start(p, n)
}
