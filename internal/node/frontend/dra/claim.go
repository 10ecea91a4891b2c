package dra

import (
	resourceapi "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

// This file reads ResourceClaims.

// ourResults returns the devices of this driver that the scheduler has allocated to a claim.
func ourResults(claim *resourceapi.ResourceClaim) (ours []resourceapi.DeviceRequestAllocationResult) {
	if claim.Status.Allocation == nil {
		return nil
	}
	for _, r := range claim.Status.Allocation.Devices.Results {
		if r.Driver == api.Driver {
			ours = append(ours, r)
		}
	}
	return ours
}

// summarize returns a claim as the core of this node knows it.
func summarize(node string, claim *resourceapi.ResourceClaim) pool.Claim {
	c := pool.Claim{Name: claim.Namespace + "/" + claim.Name}
	for _, consumer := range claim.Status.ReservedFor {
		if consumer.Resource == "pods" {
			c.Pod = claim.Namespace + "/" + consumer.Name
			c.PodUID = string(consumer.UID)
			break
		}
	}
	const mib = 1 << 20
	for _, r := range ourResults(claim) {
		memory := r.ConsumedCapacity[api.MemoryCapacity]
		use := pool.Use{
			Request:   r.Request,
			Device:    r.Device,
			MemoryMiB: (memory.Value() + mib - 1) / mib,
			Admin:     r.AdminAccess != nil && *r.AdminAccess,
		}
		if r.Pool != node { // another node's device can have the same name
			use.Device = r.Pool + "/" + r.Device
		}
		c.Uses = append(c.Uses, use)
	}
	return c
}
