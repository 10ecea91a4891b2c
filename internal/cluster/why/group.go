package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Group is pods that ask for the same, and have the same explanation. Its keys are part of the product's interface.
type Group struct {
	// Pods has namespace/name of each.
	Pods []string `json:"pods"`
	// Explanation is that of the first pod. Each of its findings lists only a few nodes.
	Explanation Report `json:"explanation"`
}

// explainInGroups takes the namespace of the pods, or "" for all. The largest group comes first.
func explainInGroups(ctx context.Context, cluster Cluster, namespace string, pods []*corev1.Pod, f *fleet) []Group {
	f.brief = true
	reader := readInBulk(ctx, cluster, namespace, pods)
	groups := []Group{}
	positions := map[string]int{}
	firsts := map[string]*corev1.Pod{}
	for _, pod := range pods {
		r := explain(gather(ctx, reader, pod, f))
		key := r.groupKey(pod.Namespace)
		i, found := positions[key]
		if !found {
			i = len(groups)
			positions[key] = i
			firsts[r.Pod] = pod
			groups = append(groups, Group{Explanation: r})
		}
		groups[i].Pods = append(groups[i].Pods, r.Pod)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(len(b.Pods), len(a.Pods)) })
	a := newAdviser(cluster, f)
	for i, g := range groups {
		a.advise(ctx, &groups[i].Explanation, firsts[g.Explanation.Pod])
	}
	return groups
}

// groupKey leaves out what differs between pods that have the same reason: their names, and the
// counts and times in others' messages.
func (r Report) groupKey(namespace string) string {
	var key strings.Builder
	fmt.Fprintf(&key, "%q %t %q %q", r.Phase, r.deleted, r.Asks, r.Conclusion)
	for _, f := range r.Findings {
		fmt.Fprintf(&key, "%q %q %q %q %q %d", f.Code, f.Resource, f.Message, f.Fix, f.Nodes, f.OmittedNodes)
	}
	// These name an object, and another namespace can have its own of that name.
	if r.has(noClaim, noTemplate, quota) {
		fmt.Fprintf(&key, "%q", namespace)
	}
	// If the cause lies elsewhere, only those messages tell one reason from another.
	if r.Verdict != Ours {
		fmt.Fprintf(&key, "%q %q", schedulerReasons(r.Scheduler), kubeletReason(r.Kubelet))
	}
	return key.String()
}
