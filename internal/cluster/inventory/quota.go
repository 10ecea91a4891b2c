package inventory

import corev1 "k8s.io/api/core/v1"

// Quota is a ResourceQuota, with or without share-proxy's key.
type Quota struct {
	Meta
	Hard, Used corev1.ResourceList
	// Scopes has those of spec.scopes and of spec.scopeSelector. A pod must match all of them.
	Scopes []corev1.ScopedResourceSelectorRequirement
}

// ReadQuota reduces one.
func ReadQuota(quota *corev1.ResourceQuota) *Quota {
	q := &Quota{Meta: metaOf(quota), Hard: quota.Spec.Hard, Used: quota.Status.Used}
	for _, scope := range quota.Spec.Scopes {
		q.Scopes = append(q.Scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	q.Scopes = append(q.Scopes, orZero(quota.Spec.ScopeSelector).MatchExpressions...)
	return q
}

// Reference is what an Event about the quota needs.
func (q *Quota) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "ResourceQuota", Namespace: q.Namespace, Name: q.Name, UID: q.UID}
}
