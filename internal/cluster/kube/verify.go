package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// Verify marks the current summaries whose proxy has left as stale. A proxy cannot say so itself if
// it is killed, or if an uninstall takes its permissions first. What the user may not read is not checked.
// It also notes where each running proxy has its config, and whether a container beside it fails.
func (c *Client) Verify(ctx context.Context, all ...*nodes.Node) error {
	byNamespace := map[string][]*nodes.Node{}
	var unchecked []*nodes.Node
	for _, n := range all {
		switch pod := n.Summary.Pod; {
		case n.State != nodes.Current:
		case pod != nil:
			byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], n)
		default:
			unchecked = append(unchecked, n)
		}
	}
	for namespace, group := range byNamespace {
		err := c.verifyByPods(ctx, namespace, group)
		switch {
		case apierrors.IsForbidden(err):
			unchecked = append(unchecked, group...)
		case err != nil:
			return err
		}
	}
	underDRA := slices.DeleteFunc(unchecked, func(n *nodes.Node) bool { return !n.Summary.UsesDRA() })
	if err := c.verifyBySlices(ctx, underDRA); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// VerifiedNode reads one node, and applies [Client.Verify].
func (c *Client) VerifiedNode(ctx context.Context, name string) (nodes.Node, error) {
	node, err := c.Node(ctx, name)
	if err != nil {
		return nodes.Node{}, err
	}
	n := nodes.Read(node)
	err = c.Verify(ctx, &n)
	return n, err
}

// proxyPod is the little that is kept of each pod.
type proxyPod struct {
	down    bool
	config  nodes.ConfigSource
	failing string
}

func (c *Client) verifyByPods(ctx context.Context, namespace string, group []*nodes.Node) error {
	var options metav1.ListOptions
	if len(group) == 1 {
		options.FieldSelector = onNode(group[0].Name)
	}
	byUID := map[string]proxyPod{}
	err := c.eachPod(ctx, namespace, options, func(pod *corev1.Pod) {
		byUID[string(pod.UID)] = proxyPod{down: proxyIsDown(pod), config: configSourceOf(pod), failing: failingContainer(pod)}
	})
	if err != nil {
		return err
	}
	for _, n := range group {
		pod, exists := byUID[n.Summary.Pod.UID]
		switch {
		case !exists:
			n.MarkStopped("the proxy's pod is gone")
		case pod.down:
			n.MarkStale("the proxy's container is not running")
		default:
			n.ConfigSource = pod.config
			n.FailingContainer = pod.failing
		}
	}
	return nil
}

// verifyBySlices relies on the kubelet, which deletes a driver's slices 30 s after the driver has left.
func (c *Client) verifyBySlices(ctx context.Context, group []*nodes.Node) error {
	if len(group) == 0 {
		return nil
	}
	published, err := c.Slices(ctx)
	if err != nil {
		return err
	}
	for _, n := range group {
		if published[n.Name] == nil {
			n.MarkStopped("it has devices under DRA, and the node has no ResourceSlice of them")
		}
	}
	return nil
}

// failingContainer names one that has been restarted, and is down again.
func failingContainer(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if c.RestartCount > 0 && c.State.Running == nil {
			return c.Name
		}
	}
	return ""
}

func proxyIsDown(pod *corev1.Pod) bool {
	state := proxyState(pod)
	return finished(pod) || (state != nil && state.Running == nil)
}
