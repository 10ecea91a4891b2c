// Package nodes reduces a Node to what it says about share-proxy, and judges how far to trust that.
package nodes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// State is that of a node's summary.
type State string

// The states.
const (
	Current State = "current"
	Stale   State = "stale"   // it can be read, and describes the past
	Damaged State = "damaged" // it cannot be read, or no proxy would have written it
	Missing State = "missing" // the Node has other keys of share-proxy, and no summary
	Absent  State = "absent"  // the Node has no key of share-proxy
)

// Node is small enough to keep for every node of a large cluster.
type Node struct {
	Name  string
	State State
	// Reason explains a state other than Current.
	Reason string
	Ready  bool
	// Unschedulable says why the node takes no new pod at all, if so.
	Unschedulable string
	// Reservation is present while the node is kept for a waiting pod.
	Reservation reservation.State
	// Summary is empty unless the state is Current or Stale.
	Summary summary.Node
	// Cordon has the entries of the annotation, whether or not the proxy has seen them.
	Cordon []string
	// Capacity and Allocatable have the extended resources of every plugin.
	Capacity, Allocatable map[string]int64

	// ConfigSource is known once the proxy's pod has been read, and ConfigMapRevision once that ConfigMap has.
	ConfigSource      ConfigSource
	ConfigMapRevision string
	// FailingContainer names a container of that pod which keeps exiting, if one does.
	FailingContainer string
}

// Read keeps no reference to the Node's large parts.
func Read(node *corev1.Node) Node {
	n := Node{
		Name:          node.Name,
		Ready:         isReady(node),
		Unschedulable: whyUnschedulable(node),
		Reservation:   reservation.Read(node),
		Cordon:        cordon.Split(node.Annotations[cordon.Annotation]),
		Capacity:      Extended(node.Status.Capacity),
		Allocatable:   Extended(node.Status.Allocatable),
	}
	n.Summary, n.State, n.Reason = readSummary(node)
	if n.State == Current {
		if reason := n.staleness(node); reason != "" {
			n.MarkStale(reason)
		}
	}
	if n.Summary.Stopped {
		n.MarkStopped(n.Reason)
	}
	return n
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// readSummary calls any summary Current that can be parsed.
func readSummary(node *corev1.Node) (s summary.Node, state State, reason string) {
	text, published := node.Annotations[summary.Annotation]
	if !published {
		if len(Keys(node.Labels))+len(Keys(node.Annotations)) == 0 {
			return s, Absent, "it has no label or annotation of share-proxy"
		}
		return s, Missing, "no proxy runs there, or its version, config or admission policy keeps it from writing " + summary.Annotation
	}
	s, err := summary.Parse(text)
	if err != nil {
		return s, Damaged, err.Error()
	}
	return s, Current, ""
}

// MarkStale notes that the proxy does not run just now.
func (n *Node) MarkStale(reason string) {
	n.State = Stale
	n.Reason = reason
}

// MarkStopped notes that the proxy has left. The vendor's container stops first, which says nothing about the cards.
func (n *Node) MarkStopped(reason string) {
	n.MarkStale(reason)
	n.Summary.Stopped = true
	for i, card := range n.Summary.Cards {
		if card.Fault == summary.VendorAway {
			n.Summary.Cards[i].Fault = ""
		}
	}
}

// staleness says why the summary describes the past, if it does. It has no time stamp, so the rest of the Node must show that.
func (n Node) staleness(node *corev1.Node) string {
	written := n.Summary.BootID
	now := node.Status.NodeInfo.BootID
	switch {
	case n.Summary.Stopped:
		return "the proxy has stopped"
	case written != "" && now != "" && written != now:
		return "the node has rebooted since it was written"
	case !n.Ready:
		return "the node is not Ready"
	}
	for _, card := range n.Summary.Cards {
		for _, o := range card.Offers {
			// A held slot counts as allocatable too, unless its card is faulty.
			healthy := o.Free > 0 || (o.Used > 0 && card.Fault == "" && o.Kind != summary.Retired)
			if o.Via == "" && healthy && n.Allocatable[o.Name] == 0 {
				return fmt.Sprintf("it has slots of %s, and the Node has none allocatable; the proxy is down, or a change is seconds old", o.Name)
			}
		}
	}
	return ""
}

// Incomplete reports whether the proxy may offer names that the summary lacks. A proxy that has
// only just started describes no card.
func (n Node) Incomplete() bool {
	mayBeStarting := n.State == Current && len(n.Summary.Cards) == 0 && !n.NoGPU()
	return n.State == Missing || n.State == Damaged || n.Summary.Omitted > 0 || mayBeStarting
}

// NoGPU reports whether the proxy is idle, or was when it last wrote, because the node has no GPU.
func (n Node) NoGPU() bool { return n.Summary.GPU == summary.GPUNone }

// Keys returns share-proxy's keys among labels or annotations, sorted.
func Keys(values map[string]string) (keys []string) {
	for key := range values {
		if strings.HasPrefix(key, api.Prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Extended returns the resources that a device plugin could offer.
func Extended(list corev1.ResourceList) map[string]int64 {
	counts := map[string]int64{}
	for name, quantity := range list {
		if strings.Contains(string(name), "/") && api.CheckResource(string(name)) == nil {
			counts[string(name)] = quantity.Value()
		}
	}
	return counts
}

// Label is a short name for a card, by which cordon knows it too.
func Label(card summary.Card) string {
	if card.Index != nil && card.Parent == "" {
		return strconv.Itoa(*card.Index)
	}
	return card.ID
}
