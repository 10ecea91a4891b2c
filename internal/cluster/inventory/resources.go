package inventory

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources are a pod's requests or limits, or what a node can give.
type Resources struct {
	Basic
	// Other has the rest, such as huge pages and extended resources, sorted by name and without zeros.
	Other []Amount
}

// Basic has the resources that every node has. Memory and Storage are in bytes.
type Basic struct{ MilliCPU, Memory, Storage, Pods int64 }

// Amount is so much of one resource.
type Amount struct {
	Name  string
	Count int64
}

// maxAmount is above what any node has. A sum of the amounts of a node's pods cannot overflow.
const maxAmount = math.MaxInt64 >> 12

func resourcesOf(list corev1.ResourceList) (r Resources) {
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.MilliCPU = amountOf(quantity, resource.Milli)
		case corev1.ResourceMemory:
			r.Memory = amountOf(quantity, 0)
		case corev1.ResourceEphemeralStorage:
			r.Storage = amountOf(quantity, 0)
		case corev1.ResourcePods:
			r.Pods = amountOf(quantity, 0)
		default:
			if !quantity.IsZero() {
				r.Other = append(r.Other, Amount{Name: string(name), Count: amountOf(quantity, 0)})
			}
		}
	}
	slices.SortFunc(r.Other, func(a, b Amount) int { return cmp.Compare(a.Name, b.Name) })
	return r
}

// amountOf rounds up, and is at most maxAmount.
func amountOf(quantity resource.Quantity, scale resource.Scale) int64 {
	if quantity.AsApproximateFloat64() > maxAmount*math.Pow10(int(scale)) {
		return maxAmount
	}
	return quantity.ScaledValue(scale)
}

// Count returns the amount of one of the other resources.
func (r *Resources) Count(name string) int64 {
	for _, a := range r.Other {
		if a.Name == name {
			return a.Count
		}
	}
	return 0
}

// Plus returns the sum.
func (b Basic) Plus(other Basic) Basic {
	return Basic{MilliCPU: b.MilliCPU + other.MilliCPU, Memory: b.Memory + other.Memory, Storage: b.Storage + other.Storage, Pods: b.Pods + other.Pods}
}

// Minus returns the difference.
func (b Basic) Minus(other Basic) Basic {
	return Basic{MilliCPU: b.MilliCPU - other.MilliCPU, Memory: b.Memory - other.Memory, Storage: b.Storage - other.Storage, Pods: b.Pods - other.Pods}
}

// FitsIn ignores a resource that is not asked for, as the scheduler does.
func (b Basic) FitsIn(free Basic) bool {
	return b.MilliCPU <= max(free.MilliCPU, 0) && b.Memory <= max(free.Memory, 0) && b.Storage <= max(free.Storage, 0) && b.Pods <= free.Pods
}
