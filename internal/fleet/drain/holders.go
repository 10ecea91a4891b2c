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

	"github.com/share-proxy/share-proxy/internal/fleet/live"
	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/util/cordon"
	"github.com/share-proxy/share-proxy/internal/util/podclaims"
)

// unnamed stands for a holder whose pod the proxy does not know yet.
const unnamed = "(starting)"

// card is what the proxy says of the devices that an entry names.
type card struct {
	// listed is set if the proxy has the card, and knows what pods hold.
	listed, cordoned, viaDRA bool
	ids                      map[string]bool
	// prepared has the proxy's claims on any card.
	prepared map[string]bool
	// holders are namespace/name, uid:<UID>, or empty for a pod that is being admitted.
	holders, claims map[string]bool
}

func cardIn(report live.Report, entry string) card {
	c := card{cordoned: true, ids: map[string]bool{}, prepared: map[string]bool{}, holders: map[string]bool{}, claims: map[string]bool{}}
	for _, d := range report.Devices {
		for _, claim := range d.Claims {
			c.prepared[claim] = true
		}
	}
	for _, i := range cordon.Match(entry, report.Cards()) {
		d := report.Devices[i]
		c.listed, c.ids[d.ID], c.cordoned = !report.HoldsUnknown, true, c.cordoned && (d.Cordoned || d.Health == "gone")
		for _, claim := range d.Claims {
			c.claims[claim] = true
		}
		for _, o := range d.Offers {
			c.viaDRA = c.viaDRA || o.Via != ""
			// The pod that a claim is shown with may have left it, and another may have its name.
			for _, holder := range o.Pods {
				if len(d.Claims) == 0 {
					c.holders[holder.Name] = true
				}
			}
		}
	}
	return c
}

// beyond returns the holders other than these pods.
func (c card) beyond(pods []*corev1.Pod) (others []string) {
	for _, holder := range slices.Sorted(maps.Keys(c.holders)) {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return holder == nameOf(pod) || holder == uidOf(pod) }) {
			others = append(others, cmp.Or(holder, unnamed))
		}
	}
	return others
}

// heldBy goes by the proxy's word only for a pod that asks for a device.
func (c card) heldBy(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return c.claimedBy(pod) || asksForDevices(pod) && (c.holders[nameOf(pod)] || c.holders[uidOf(pod)])
}

func (c card) claimedBy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(podclaims.Names(pod), func(claim string) bool { return c.claims[pod.Namespace+"/"+claim] })
}

func asksForDevices(pod *corev1.Pod) bool {
	return len(nodes.Extended(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})))+len(pod.Spec.ResourceClaims) > 0
}

// admitting reports whether the pod can be the holder that has no name yet.
func admitting(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && len(pod.Status.ContainerStatuses) == 0 && asksForDevices(pod)
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// uidOf is how the proxy shows a pod whose name it does not know. A mirror pod carries its static pod's UID.
func uidOf(pod *corev1.Pod) string {
	return "uid:" + cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// sortOut applies kubectl drain's rules. If one pod needs a flag that is not set, none is evicted.
func (o Options) sortOut(pods []*corev1.Pod) (evict, stay []*corev1.Pod, err error) {
	blocked := map[string][]string{}
	for _, pod := range pods {
		owner := metav1.GetControllerOf(pod)
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		daemon := owner != nil && owner.Kind == "DaemonSet"
		block := func(applies bool, why string) {
			if applies && pod.DeletionTimestamp == nil {
				blocked[why] = append(blocked[why], nameOf(pod))
			}
		}
		if static || daemon && pod.DeletionTimestamp == nil {
			block(daemon && !o.IgnoreDaemonSets, "belong to a DaemonSet (--ignore-daemonsets leaves them on the card)")
			stay = append(stay, pod)
			continue
		}
		block(owner == nil && !o.Force, "have no controller, so nothing would replace them (--force evicts them)")
		block(!o.DeleteEmptyDirData && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }),
			"would lose the data of an emptyDir (--delete-emptydir-data evicts them)")
		evict = append(evict, pod)
	}
	for _, why := range slices.Sorted(maps.Keys(blocked)) {
		err = errors.Join(err, fmt.Errorf("cannot evict pods that %s: %s", why, strings.Join(blocked[why], ", ")))
	}
	return evict, stay, err
}
