// Package stuck is the command stuck-pods, which the Helm chart runs at an uninstall. It finds the pods that
// cannot end, or cannot restart a container, without the proxy. It only reads.
package stuck

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/manifests"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/paged"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// Report names pods as namespace/name.
type Report struct {
	withClaims, onOwnNames []string
	// unknownNodes have devices, and no summary that says which names are the proxy's.
	unknownNodes []string
	// unread says what the API server did not give.
	unread []string
}

// Release is the one that is uninstalled.
type Release struct {
	// DaemonSet has been deleted, but its pods may still be there.
	DaemonSet    types.NamespacedName
	NodeSelector string
}

// Find looks at the pods of the nodes that match the release's selector, unless another
// DaemonSet's proxy runs there. What it cannot read is noted in the report.
func Find(ctx context.Context, client kubernetes.Interface, release Release) Report {
	var r Report
	ownNames := map[string]sets.Set[string]{}
	unknownNodes := sets.New[string]()
	err := paged.Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: release.NodeSelector}, func(node *corev1.Node) {
		n := nodes.Read(node)
		ownNames[n.Name] = ownNamesOf(n.Summary)
		if n.State != nodes.Current && n.State != nodes.Stale && len(n.Capacity) > 0 {
			unknownNodes.Insert(n.Name)
		}
	})
	r.noteUnread("nodes", err)
	if len(ownNames) == 0 {
		return r
	}

	claims := sets.New[types.NamespacedName]()
	err = paged.Each(ctx, client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, func(c *resourceapi.ResourceClaim) {
		if hasOurDevice(c) {
			claims.Insert(types.NamespacedName{Namespace: c.Namespace, Name: c.Name})
		}
	})
	if !apierrors.IsNotFound(err) { // a cluster without DRA has no claims
		r.noteUnread("claims", err)
	}

	// These two have the pods by node.
	withClaims := map[string][]string{}
	onOwnNames := map[string][]string{}
	stillServed := sets.New[string]()
	err = paged.Each(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		node := pod.Spec.NodeName
		names, selected := ownNames[node]
		isOurs := func(claim string) bool {
			return claims.Has(types.NamespacedName{Namespace: pod.Namespace, Name: claim})
		}
		switch {
		case !selected || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case release.isAnotherProxy(pod):
			stillServed.Insert(node)
		case slices.ContainsFunc(podclaims.Names(pod), isOurs):
			withClaims[node] = append(withClaims[node], pod.Namespace+"/"+pod.Name)
		case asksFor(pod, names):
			onOwnNames[node] = append(onOwnNames[node], pod.Namespace+"/"+pod.Name)
		}
	})
	r.noteUnread("pods", err)

	for node := range sets.KeySet(ownNames).Difference(stillServed) {
		r.withClaims = append(r.withClaims, withClaims[node]...)
		r.onOwnNames = append(r.onOwnNames, onOwnNames[node]...)
	}
	r.unknownNodes = sets.List(unknownNodes.Difference(stillServed))
	return r
}

func (r Release) isAnotherProxy(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if pod.Labels["app.kubernetes.io/name"] != "share-proxy" || owner == nil || owner.Kind != "DaemonSet" {
		return false
	}
	set := types.NamespacedName{Namespace: pod.Namespace, Name: owner.Name}
	return set != r.DaemonSet && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func (r *Report) noteUnread(what string, err error) {
	if err != nil {
		r.unread = append(r.unread, fmt.Sprintf("list %s: %v", what, err))
	}
}

// ownNamesOf leaves out whole devices under a vendor's name, which that vendor's plugin can go on to serve.
func ownNamesOf(s summary.Node) sets.Set[string] {
	names := sets.New[string]()
	for _, c := range s.Cards {
		for _, o := range c.Offers {
			mayBeWhole := o.Kind == string(device.Exclusive) || o.Kind == summary.Retired
			if !mayBeWhole || !manifests.IsWellKnown(o.Name) {
				names.Insert(o.Name)
			}
		}
	}
	return names
}

func hasOurDevice(claim *resourceapi.ResourceClaim) bool {
	isOurs := func(d resourceapi.DeviceRequestAllocationResult) bool { return d.Driver == api.Driver }
	return claim.Status.Allocation != nil && slices.ContainsFunc(claim.Status.Allocation.Devices.Results, isOurs)
}

func asksFor(pod *corev1.Pod, names sets.Set[string]) bool {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name, count := range c.Resources.Limits {
			if names.Has(string(name)) && !count.IsZero() {
				return true
			}
		}
	}
	return false
}
