package why

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/view/summary"
)

// Candidate is a node as one pod meets it.
type Candidate struct {
	nodes.Node
	// barred says why the pod may not run there, whatever the cards have.
	barred string
}

// outOfService explains the taints that no pod should be made to tolerate.
var outOfService = map[string]string{
	corev1.TaintNodeUnschedulable: "the whole node is cordoned",
	corev1.TaintNodeNotReady:      "the node is not Ready",
	corev1.TaintNodeUnreachable:   "the node is not Ready",
}

// Consider keeps little of the Node, so that a whole cluster's fit in memory.
func Consider(pod *corev1.Pod, node *corev1.Node) Candidate {
	c := Candidate{Node: nodes.Read(node)}
	taints := node.Spec.Taints
	if node.Spec.Unschedulable {
		taints = append([]corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}, taints...)
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches { // a malformed term matches nothing
		c.barred = "its labels do not match the pod's nodeSelector or affinity"
	} else if taint, found := corev1helper.FindMatchingUntoleratedTaint(klog.Logger{}, taints, pod.Spec.Tolerations, hard, true); found {
		c.barred = cmp.Or(outOfService[taint.Key], "the pod does not tolerate the taint "+taint.ToString())
	}
	return c
}

// outcome is a node's answer to a pod.
type outcome struct {
	cause            Cause
	resource, detail string
}

// judge returns the weightiest answer to any of the asks. A node that lacks a name, or bars the pod,
// is no use whatever its cards have.
func (c Candidate) judge(asks []ask) (worst outcome) {
	// Any cause that is not listed is an obstacle on the cards, and weighs 0.
	weight := map[Cause]int{"": -4, hasRoom: -3, otherPlugin: -2, noSummary: -1, notOffered: 1}
	for _, a := range asks {
		if cause, detail := c.answer(a); weight[cause] > weight[worst.cause] {
			worst = outcome{cause, a.name, detail}
		}
	}
	if c.barred != "" && worst.cause != notOffered {
		return outcome{cause: excluded, detail: c.barred}
	}
	return worst
}

func (c Candidate) answer(a ask) (Cause, string) {
	r := roomFor(a, c.Summary)
	counts := fmt.Sprintf("%d of %d are allocatable, used ones included", c.Allocatable[a.name], c.Capacity[a.name])
	switch listed := c.Capacity[a.name] > 0 && !a.claim; {
	case len(r.supplies) > 0 && c.State == nodes.Stale && (c.Allocatable[a.name] == 0 || !c.Summary.Stopped):
		return stale, c.Reason
	case len(r.supplies) > 0 && c.State == nodes.Current:
		if cause, detail := r.judge(c.Node); c.Summary.Omitted == 0 || cause == hasRoom {
			return cause, detail
		}
		return noSummary, fmt.Sprintf("the summary leaves out %d devices", c.Summary.Omitted)
	case !listed && c.withholds() != "":
		return withheld, c.withholds()
	case !listed || c.retires(a.name):
		return notOffered, ""
	case c.Incomplete():
		return noSummary, counts
	}
	return otherPlugin, counts
}

// withholds says what shows that the proxy offers less than its config says, if anything does.
func (c Candidate) withholds() string {
	if c.State != nodes.Current || c.Summary.Problems == 0 {
		return ""
	}
	for _, card := range c.Summary.Cards {
		if card.Withheld {
			return "card " + nodes.Label(card) + " is withheld"
		}
	}
	if len(c.Summary.Cards) == 0 {
		return "no vendor's plugin lists a device"
	}
	return ""
}

// retires reports whether the node lists the name only for the pods that still have it.
func (c Candidate) retires(name string) bool {
	for _, card := range c.Summary.Cards {
		for _, o := range card.Offers {
			if o.Name == name && o.Kind == summary.Retired {
				return c.State == nodes.Current
			}
		}
	}
	return false
}
