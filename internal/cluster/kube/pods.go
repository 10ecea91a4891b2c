package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// Pod reads one.
func (c *Client) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return c.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
}

// PodsIn lists a namespace's pods.
func (c *Client) PodsIn(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	return c.pods(ctx, namespace, metav1.ListOptions{})
}

// PodsOn lists a node's pods.
func (c *Client) PodsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	return c.pods(ctx, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: onNode(node)})
}

// EachPod visits the pods of a namespace, or of all if it is empty. A label selector and a name narrow that,
// unless they are empty. Only a few pages are in memory at a time.
func (c *Client) EachPod(ctx context.Context, namespace, selector, name string, visit func(*corev1.Pod)) error {
	options := metav1.ListOptions{LabelSelector: selector}
	if name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
	return c.eachPod(ctx, namespace, options, visit)
}

func (c *Client) pods(ctx context.Context, namespace string, options metav1.ListOptions) (pods []corev1.Pod, _ error) {
	err := c.eachPod(ctx, namespace, options, func(pod *corev1.Pod) { pods = append(pods, *pod) })
	return pods, err
}

// eachPod keeps only a few pages in memory at a time.
func (c *Client) eachPod(ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod)) error {
	if err := paged.Each(ctx, c.core.Pods(namespace).List, options, visit); err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	return nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func onNode(node string) string { return fields.OneTermEqualSelector("spec.nodeName", node).String() }

// Events lists those about a pod.
func (c *Client) Events(ctx context.Context, pod *corev1.Pod) ([]corev1.Event, error) {
	about := fields.OneTermEqualSelector("involvedObject.uid", string(pod.UID)).String()
	list, err := c.core.Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: about})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Evict asks once. It names the pod's UID, so it fails with a conflict on a newer pod of the same name.
// A negative grace period stands for the pod's own.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod, graceSeconds int64, dryRun DryRun) error {
	if dryRun == DryRunClient {
		return nil
	}
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun.option()}
	if graceSeconds >= 0 {
		options.GracePeriodSeconds = &graceSeconds
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}
	return c.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}
