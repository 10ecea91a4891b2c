package inventory

import (
	"cmp"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
)

// Claim is a ResourceClaim of any driver.
type Claim struct {
	Meta
	// Asks has one for each request. It is complete only if Unjudged is empty.
	Asks []Ask
	// Unjudged names a part that only the scheduler can judge, as in "selectors".
	Unjudged  string
	Allocated bool
	// Devices are those of share-proxy that it holds. Admin access holds none.
	Devices []Allocation

	// Requests has the alternatives of each request, whatever Unjudged says. It lacks those for admin access.
	Requests [][]Alternative
	// Owner is the UID of its controller. FromScheduler is set if that pod's extended resources are what it asks for.
	Owner         types.UID
	FromScheduler bool
	// Held is set if it has [api.QuotaFinalizer].
	Held, Terminating bool
}

// Alternative is one way to satisfy a request.
type Alternative struct {
	Ask
	// All is set if it takes every device of a node that it selects, in place of Count.
	All bool
}

// Allocation is one device of a claim.
type Allocation struct {
	Node, Device string
	// MemoryMiB is what it takes of a memory device.
	MemoryMiB int64
}

// ReadClaim reduces one.
func ReadClaim(claim *resourcev1.ResourceClaim) *Claim {
	c := &Claim{
		Meta:          metaOf(claim),
		Allocated:     claim.Status.Allocation != nil,
		Owner:         orZero(metav1.GetControllerOfNoCopy(claim)).UID,
		FromScheduler: claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true",
		Held:          slices.Contains(claim.Finalizers, api.QuotaFinalizer),
		Terminating:   claim.DeletionTimestamp != nil,
	}
	if len(claim.Spec.Devices.Constraints) > 0 {
		c.Unjudged = "constraints"
	}
	for _, request := range claim.Spec.Devices.Requests {
		c.Unjudged = cmp.Or(c.Unjudged, unjudgedOfRequest(request.Exactly))
		var alternatives []Alternative
		for _, r := range request.FirstAvailable {
			alternatives = append(alternatives, alternativeOf(r.DeviceClassName, r.AllocationMode, r.Count, r.Capacity))
		}
		if r := request.Exactly; r != nil {
			only := alternativeOf(r.DeviceClassName, r.AllocationMode, r.Count, r.Capacity)
			c.Asks = append(c.Asks, only.Ask)
			if orZero(r.AdminAccess) {
				continue
			}
			alternatives = append(alternatives, only)
		}
		c.Requests = append(c.Requests, alternatives)
	}
	for _, r := range orZero(claim.Status.Allocation).Devices.Results {
		if r.Driver == api.Driver && !orZero(r.AdminAccess) {
			c.Devices = append(c.Devices, Allocation{Node: r.Pool, Device: r.Device, MemoryMiB: memoryOf(r.ConsumedCapacity)})
		}
	}
	return c
}

func alternativeOf(class string, mode resourcev1.DeviceAllocationMode, count int64, capacity *resourcev1.CapacityRequirements) Alternative {
	count = min(max(count, 1), maxAmount)
	return Alternative{
		Ask: Ask{Name: class, ByClass: true, Count: count, Largest: count, MemoryMiB: memoryOf(orZero(capacity).Requests)},
		All: mode == resourcev1.DeviceAllocationModeAll,
	}
}

// memoryOf returns MiB. A capacity's name may have the driver's domain before it.
func memoryOf(capacities map[resourcev1.QualifiedName]resource.Quantity) int64 {
	return mibOf(max(amountOf(capacities[api.MemoryCapacity], 0), amountOf(capacities[api.Driver+"/"+api.MemoryCapacity], 0)))
}

func unjudgedOfRequest(r *resourcev1.ExactDeviceRequest) string {
	switch {
	case r == nil:
		return "alternatives"
	case !strings.HasPrefix(r.DeviceClassName, api.ClassName("")):
		return "a DeviceClass that is not share-proxy's"
	case len(r.Selectors) > 0:
		return "selectors"
	case len(r.Tolerations) > 0:
		return "tolerations"
	case r.AllocationMode == resourcev1.DeviceAllocationModeAll:
		return "the allocationMode All"
	case orZero(r.AdminAccess):
		return "adminAccess"
	}
	for name := range orZero(r.Capacity).Requests {
		if name != api.MemoryCapacity {
			return "a capacity other than memory"
		}
	}
	return ""
}

// mibOf rounds up.
func mibOf(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }
