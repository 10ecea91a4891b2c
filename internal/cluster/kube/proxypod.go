package kube

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What the shipped manifests call the proxy's pods.
const (
	proxyLabel     = "app.kubernetes.io/name=share-proxy"
	proxyContainer = "share-proxy"
	proxyImage     = "share-proxy"
	proxyNamespace = "share-proxy"
)

// Proxies returns namespace/name of the proxy's pod for each node that has one, or is about to.
// It looks in all namespaces, and counts a pod whose DaemonSet was deleted without it too.
func (c *Client) Proxies(ctx context.Context) (map[string]string, error) {
	pods, err := c.pods(ctx, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: proxyLabel})
	byNode := map[string]string{}
	for i := range pods {
		if pod := &pods[i]; runsProxy(pod) {
			byNode[cmp.Or(pod.Spec.NodeName, meantFor(pod))] = pod.Namespace + "/" + pod.Name
		}
	}
	return byNode, err
}

// proxyOn finds a node's proxy. Without a namespace it looks in all, or if that is forbidden, in the usual one.
func (c *Client) proxyOn(ctx context.Context, node, namespace string) (*corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: proxyLabel, FieldSelector: onNode(node)}
	pods, err := c.pods(ctx, namespace, options)
	if namespace == "" && apierrors.IsForbidden(err) {
		pods, err = c.pods(ctx, proxyNamespace, options)
	}
	if err != nil {
		return nil, err
	}
	return onlyProxy(pods, node)
}

// onlyProxy refuses to guess, since drain evicts the pods that the proxy names.
func onlyProxy(pods []corev1.Pod, node string) (proxy *corev1.Pod, err error) {
	var found []string
	for i := range pods {
		if pod := &pods[i]; isProxy(pod) {
			proxy = pod
			found = append(found, pod.Namespace+"/"+pod.Name)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("no pod of share-proxy's DaemonSet runs on %s; see kubectl get pods --all-namespaces -l %s", node, proxyLabel)
	case 1:
		return proxy, nil
	}
	return nil, fmt.Errorf("several pods on %s look like share-proxy: %s; choose one with --proxy-namespace", node, strings.Join(found, ", "))
}

// isProxy asks for more than the label. Any user can copy that and the owner, but Pod Security
// keeps ordinary users from mounting the host's directories, which every proxy does.
func isProxy(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return runsProxy(pod) && owner != nil && owner.Kind == "DaemonSet" && mountsHost(pod)
}

// MayBeProxy recognises a proxy under other manifests, by the name of its container or image. That is
// enough to refuse an act, and never to believe the pod.
func MayBeProxy(pod *corev1.Pod) bool {
	named := func(c corev1.Container) bool {
		return c.Name == proxyContainer || strings.HasPrefix(path.Base(c.Image), proxyImage)
	}
	return !finished(pod) && mountsHost(pod) && slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), named)
}

func mountsHost(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
}

func runsProxy(pod *corev1.Pod) bool { return !finished(pod) && proxyContainerOf(&pod.Spec) != nil }

// proxyContainerOf returns nil for a pod without the proxy's container.
func proxyContainerOf(spec *corev1.PodSpec) *corev1.Container {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if c.Name == proxyContainer {
			return &c
		}
	}
	return nil
}

// proxyState returns the state of the proxy's container, or nil if the kubelet has reported none.
func proxyState(pod *corev1.Pod) *corev1.ContainerState {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.Name == proxyContainer {
			return &c.State
		}
	}
	return nil
}

// meantFor returns the node of a DaemonSet's pod that is not yet bound.
func meantFor(pod *corev1.Pod) string {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
