package inventory

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// Node is any node, with or without a proxy.
type Node struct {
	Meta
	// Proxy has the summary, and how far to trust it.
	Proxy nodes.Node
	// Taints includes that of a cordoned node.
	Taints      []corev1.Taint
	Allocatable Resources
	Reservation reservation.State
	History     []reservation.Ended
	// labelled has only the name and the labels, for Kubernetes' helpers.
	labelled *corev1.Node
}

// ReadNode keeps no reference to the Node's large parts.
func ReadNode(node *corev1.Node) *Node {
	proxy := nodes.Read(node)
	n := &Node{
		Meta:        metaOf(node),
		Proxy:       proxy,
		Taints:      nodes.Taints(node),
		Allocatable: resourcesOf(node.Status.Allocatable),
		Reservation: proxy.Reservation,
		labelled:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}},
	}
	if text, annotated := node.Annotations[reservation.HistoryAnnotation]; annotated {
		n.History = reservation.ParseHistory(text)
	}
	return n
}

// Labels must not be changed.
func (n *Node) Labels() map[string]string { return n.labelled.Labels }
