package drain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// uid is "" if the proxy gives none.
func (h hold) uid() string {
	if uid, ok := strings.CutPrefix(h.Name, api.UnnamedPodPrefix); ok {
		return uid
	}
	return h.UID
}

// mayBeOf goes by the name only if the hold has no UID.
func (h hold) mayBeOf(pod *corev1.Pod) bool {
	if h.uid() != "" {
		return h.uid() == uidOf(pod)
	}
	return h.Name == nameOf(pod)
}

// slotsAskedFor includes those of init containers, which the pod holds until it ends.
func slotsAskedFor(pod *corev1.Pod, resource string) int64 {
	request := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[corev1.ResourceName(resource)]
	return request.Value()
}

func asksForDevices(pod *corev1.Pod) bool {
	return len(nodes.Extended(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})))+len(pod.Spec.ResourceClaims) > 0
}

// admitting reports whether the kubelet may have yet to give the pod its devices.
func admitting(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses) == 0 && asksForDevices(pod)
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// uidOf returns the UID that the kubelet uses. A mirror pod carries its static pod's.
func uidOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// sortOut applies kubectl drain's rules. If one pod needs a flag that is not set, none is evicted.
func (d *drainer) sortOut(pods []*corev1.Pod) (evict, stay []*corev1.Pod, err error) {
	blocked := map[string][]string{}
	for _, pod := range pods {
		if stays(pod) {
			stay = append(stay, pod)
			d.outcomes.set(pod, outcomeStays, "")
		} else {
			evict = append(evict, pod)
		}
		objections := d.objections(pod)
		for _, why := range objections {
			blocked[why] = append(blocked[why], nameOf(pod))
		}
		if len(objections) > 0 {
			d.outcomes.set(pod, outcomeNeedsFlag, "cannot evict pods that "+strings.Join(objections, ", or that "))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(blocked)) {
		err = errors.Join(err, fmt.Errorf("cannot evict pods that %s: %s", why, strings.Join(blocked[why], ", ")))
	}
	return evict, stay, err
}

// stays reports whether an eviction would be in vain, because the pod would come back.
func stays(pod *corev1.Pod) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return static || (ofDaemonSet(pod) && pod.DeletionTimestamp == nil)
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// objections says which flags the pod needs that are not set. Each text goes on from "pods that".
func (o Options) objections(pod *corev1.Pod) (objections []string) {
	switch {
	case pod.DeletionTimestamp != nil:
		return nil
	case ofDaemonSet(pod) && !o.IgnoreDaemonSets:
		return []string{"belong to a DaemonSet (--ignore-daemonsets leaves them on the card)"}
	case stays(pod):
		return nil
	}
	if metav1.GetControllerOf(pod) == nil && !o.Force {
		objections = append(objections, "have no controller, so nothing would replace them (--force evicts them)")
	}
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	if hasEmptyDir && !o.DeleteEmptyDirData {
		objections = append(objections, "would lose the data of an emptyDir (--delete-emptydir-data evicts them)")
	}
	return objections
}
