package deviceplugin

import (
	"context"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// GetPreferredAllocation never fails, because the kubelet would fail the pod with it.
func (s *pluginServer) GetPreferredAllocation(ctx context.Context, req *pluginapi.PreferredAllocationRequest) (_ *pluginapi.PreferredAllocationResponse, err error) {
	defer s.finish(&core.Call{Method: "GetPreferredAllocation", Name: s.name}, time.Now(), &err)
	s.Holds.NoteCall(s.name)
	resp := &pluginapi.PreferredAllocationResponse{}
	for _, container := range req.ContainerRequests {
		resp.ContainerResponses = append(resp.ContainerResponses, &pluginapi.ContainerPreferredAllocationResponse{DeviceIDs: s.prefer(ctx, container)})
	}
	return resp, nil
}

// prefer chooses among the IDs that the kubelet takes for free. Before it chooses one that is held,
// it looks whether the holder has really ended, and chooses again without it if not.
func (s *pluginServer) prefer(ctx context.Context, req *pluginapi.ContainerPreferredAllocationRequest) []string {
	pref := s.choose(ctx, req)
	if len(pref.Freed) == 0 {
		return pref.IDs
	}
	s.Holds.NoteOffered(s.name, pref.Freed)
	chosen := setOf(pref.IDs)
	chosenHeld := slices.DeleteFunc(slices.Clone(pref.Freed), func(id string) bool { return !chosen[id] })
	if len(chosenHeld) == 0 {
		return pref.IDs
	}
	s.core.KeepListed(s.name, chosenHeld) // until the Allocate that follows
	s.Holds.LookAgain(ctx)
	if len(s.core.Held(s.name, chosenHeld)) == 0 {
		return pref.IDs
	}
	held := setOf(s.core.Held(s.name, pref.Freed))
	req.AvailableDeviceIDs = slices.DeleteFunc(req.AvailableDeviceIDs, func(id string) bool { return held[id] })
	return s.choose(ctx, req).IDs
}

// choose returns the plan's preference, with the vendor's in its place among exclusive devices.
func (s *pluginServer) choose(ctx context.Context, req *pluginapi.ContainerPreferredAllocationRequest) replicas.Preference {
	plan, _ := s.core.Plan()
	pref := plan.Prefer(s.name, req.AvailableDeviceIDs, req.MustIncludeDeviceIDs, int(req.AllocationSize))
	if pref.Resource == "" {
		return pref
	}
	vendors := s.vendors.Prefer(ctx, pref.Resource, &pluginapi.ContainerPreferredAllocationRequest{
		AvailableDeviceIDs: pref.Candidates, MustIncludeDeviceIDs: req.MustIncludeDeviceIDs, AllocationSize: req.AllocationSize,
	})
	if vendors == nil {
		return pref
	}
	// Intel's plugin ignores must-include, and any may answer short.
	var ids []string
	open := setOf(pref.Candidates)
	for _, id := range slices.Concat(req.MustIncludeDeviceIDs, vendors, pref.IDs) {
		if open[id] && len(ids) < int(req.AllocationSize) {
			ids, open[id] = append(ids, id), false
		}
	}
	pref.IDs = ids
	return pref
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
