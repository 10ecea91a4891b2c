package kubeapi

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/util/podclaims"
)

// ClaimNames returns the claims of a pod that has not finished.
func ClaimNames(pod *corev1.Pod) []string { return podclaims.Names(pod) }
