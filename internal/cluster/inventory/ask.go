package inventory

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Ask is what a pod wants of one resource name or DeviceClass. It may well be another plugin's.
type Ask struct {
	// Name is the resource's, or if ByClass is set, the class's.
	Name    string
	ByClass bool
	// Count is the whole pod's need, and Largest that of one container. By class they count devices.
	Count, Largest int64
	// MemoryMiB is what a claim wants of each of its devices, or 0.
	MemoryMiB int64
}

// Units returns how many units of that size a claim takes of each memory device. Without a size it takes one.
func (a Ask) Units(unitMiB int64) int64 { return max(1, (a.MemoryMiB+unitMiB-1)/unitMiB) }

func asksOf(pod *corev1.Pod, requests []Amount) (asks []Ask) {
	for _, total := range requests {
		a := Ask{Count: total.Count}
		a.Name, a.ByClass = strings.CutPrefix(total.Name, resourcev1.ResourceDeviceClassPrefix)
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			a.Largest = max(a.Largest, amountOf(c.Resources.Requests[corev1.ResourceName(total.Name)], 0))
		}
		asks = append(asks, a)
	}
	return asks
}
