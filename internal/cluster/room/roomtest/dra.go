package roomtest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/api"
)

// templateName is that of a template in each namespace. Its content does not matter.
const templateName = "memory"

func eachClass(visit func(runtime.Object)) {
	for _, name := range offers {
		class := &resourcev1.DeviceClass{ObjectMeta: meta("", api.ClassName(name))}
		if name != Memory {
			class.Spec.ExtendedResourceName = &name
		}
		visit(class)
	}
}

func deviceName(card int, name string, number int) string {
	return fmt.Sprintf("%s-%d-%d", api.Slug(name), card, number)
}

func gib(count int64) resource.Quantity { return *resource.NewQuantity(count<<30, resource.BinarySI) }

// slice has all the node's devices, and leaves out the counters.
func (n *Node) slice() *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: meta("", n.Name+"-devices"), Spec: resourcev1.ResourceSliceSpec{
		Driver:   api.Driver,
		NodeName: &n.Name,
		Pool:     resourcev1.ResourcePool{Name: n.Name, Generation: 1, ResourceSliceCount: 1},
	}}
	for card := range n.CardGiB {
		slice.Spec.Devices = append(slice.Spec.Devices, n.device(card, Whole, 0), n.device(card, Memory, 0))
		for number := range Replicas {
			slice.Spec.Devices = append(slice.Spec.Devices, n.device(card, Shared, number))
		}
	}
	return slice
}

func (n *Node) device(card int, name string, number int) resourcev1.Device {
	share := resource.NewMilliQuantity(1000, resource.DecimalSI)
	if name == Shared {
		share.SetMilli(1000 / Replicas)
	}
	d := resourcev1.Device{
		Name: deviceName(card, name, number),
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			api.ResourceAttribute: {StringValue: &name},
			api.IDAttribute:       {StringValue: new(n.CardID(card))},
			api.MemoryAttribute:   {IntValue: new(n.CardGiB[card] << 10)},
		},
		ConsumesCounters: []resourcev1.DeviceCounterConsumption{
			{CounterSet: fmt.Sprint("card-", card), Counters: map[string]resourcev1.Counter{"share": {Value: *share}}},
		},
	}
	if name == Memory {
		d.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
			api.MemoryCapacity: {Value: gib(n.CardGiB[card]), RequestPolicy: &resourcev1.CapacityRequestPolicy{Default: new(gib(1))}},
		}
	}
	return d
}

// addClaim gives the pod a claim from a template, or the one that the scheduler makes from its limits.
// Taken counts the replicas that each card has given.
func (n *Node) addClaim(pod *corev1.Pod, p *Pod, taken map[int]int) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: meta(p.Namespace, p.Name+"-claim")}
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: api.ClassName(p.Ask.Name), Count: int64(p.Ask.pieces())}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}
	var memory map[resourcev1.QualifiedName]resource.Quantity
	if p.ByClaim {
		memory = map[resourcev1.QualifiedName]resource.Quantity{api.MemoryCapacity: gib(p.Ask.Count)}
		request.Capacity = &resourcev1.CapacityRequirements{Requests: memory}
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new(templateName)}}
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: &claim.Name}}
	} else {
		pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: claim.Name}
	}
	if len(p.OnCards) > 0 {
		claim.Status.Allocation = &resourcev1.AllocationResult{}
	}
	for _, card := range p.OnCards {
		result := resourcev1.DeviceRequestAllocationResult{Driver: api.Driver, Pool: n.Name, Device: deviceName(card, p.Ask.Name, taken[card]), ConsumedCapacity: memory}
		claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results, result)
		if p.Ask.Name == Shared {
			taken[card]++
		}
	}
	return claim
}
