package fakedra

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Claim is an allocated ResourceClaim, and the pod of the same name that has it. It is read-only.
type Claim struct {
	Name, UID string
	Results   []Result
	// Lagged is set if the slices had changed since the state from which it was allocated.
	Lagged bool

	forced    bool
	reference reference
}

// Result is one device of a claim.
type Result struct {
	// Container counts the claim's requests from 0.
	Container int
	Device    Device
	MemoryMiB int64
	// Pool is set only to name another node's.
	Pool string
	// Admin is set for admin access.
	Admin bool
}

// reference is where a pod names its claim. Pods take the three ways in turn.
type reference int

const (
	inSpec reference = iota
	fromTemplate
	fromExtendedResource
	references
)

// PodUID returns the UID of the claim's pod.
func (c Claim) PodUID() string { return "pod-of-" + c.UID }

func requestName(container int) string { return fmt.Sprint("container-", container) }

func (c Claim) object() *resourceapi.ResourceClaim {
	allocation := &resourceapi.AllocationResult{}
	for _, r := range c.Results {
		result := resourceapi.DeviceRequestAllocationResult{
			Request: requestName(r.Container), Driver: Driver, Pool: cmp.Or(r.Pool, Node), Device: r.Device.Name, AdminAccess: &r.Admin,
		}
		if r.MemoryMiB > 0 {
			result.ConsumedCapacity = map[resourceapi.QualifiedName]resource.Quantity{"memory": *resource.NewQuantity(r.MemoryMiB<<20, resource.BinarySI)}
		}
		allocation.Devices.Results = append(allocation.Devices.Results, result)
	}
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: c.Name, UID: types.UID(c.UID)},
		Status: resourceapi.ResourceClaimStatus{
			Allocation: allocation, ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: c.Name, UID: types.UID(c.PodUID())}},
		},
	}
}

func (c Claim) pod() corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: c.Name, UID: types.UID(c.PodUID())}}
	pod.Spec.NodeName = Node
	switch c.reference {
	case inSpec:
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: &c.Name}}
	case fromTemplate:
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{ResourceClaimName: &c.Name}}
	default:
		pod.Status.ExtendedResourceClaimStatus = &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: c.Name}
	}
	return pod
}
