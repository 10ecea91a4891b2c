//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/api"
)

// claimRequest is the name of each claim's one request.
const claimRequest = "container-0-request-0"

// device is a published device, with the UUID of its card.
type device struct{ name, card string }

// claimClient plays the scheduler, which allocates claims, and the kubelet, which has them prepared.
// Each pod has one claim, of its own name.
type claimClient struct {
	driver draapi.DRAPluginClient
	api    *resourceAPI
	cdiDir string
	// free is a queue, so that claims go round all the devices.
	free []device
}

// preparedClaim is a claim that holds a device.
type preparedClaim struct {
	ref    *draapi.Claim
	device device
	// cdiName is the CDI device that its container would get.
	cdiName string
	took    time.Duration
}

// prepare gives the next free device to a pod, and times the kubelet's call.
func (c *claimClient) prepare(ctx context.Context, pod string) (preparedClaim, error) {
	p := preparedClaim{ref: &draapi.Claim{Namespace: metav1.NamespaceDefault, Name: pod, Uid: "uid-of-" + pod}, device: c.free[0]}
	c.free = c.free[1:]
	c.api.addClaim(allocatedClaim(p.ref, p.device))
	begun := time.Now()
	reply, err := c.driver.NodePrepareResources(ctx, &draapi.NodePrepareResourcesRequest{Claims: []*draapi.Claim{p.ref}})
	p.took = time.Since(begun)
	if err != nil {
		return p, fmt.Errorf("prepare %s: %w", pod, err)
	}
	result := reply.Claims[p.ref.Uid]
	if result.GetError() != "" || len(result.GetDevices()) != 1 {
		return p, fmt.Errorf("the reply for %s is %v, want one device and no error", pod, reply)
	}
	got := result.Devices[0]
	if got.PoolName != nodeName || got.DeviceName != p.device.name || !slices.Equal(got.RequestNames, []string{claimRequest}) || len(got.CdiDeviceIds) != 1 {
		return p, fmt.Errorf("the reply for %s is %v, want %s for its request, with one CDI device", pod, reply, p.device.name)
	}
	p.cdiName = got.CdiDeviceIds[0]
	return p, c.checkPrepared(p)
}

// checkPrepared fails unless the claim's container would see its card.
func (c *claimClient) checkPrepared(p preparedClaim) error {
	devices, err := readCDIDevices(c.cdiDir)
	if env := devices[p.cdiName].Env; err == nil && !slices.Contains(env, "NVIDIA_VISIBLE_DEVICES="+p.device.card) {
		err = fmt.Errorf("the CDI device %s sets %q, which does not name its card %s", p.cdiName, env, p.device.card)
	}
	return err
}

// unprepare ends the claim, and frees its device.
func (c *claimClient) unprepare(ctx context.Context, p preparedClaim) error {
	reply, err := c.driver.NodeUnprepareResources(ctx, &draapi.NodeUnprepareResourcesRequest{Claims: []*draapi.Claim{p.ref}})
	if err != nil {
		return fmt.Errorf("unprepare %s: %w", p.ref.Name, err)
	}
	if result := reply.Claims[p.ref.Uid]; result == nil || result.Error != "" {
		return fmt.Errorf("the reply to unpreparing %s is %v, want a result with no error", p.ref.Name, reply)
	}
	c.api.deleteClaim(p.ref.Name)
	c.free = append(c.free, p.device)
	devices, err := readCDIDevices(c.cdiDir)
	if _, left := devices[p.cdiName]; left {
		return fmt.Errorf("the CDI device %s has outlived its claim", p.cdiName)
	}
	return err
}

// readCDIDevices returns what a container runtime would find, by qualified name.
func readCDIDevices(dir string) (map[string]cdispec.ContainerEdits, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	devices := map[string]cdispec.ContainerEdits{}
	for _, file := range files {
		var spec cdispec.Spec
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err == nil {
			err = json.Unmarshal(text, &spec)
		}
		if err != nil {
			return nil, fmt.Errorf("read the CDI spec %s: %w", file.Name(), err)
		}
		for _, d := range spec.Devices {
			devices[spec.Kind+"="+d.Name] = d.ContainerEdits
		}
	}
	return devices, nil
}

// allocatedClaim is a claim as the scheduler leaves it for a pod that asks for one of the resource.
func allocatedClaim(ref *draapi.Claim, d device) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{
		TypeMeta:   typeMeta("ResourceClaim"),
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: types.UID(ref.Uid), ResourceVersion: "1"},
		Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{
			Name: claimRequest,
			Exactly: &resourceapi.ExactDeviceRequest{
				DeviceClassName: api.ClassName(resource), AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1,
			},
		}}}},
		Status: resourceapi.ResourceClaimStatus{
			ReservedFor: []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: ref.Name}},
			Allocation: &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{
				Results: []resourceapi.DeviceRequestAllocationResult{{Request: claimRequest, Driver: api.Driver, Pool: nodeName, Device: d.name}},
			}},
		},
	}
}
