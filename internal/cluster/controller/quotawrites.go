package controller

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/quota"
)

// Each patch here names the version of the object that was judged, and fails on any other.

// lift goes on after a failure, since the decision has left room for every one of the pods.
func (k *quotaKeeper) lift(ctx context.Context, namespace string, all []quota.Admission) (failures error) {
	unanswered := sets.New[types.UID]()
	held := sets.New[types.UID]()
	for _, a := range all {
		if err := k.hold(ctx, a.Hold, held); err != nil {
			failures = errors.Join(failures, unlessOutdated(err))
			continue
		}
		pod := a.Pod
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "spec": {"schedulingGates": [{"$patch": "delete", "name": %q}]}}`,
			pod.ResourceVersion, api.QuotaGate)
		_, err := k.client.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		switch {
		case err == nil:
			log.FromContext(ctx).V(1).Info("lifted a gate", "pod", pod.Name)
			quotaLiftsTotal.Inc()
		case unlessOutdated(err) != nil:
			if !isRefusal(err) {
				unanswered.Insert(pod.UID)
			}
			failures = errors.Join(failures, fmt.Errorf("lift the gate of the pod %s: %w", pod.Name, err))
		}
	}
	k.setLifting(namespace, unanswered)
	return failures
}

// isRefusal reports whether the API server has said that it made no change, as when a webhook objects.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// hold adds the claims to held, and skips those that it has.
func (k *quotaKeeper) hold(ctx context.Context, claims []*inventory.Claim, held sets.Set[types.UID]) error {
	for _, claim := range claims {
		if held.Has(claim.UID) {
			continue
		}
		if err := k.patchFinalizer(ctx, claim, "finalizers"); err != nil {
			return fmt.Errorf("hold the claim %s: %w", claim.Name, err)
		}
		held.Insert(claim.UID)
	}
	return nil
}

func (k *quotaKeeper) release(ctx context.Context, claims []*inventory.Claim) (failures error) {
	for _, claim := range claims {
		if err := k.patchFinalizer(ctx, claim, "$deleteFromPrimitiveList/finalizers"); unlessOutdated(err) != nil {
			failures = errors.Join(failures, fmt.Errorf("release the claim %s: %w", claim.Name, err))
		}
	}
	return failures
}

// patchFinalizer takes the key by which a strategic merge patch adds a finalizer, or removes it.
func (k *quotaKeeper) patchFinalizer(ctx context.Context, claim *inventory.Claim, key string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, %q: [%q]}}`, claim.ResourceVersion, key, api.QuotaFinalizer)
	_, err := k.client.ResourceV1().ResourceClaims(claim.Namespace).Patch(ctx, claim.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return err
}

// writeUsage keeps status.used. Kubernetes' own controller leaves a key alone that it does not know.
func (k *quotaKeeper) writeUsage(ctx context.Context, all []quota.Usage) (failures error) {
	for _, u := range all {
		q := u.Quota
		used := quota.Quantity(u.UsedMiB)
		_, hasKey := q.Hard[api.QuotaResource]
		written, wasWritten := q.Used[api.QuotaResource]
		if !hasKey || (wasWritten && used.Equal(written)) {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"used": {%q: %q}}}`, q.ResourceVersion, api.QuotaResource, used)
		_, err := k.client.CoreV1().ResourceQuotas(q.Namespace).Patch(ctx, q.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		if unlessOutdated(err) != nil {
			failures = errors.Join(failures, fmt.Errorf("write the status of the ResourceQuota %s: %w", q.Name, err))
		}
	}
	return failures
}

// unlessOutdated drops the error for an object that has changed or gone, since that brings another pass.
func unlessOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
