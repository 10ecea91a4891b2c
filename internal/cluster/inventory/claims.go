package inventory

import (
	"cmp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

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
}

// Allocation is one device of a claim.
type Allocation struct {
	Node, Device string
	// MemoryMiB is what it takes of a memory device.
	MemoryMiB int64
}

// ReadClaim reduces one.
func ReadClaim(claim *resourcev1.ResourceClaim) *Claim {
	c := &Claim{Meta: metaOf(claim), Allocated: claim.Status.Allocation != nil}
	if len(claim.Spec.Devices.Constraints) > 0 {
		c.Unjudged = "constraints"
	}
	for _, request := range claim.Spec.Devices.Requests {
		c.Unjudged = cmp.Or(c.Unjudged, unjudgedOfRequest(request.Exactly))
		if r := request.Exactly; r != nil {
			count := min(max(r.Count, 1), maxAmount)
			memoryMiB := mibOf(amountOf(orZero(r.Capacity).Requests[api.MemoryCapacity], 0))
			c.Asks = append(c.Asks, Ask{Name: r.DeviceClassName, ByClass: true, Count: count, Largest: count, MemoryMiB: memoryMiB})
		}
	}
	for _, r := range orZero(claim.Status.Allocation).Devices.Results {
		if r.Driver == api.Driver && !orZero(r.AdminAccess) {
			memoryMiB := mibOf(amountOf(r.ConsumedCapacity[api.MemoryCapacity], 0))
			c.Devices = append(c.Devices, Allocation{Node: r.Pool, Device: r.Device, MemoryMiB: memoryMiB})
		}
	}
	return c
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

// Class is a DeviceClass of any driver.
type Class struct {
	Meta
	// Resource is the extended resource that it serves, if any.
	Resource string
}

// ReadClass reduces one.
func ReadClass(class *resourcev1.DeviceClass) *Class {
	return &Class{Meta: metaOf(class), Resource: orZero(class.Spec.ExtendedResourceName)}
}
