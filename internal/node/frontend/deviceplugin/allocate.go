package deviceplugin

import (
	"context"
	"errors"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/upstream"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Allocate is the one path from a request to the vendors and back. The kubelet's whole pod handling
// waits for it, so every wait in it has a limit.
func (s *pluginServer) Allocate(ctx context.Context, req *pluginapi.AllocateRequest) (resp *pluginapi.AllocateResponse, err error) {
	call := core.Call{Method: "Allocate", Name: s.name}
	defer s.finish(&call, time.Now(), &err)
	s.Holds.NoteCall(s.name)

	resp = &pluginapi.AllocateResponse{}
	var owners []core.Owner
	for _, container := range req.ContainerRequests {
		owner := s.Holds.NewOwner()
		owners = append(owners, owner)
		reply, replayed, err := s.allocateContainer(ctx, owner, container)
		if err == nil {
			err = ctx.Err() // a kubelet that has gone never gets the reply
		}
		if err != nil {
			s.cancel(ctx, owners, err)
			return nil, err
		}
		call.Replayed = call.Replayed || replayed
		resp.ContainerResponses = append(resp.ContainerResponses, reply.ContainerResponses[0])
		upstream.KeepUnknown(resp, reply)
	}
	for i, owner := range owners {
		s.Holds.Confirm(ctx, owner, s.name, s.onNUMANode(req.ContainerRequests[i].DevicesIds))
	}
	return resp, nil
}

// allocateContainer reserves one container's slots for owner, and gets the vendors' reply for them.
func (s *pluginServer) allocateContainer(
	ctx context.Context, owner core.Owner, req *pluginapi.ContainerAllocateRequest,
) (_ *pluginapi.AllocateResponse, replayed bool, _ error) {
	request := core.Request{Owner: owner, Name: s.name, IDs: req.DevicesIds}
	if slices.ContainsFunc(request.IDs, device.IsPacked) {
		request.PodUnits = s.Holds.AwaitedPeak(ctx, s.name)
	}
	grant, refusal := s.reserve(ctx, request)
	if refusal != nil {
		return nil, false, refusal
	}
	if refusal := s.checkPreStart(grant); refusal != nil {
		return nil, false, refusal
	}
	plan, _ := s.core.Plan()
	from, refusal := s.sent.grantableAt(plan, req.DevicesIds)
	if refusal != nil {
		return nil, false, refusal
	}
	if !from.IsZero() {
		wait.Sleep(ctx, time.Until(from))
	}
	return s.vendors.Allocate(ctx, grant, req.ProtoReflect().GetUnknown())
}

// reserve holds a request's slots. If the core refuses, it looks again at what pods hold and asks
// once more: the pods in the way may have ended, or the card may be about to change its use.
func (s *pluginServer) reserve(ctx context.Context, req core.Request) (replicas.Grant, *replicas.Refusal) {
	defer s.core.KeepListed(s.name, nil)
	grant, refusal := s.core.Reserve(req)
	if refusal == nil || isFinal(refusal) {
		return grant, refusal
	}
	s.core.KeepListed(s.name, req.IDs)
	req.Verified = s.Holds.LookAgain(ctx)
	if held := s.core.Held(s.name, req.IDs); len(held) > 0 {
		req.PassedOn = s.Holds.PassesOn(ctx, s.name, held, s.onNUMANode(held))
	}
	return s.core.Reserve(req)
}

// isFinal reports whether a refusal is about the request itself, and not the state of the node.
func isFinal(refusal *replicas.Refusal) bool {
	return refusal.Reason == replicas.TooMany || refusal.Reason == replicas.NotDistinct || refusal.Reason == replicas.ReplyClash
}

// onNUMANode reports whether the device of one of the IDs has a NUMA node. The kubelet may then skip the preference.
func (s *pluginServer) onNUMANode(ids []string) bool {
	plan, _ := s.core.Plan()
	return slices.ContainsFunc(ids, func(id string) bool {
		d, _ := plan.Device(replicas.Hold{Name: s.name, ID: id, Granted: true})
		return len(d.NUMA) > 0
	})
}

// cancel undoes a failed call. The pod's replacement is bound within milliseconds of the answer, so
// the answer waits until the scheduler has the count that this call may have corrected.
func (s *pluginServer) cancel(ctx context.Context, owners []core.Owner, cause error) {
	for _, owner := range owners {
		s.core.Release(owner)
	}
	if refusal, ok := errors.AsType[*replicas.Refusal](cause); !ok || !isFinal(refusal) {
		wait.Sleep(ctx, s.Timing.Propagation)
	}
}
