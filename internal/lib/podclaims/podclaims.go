// Package podclaims finds the ResourceClaims of a pod. It needs no client, so the kubectl plugin can use it too.
package podclaims

import corev1 "k8s.io/api/core/v1"

// Names returns the claims of a pod that has not finished.
func Names(pod *corev1.Pod) (claims []string) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	for _, c := range pod.Spec.ResourceClaims {
		if c.ResourceClaimName != nil {
			claims = append(claims, *c.ResourceClaimName)
		}
	}
	for _, c := range pod.Status.ResourceClaimStatuses {
		if c.ResourceClaimName != nil {
			claims = append(claims, *c.ResourceClaimName)
		}
	}
	if c := pod.Status.ExtendedResourceClaimStatus; c != nil {
		claims = append(claims, c.ResourceClaimName)
	}
	return claims
}
