package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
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
	return eachItem(ctx, c.core.Events(namespace).List, metav1.ListOptions{FieldSelector: warnings}, visit)
}

// eachItem keeps only a few pages of a list in memory at a time.
func eachItem[List, Item runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}
