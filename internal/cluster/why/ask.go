package why

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// ask is what a pod wants of one name.
type ask struct {
	// name is the resource's. For a class that no node's offer has, it is the class's.
	name string
	// claim is set if the pod asks through a DeviceClass, so that only DRA can serve it.
	claim bool
	// count is the pod's need as the scheduler counts it, and largest that of one container.
	count, largest int64
	// written is the count as the pod has it.
	written string
	// memoryMiB is what a claim wants of each of its devices.
	memoryMiB int64
}

func (a ask) String() string {
	if a.memoryMiB > 0 && a.count > 1 {
		return fmt.Sprintf("%d x %s of %s", a.count, term.Size(a.memoryMiB), a.name)
	}
	if a.memoryMiB > 0 {
		return fmt.Sprintf("%s of %s", term.Size(a.memoryMiB), a.name)
	}
	return a.written + " of " + a.name
}

// asksOf returns the pod's extended resources, and what its claims ask of share-proxy's classes.
// The offered names tell which name a class stands for.
func asksOf(pod *corev1.Pod, claims []resourcev1.ResourceClaim, offered []string) (asks []ask, notes []string) {
	addClass := func(class string, count, memoryMiB int64) {
		if strings.HasPrefix(class, api.ClassName("")) {
			asks = append(asks, classAsk(class, count, memoryMiB, offered))
		}
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	extended := nodes.Extended(requests)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		total := requests[name]
		class, isClass := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix)
		switch count := extended[string(name)]; {
		case isClass && !total.IsZero():
			addClass(class, total.Value(), 0)
		case count > 0:
			asks = append(asks, ask{name: string(name), count: count, largest: largestRequest(pod, name), written: total.String()})
		}
	}
	for _, claim := range claims {
		if claim.Status.Allocation != nil {
			notes = append(notes, fmt.Sprintf("The claim %s has its devices already, so the pod can run only where they are.", claim.Name))
			continue
		}
		for _, request := range claim.Spec.Devices.Requests {
			r := request.Exactly
			if !isPlain(r) || len(claim.Spec.Devices.Constraints) > 0 {
				notes = append(notes, fmt.Sprintf("The request %s of the claim %s has conditions or alternatives that only the scheduler can judge.",
					request.Name, claim.Name))
			}
			if r != nil {
				addClass(r.DeviceClassName, cmp.Or(r.Count, 1), memoryMiB(r.Capacity))
			}
		}
	}
	return asks, notes
}

// classAsk names the ask after the offer that the class stands for, if there is one.
func classAsk(class string, count, memoryMiB int64, offered []string) ask {
	a := ask{name: class, claim: true, count: count, largest: count, written: fmt.Sprint(count), memoryMiB: memoryMiB}
	if i := slices.IndexFunc(offered, func(name string) bool { return api.ClassName(name) == class }); i >= 0 {
		a.name = offered[i]
	}
	return a
}

// largestRequest returns the most that one container asks for.
func largestRequest(pod *corev1.Pod, name corev1.ResourceName) (largest int64) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		request := c.Resources.Requests[name]
		largest = max(largest, request.Value())
	}
	return largest
}

// isPlain reports whether a request is for a number of devices of one class, with no condition.
func isPlain(r *resourcev1.ExactDeviceRequest) bool {
	return r != nil && r.AllocationMode != resourcev1.DeviceAllocationModeAll && len(r.Selectors) == 0 && len(r.Tolerations) == 0
}

func memoryMiB(capacity *resourcev1.CapacityRequirements) int64 {
	if capacity == nil {
		return 0
	}
	bytes := capacity.Requests[api.MemoryCapacity]
	return divideUp(bytes.Value(), 1<<20)
}

func divideUp(n, by int64) int64 {
	if n <= 0 {
		return 0
	}
	return (n-1)/by + 1
}
