package why

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// needs is what a pod asks of a node apart from its cards.
type needs struct {
	pod         types.UID
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	requests    corev1.ResourceList
}

func needsOf(pod *corev1.Pod) needs {
	return needs{
		pod:         pod.UID,
		affinity:    nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations: pod.Spec.Tolerations,
		requests:    resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}),
	}
}

// fingerprint is the same for two pods only if they have the same needs, apart from a node that is kept for one.
func fingerprint(pod *corev1.Pod) string {
	text, _ := json.Marshal(struct { // the type has nothing that can fail
		Selector    map[string]string
		Terms       []corev1.NodeSelectorTerm
		Tolerations []corev1.Toleration
		Requests    corev1.ResourceList
	}{
		Selector:    pod.Spec.NodeSelector,
		Terms:       requiredTerms(pod),
		Tolerations: pod.Spec.Tolerations,
		Requests:    resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}),
	})
	return string(text)
}

func (n needs) consider(h host) candidate {
	return candidate{host: h, barred: n.barred(h.object), tooSmall: n.tooSmall(h.object), kept: n.kept(h)}
}

// barred leaves out a reservation, which passes.
func (n needs) barred(node *corev1.Node) string {
	matches, _ := n.affinity.Match(node) // a malformed term matches nothing
	if !matches {
		return "its labels do not match the pod's nodeSelector or affinity"
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule && !isReservation(t) }
	taint, found := corev1helper.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, n.tolerations, hard, true)
	if !found {
		return ""
	}
	return cmp.Or(nodes.OutOfService(taint), "the pod does not tolerate the taint "+taint.ToString())
}

func (n needs) tooSmall(node *corev1.Node) string {
	for _, name := range slices.Sorted(maps.Keys(n.requests)) {
		want := n.requests[name]
		have, listed := node.Status.Allocatable[name]
		if listed && !strings.Contains(string(name), "/") && have.Cmp(want) < 0 {
			return fmt.Sprintf("the pod asks for %s of %s, and the whole node has %s", want.String(), name, have.String())
		}
	}
	return ""
}
