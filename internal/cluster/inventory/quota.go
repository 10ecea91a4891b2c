package inventory

import corev1 "k8s.io/api/core/v1"

// Quota is a ResourceQuota, with or without share-proxy's key.
type Quota struct {
	Meta
	Hard, Used corev1.ResourceList
}

// ReadQuota reduces one.
func ReadQuota(quota *corev1.ResourceQuota) *Quota {
	return &Quota{Meta: metaOf(quota), Hard: quota.Spec.Hard, Used: quota.Status.Used}
}
