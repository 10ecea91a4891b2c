package why

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// fleet is what the Nodes show. One serves any number of pods.
type fleet struct {
	hosts []host
	// positions has the place of each name in hosts.
	positions map[string]int
	// reservations has the place of the node that is kept for a pod.
	reservations map[types.UID]int
	known        catalog
	// unreadable counts the nodes that may have a proxy, and have no summary that can be read.
	unreadable int
	// forbidden is set if the user may not list Nodes. The fleet is empty then.
	forbidden bool
	// brief is set if a finding keeps only a few of its nodes as examples.
	brief bool
	// surveys has the nodes' answers so far, by what was asked.
	surveys map[string]survey
}

// host keeps little of a Node, so that those of a large cluster fit in memory.
type host struct {
	nodes.Node
	// object has only what a pod's constraints are checked against.
	object *corev1.Node
}

// readFleet lists the Nodes once, and keeps what can matter to these pods. Those that only wait for their quota can do without them.
func readFleet(ctx context.Context, cluster Cluster, pods ...*corev1.Pod) (*fleet, error) {
	labels := labelsAskedBy(pods...)
	var hosts []host
	err := cluster.EachNode(ctx, "", func(node *corev1.Node) { hosts = append(hosts, hostOf(node, labels)) })
	needsNodes := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !waitsOnlyForQuota(pod) })
	switch {
	case apierrors.IsForbidden(err) && !needsNodes:
		return &fleet{forbidden: true}, nil
	case err != nil:
		return nil, err
	}
	all := make([]*nodes.Node, len(hosts))
	for i := range hosts {
		all[i] = &hosts[i].Node
	}
	if err := cluster.Verify(ctx, all...); err != nil {
		return nil, err
	}
	return newFleet(hosts), nil
}

func newFleet(hosts []host) *fleet {
	f := &fleet{hosts: hosts, positions: map[string]int{}, reservations: map[types.UID]int{}, known: catalogOf(hosts), surveys: map[string]survey{}}
	for i, h := range hosts {
		f.positions[h.Name] = i
		if h.Reservation.For != "" {
			f.reservations[h.Reservation.For] = i
		}
		if h.State == nodes.Missing || h.State == nodes.Damaged {
			f.unreadable++
		}
	}
	return f
}

// hostOf keeps only the labels that have one of the keys.
func hostOf(node *corev1.Node, keys sets.Set[string]) host {
	labels := map[string]string{}
	for key := range keys {
		if value, found := node.Labels[key]; found {
			labels[key] = value
		}
	}
	return host{Node: nodes.Read(node), object: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: nodes.Taints(node)},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}}
}

// labelsAskedBy returns the keys by which the pods choose their nodes.
func labelsAskedBy(pods ...*corev1.Pod) sets.Set[string] {
	keys := sets.New[string]()
	for _, pod := range pods {
		for key := range pod.Spec.NodeSelector {
			keys.Insert(key)
		}
		for _, term := range requiredTerms(pod) {
			for _, expression := range term.MatchExpressions {
				keys.Insert(expression.Key)
			}
		}
	}
	return keys
}

func requiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// node returns the zero value if there is none of that name.
func (f *fleet) node(name string) nodes.Node {
	if i, found := f.positions[name]; found {
		return f.hosts[i].Node
	}
	return nodes.Node{}
}

func (f *fleet) hasFaultOn(node string) bool {
	return slices.ContainsFunc(f.node(node).Summary.Cards, isBroken)
}
