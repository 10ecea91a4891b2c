package why

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// PendingReport is the output of why -o json without an argument. Its keys are part of the product's interface.
type PendingReport struct {
	// Namespace is left out for all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Pods counts those in the groups, and WithoutDevice the Pending pods that are left out.
	Pods          int     `json:"pods"`
	WithoutDevice int     `json:"withoutDevice"`
	Groups        []Group `json:"groups"`
}

// askAboutPending fails without the pods, or if there are some, without the Nodes.
func askAboutPending(ctx context.Context, cluster Cluster, namespace string) (PendingReport, error) {
	r := PendingReport{Namespace: namespace, Groups: []Group{}}
	var pods []*corev1.Pod
	err := cluster.EachPendingPod(ctx, namespace, func(pod *corev1.Pod) {
		if asksForDevice(pod) {
			pods = append(pods, slim(pod))
		} else {
			r.WithoutDevice++
		}
	})
	if err != nil || len(pods) == 0 {
		return r, err
	}
	f, err := readFleet(ctx, cluster, pods...)
	if err != nil {
		return r, err
	}
	r.Pods = len(pods)
	r.Groups = explainInGroups(ctx, cluster, namespace, pods, f)
	return r, nil
}

// asksForDevice does not go by what the nodes offer, since a misspelt name needs explaining most.
func asksForDevice(pod *corev1.Pod) bool {
	for name, count := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.Contains(string(name), "/") && !count.IsZero() {
			return true
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}
