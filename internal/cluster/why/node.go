package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// Candidate is a node, with what keeps one pod off it apart from its cards.
type Candidate struct {
	nodes.Node
	// barred says why the pod may not run there, whatever the cards have.
	barred string
	// tooSmall says of which of Kubernetes' own resources the pod asks for more than the whole node has.
	tooSmall string
}

// Consider keeps little of the Node, so that the candidates of a large cluster fit in memory.
func Consider(pod *corev1.Pod, node *corev1.Node) Candidate {
	return Candidate{Node: nodes.Read(node), barred: barred(pod, node), tooSmall: tooSmall(pod, node)}
}

func barred(pod *corev1.Pod, node *corev1.Node) string {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // a malformed term matches nothing
	if !matches {
		return "its labels do not match the pod's nodeSelector or affinity"
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	taint, found := corev1helper.FindMatchingUntoleratedTaint(klog.Logger{}, nodes.Taints(node), pod.Spec.Tolerations, hard, true)
	if !found {
		return ""
	}
	return cmp.Or(nodes.OutOfService(taint), "the pod does not tolerate the taint "+taint.ToString())
}

func tooSmall(pod *corev1.Pod, node *corev1.Node) string {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		want := requests[name]
		have, listed := node.Status.Allocatable[name]
		if listed && !strings.Contains(string(name), "/") && have.Cmp(want) < 0 {
			return fmt.Sprintf("the pod asks for %s of %s, and the whole node has %s", &want, name, &have)
		}
	}
	return ""
}

// outcome is a node's answer to a pod.
type outcome struct {
	cause            Cause
	resource, detail string
}

// permanence ranks the causes by how long they last. Any that is not listed passes as pods end, and ranks 0.
var permanence = map[Cause]int{
	"":          -4,
	hasRoom:     -3,
	otherPlugin: -2,
	noSummary:   -1,
	cordoned:    1,
	faulty:      1,
	tooMany:     2,
	tooLarge:    2,
	needsClaim:  2,
	notOffered:  3,
}

// judge returns the most lasting answer to any of the asks, so that nobody ends pods to make room for
// one that could never run there. Others are the pod's asks of other plugins.
func (c Candidate) judge(asks, others []ask) (worst outcome) {
	for _, a := range asks {
		if cause, detail := c.answer(a); permanence[cause] > permanence[worst.cause] {
			worst = outcome{cause: cause, resource: a.name, detail: detail}
		}
	}
	lacks := cmp.Or(c.tooSmall, c.lacks(others))
	switch {
	case c.barred != "" && worst.cause != notOffered:
		return outcome{cause: excluded, detail: c.barred}
	case lacks != "" && meaningOf(worst.cause).ours:
		return outcome{cause: excluded, detail: lacks}
	}
	return worst
}

func (c Candidate) lacks(asks []ask) string {
	for _, a := range asks {
		if !a.claim && c.Capacity[a.name] < a.count {
			return fmt.Sprintf("the pod asks for %s, and the whole node has %d", a, c.Capacity[a.name])
		}
	}
	return ""
}

func (c Candidate) answer(a ask) (Cause, string) {
	r := roomFor(a, c.Summary)
	counts := fmt.Sprintf("%d of %d are allocatable, used ones included", c.Allocatable[a.name], c.Capacity[a.name])
	lacksName := c.Capacity[a.name] == 0 || a.claim || c.retires(a.name)
	switch {
	case len(r.supplies) > 0 && c.State == nodes.Stale && (c.Allocatable[a.name] == 0 || !c.Summary.Stopped):
		return stale, c.Reason
	case len(r.supplies) > 0 && c.State == nodes.Current:
		if cause, detail := r.judge(c.Node); c.Summary.Omitted == 0 || cause == hasRoom {
			return cause, detail
		}
		return noSummary, fmt.Sprintf("the summary leaves out %d devices", c.Summary.Omitted)
	case lacksName && c.withholds() != "":
		return withheld, c.withholds()
	case lacksName:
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
			return "card " + nodes.Label(card) + " is withheld from an offer"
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
