package deviceplugin

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// GetPreferredAllocation never fails, because the kubelet would fail the pod with it.
func (s *pluginServer) GetPreferredAllocation(
	ctx context.Context, req *pluginapi.PreferredAllocationRequest,
) (_ *pluginapi.PreferredAllocationResponse, err error) {
	defer s.finish(&core.Call{Method: "GetPreferredAllocation", Name: s.name}, time.Now(), &err)
	s.Holds.NoteCall(s.name)
	resp := &pluginapi.PreferredAllocationResponse{}
	for _, container := range req.ContainerRequests {
		ids := s.prefer(ctx, container)
		resp.ContainerResponses = append(resp.ContainerResponses, &pluginapi.ContainerPreferredAllocationResponse{DeviceIDs: ids})
	}
	return resp, nil
}

// prefer chooses among the IDs that the kubelet considers free. Before it chooses one that is held,
// it looks whether the holder has really ended, and chooses again without it if not.
func (s *pluginServer) prefer(ctx context.Context, req *pluginapi.ContainerPreferredAllocationRequest) []string {
	pref := s.choose(ctx, req)
	if len(pref.Freed) == 0 {
		return pref.IDs
	}
	s.Holds.NoteOffered(s.name, pref.Freed)
	chosen := sets.New(pref.IDs...)
	chosenHeld := slices.DeleteFunc(slices.Clone(pref.Freed), func(id string) bool { return !chosen.Has(id) })
	if len(chosenHeld) == 0 {
		return pref.IDs
	}
	s.core.KeepListed(s.name, chosenHeld) // until the Allocate that follows
	s.Holds.LookAgain(ctx)
	if len(s.core.Held(s.name, chosenHeld)) == 0 {
		return pref.IDs
	}
	held := sets.New(s.core.Held(s.name, pref.Freed)...)
	req.AvailableDeviceIDs = slices.DeleteFunc(req.AvailableDeviceIDs, held.Has)
	return s.choose(ctx, req).IDs
}

// choose returns the plan's preference. For exclusive devices the vendor's comes first, since it knows the links between cards.
func (s *pluginServer) choose(ctx context.Context, req *pluginapi.ContainerPreferredAllocationRequest) replicas.Preference {
	plan, _ := s.core.Plan()
	pref := plan.Prefer(s.name, req.AvailableDeviceIDs, req.MustIncludeDeviceIDs, int(req.AllocationSize))
	if pref.Resource == "" {
		return pref
	}
	vendorsChoice := s.vendors.Prefer(ctx, pref.Resource, &pluginapi.ContainerPreferredAllocationRequest{
		AvailableDeviceIDs:   pref.Candidates,
		MustIncludeDeviceIDs: req.MustIncludeDeviceIDs,
		AllocationSize:       req.AllocationSize,
	})
	if vendorsChoice == nil {
		return pref
	}
	// Intel's plugin ignores must-include, and any plugin may return too few IDs.
	var ids []string
	open := sets.New(pref.Candidates...)
	for _, id := range slices.Concat(req.MustIncludeDeviceIDs, vendorsChoice, pref.IDs) {
		if open.Has(id) && len(ids) < int(req.AllocationSize) {
			ids = append(ids, id)
			open.Delete(id)
		}
	}
	pref.IDs = ids
	return pref
}
