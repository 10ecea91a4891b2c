package overview

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file explains an install that selects no node, or none with a GPU.

// kubeletLabels say what a node is, so nobody should be told to set them.
var kubeletLabels = sets.New(corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelHostname)

// allIdle reports whether proxies run, and only on nodes without a GPU.
func allIdle(ours []*nodes.Node) bool {
	runs := func(n *nodes.Node) bool { return n.State == nodes.Current }
	works := func(n *nodes.Node) bool { return runs(n) && !n.NoGPU() }
	return slices.ContainsFunc(ours, runs) && !slices.ContainsFunc(ours, works)
}

// explainInstalls has a sentence for each DaemonSet of the proxy that selects no node. If all
// proxies are idle, it also has one for each that taints keep off some node.
func explainInstalls(ctx context.Context, cluster Cluster, namespace string, idle bool) ([]string, error) {
	daemonSets, err := cluster.ProxyDaemonSets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var suspects []*selection
	for _, set := range daemonSets {
		if idle || set.Status.DesiredNumberScheduled == 0 {
			suspects = append(suspects, newSelection(set))
		}
	}
	if len(suspects) == 0 {
		return nil, nil
	}
	err = cluster.EachNode(ctx, "", func(node *corev1.Node) {
		for _, s := range suspects {
			s.see(node)
		}
	})
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, s := range suspects {
		if !s.selectsNode || (idle && s.taints.Len() > 0) {
			lines = append(lines, s.explain())
		}
	}
	return lines, nil
}

// selection gathers what keeps one DaemonSet off the nodes.
type selection struct {
	namespace, name string
	affinity        nodeaffinity.RequiredNodeAffinity
	tolerations     []corev1.Toleration
	// wanted are the labels that it asks for.
	wanted labels.Set

	selectsNode bool
	// labelsWouldDo is set if some node would match once it had the wanted labels.
	labelsWouldDo bool
	// taints keep it off the nodes that match.
	taints sets.Set[string]
}

func newSelection(set appsv1.DaemonSet) *selection {
	spec := set.Spec.Template.Spec
	return &selection{
		namespace:   set.Namespace,
		name:        set.Name,
		affinity:    nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: spec}),
		tolerations: spec.Tolerations,
		wanted:      wantedLabels(spec),
		taints:      sets.New[string](),
	}
}

// wantedLabels returns those of the nodeSelector, and of the first term of the required affinity.
func wantedLabels(spec corev1.PodSpec) labels.Set {
	wanted := labels.Set{}
	for _, r := range firstTerm(spec.Affinity).MatchExpressions {
		switch {
		case r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0:
			wanted[r.Key] = r.Values[0]
		case r.Operator == corev1.NodeSelectorOpExists:
			wanted[r.Key] = "true"
		}
	}
	maps.Copy(wanted, spec.NodeSelector)
	maps.DeleteFunc(wanted, func(key, _ string) bool { return kubeletLabels.Has(key) })
	return wanted
}

func firstTerm(a *corev1.Affinity) corev1.NodeSelectorTerm {
	if a == nil || a.NodeAffinity == nil {
		return corev1.NodeSelectorTerm{}
	}
	required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) == 0 {
		return corev1.NodeSelectorTerm{}
	}
	return required.NodeSelectorTerms[0]
}

func (s *selection) see(node *corev1.Node) {
	if !s.matches(node) {
		labelled := &corev1.Node{ObjectMeta: node.ObjectMeta}
		labelled.Labels = labels.Merge(node.Labels, s.wanted)
		s.labelsWouldDo = s.labelsWouldDo || s.matches(labelled)
		return
	}
	taint, found := corev1helper.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, s.tolerations, repelsDaemonSets, true)
	if found {
		s.taints.Insert(taint.ToString())
	} else {
		s.selectsNode = true
	}
}

func (s *selection) matches(node *corev1.Node) bool {
	matches, _ := s.affinity.Match(node) // a malformed term matches nothing
	return matches
}

// repelsDaemonSets leaves out the taints that Kubernetes lets the pods of every DaemonSet tolerate,
// and those of a node that is merely down.
func repelsDaemonSets(taint *corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable:
		return false
	}
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}

func (s *selection) explain() string {
	start := fmt.Sprintf("the DaemonSet %s/%s selects no node", s.namespace, s.name)
	switch {
	case s.selectsNode:
		return fmt.Sprintf("the DaemonSet %s/%s has found no GPU, and is kept off the nodes that are tainted %s; "+
			"if those have GPUs, add their taint to its tolerations", s.namespace, s.name, term.Some(sets.List(s.taints), 4))
	case s.taints.Len() > 0:
		return fmt.Sprintf("%s: those with its labels are tainted %s; add that of the GPU nodes to its tolerations",
			start, term.Some(sets.List(s.taints), 4))
	case s.labelsWouldDo:
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(s.wanted)) {
			pairs = append(pairs, key+"="+s.wanted[key])
		}
		return fmt.Sprintf("%s; for each GPU node, run: kubectl label node NODE %s --overwrite", start, strings.Join(pairs, " "))
	}
	return fmt.Sprintf("%s: none matches its nodeSelector and affinity; see kubectl get daemonset --namespace %s %s -o yaml",
		start, s.namespace, s.name)
}
