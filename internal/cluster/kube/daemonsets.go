package kube

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ProxyDaemonSets lists those that the user may see. Without a namespace it looks in all, or if
// that is forbidden, in the usual one.
func (c *Client) ProxyDaemonSets(ctx context.Context, namespace string) ([]appsv1.DaemonSet, error) {
	options := metav1.ListOptions{LabelSelector: proxyLabel}
	list, err := c.apps.DaemonSets(namespace).List(ctx, options)
	if namespace == "" && apierrors.IsForbidden(err) {
		list, err = c.apps.DaemonSets(proxyNamespace).List(ctx, options)
	}
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("list DaemonSets: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(set appsv1.DaemonSet) bool {
		pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
		return !runsProxy(pod) || !mountsHost(pod)
	}), nil
}
