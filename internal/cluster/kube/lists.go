package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// This file reads lists that can be as large as the cluster, and has the API server filter them.

// EachPendingPod visits those of a namespace, or of all if it is empty.
func (c *Client) EachPendingPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	pending := fields.OneTermEqualSelector("status.phase", string(corev1.PodPending)).String()
	return c.eachPod(ctx, namespace, metav1.ListOptions{FieldSelector: pending}, visit)
}

// EachWarning visits the Events of that type in a namespace, or in all if it is empty.
func (c *Client) EachWarning(ctx context.Context, namespace string, visit func(*corev1.Event)) error {
	warnings := fields.OneTermEqualSelector("type", corev1.EventTypeWarning).String()
	return paged.Each(ctx, c.core.Events(namespace).List, metav1.ListOptions{FieldSelector: warnings}, visit)
}
