package deviceplugin

import (
	"context"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// PreStartContainer sets the pod's memory limits, and goes on to the vendors that ask for it. An error
// fails no pod: the kubelet tries to start the container again.
func (s *pluginServer) PreStartContainer(
	ctx context.Context, req *pluginapi.PreStartContainerRequest,
) (_ *pluginapi.PreStartContainerResponse, err error) {
	defer s.finish(&core.Call{Method: "PreStartContainer", Name: s.name}, time.Now(), &err)
	setsLimits := s.core.Listing(s.name).SetsLimits
	var podUID string
	grants := []core.Allocation{{IDs: req.DevicesIds}}
	if setsLimits || slices.ContainsFunc(req.DevicesIds, device.IsPacked) {
		podUID, grants, err = s.Holds.FindContainer(ctx, s.name, req.DevicesIds)
	}
	switch {
	case err != nil && setsLimits:
		return nil, refusal.New(replicas.LimitNotSet, "the container waits, since its memory limit is not known: %v", err)
	case err != nil:
		return nil, refusal.New(replicas.HoldsUnknown, "the container waits, since its card is not known: %v", err)
	}
	devices, limits, err := s.devicesOf(grants)
	if err != nil {
		return nil, err
	}
	if setsLimits {
		err := s.SetLimits(podUID, limits)
		s.core.NoteLimitsSet(podUID, err)
		if err != nil {
			return nil, refusal.New(replicas.LimitNotSet, "%v", err)
		}
	}
	return s.vendors.PreStart(ctx, devices)
}

// devicesOf returns the distinct devices of grants, and for each the limit of the first grant that has it.
func (s *pluginServer) devicesOf(grants []core.Allocation) (devices []rename.Device, _ map[device.Ref]containerenv.Limit, _ error) {
	plan, _ := s.core.Plan()
	limits := map[device.Ref]containerenv.Limit{}
	for _, granted := range grants {
		for _, id := range granted.IDs {
			d, ok := plan.Device(replicas.Hold{Name: s.name, ID: id, Granted: true, Card: granted.CardOf(id)})
			if !ok {
				return nil, nil, refusal.New(replicas.NotListed,
					"no vendor's plugin lists the device of %.100q; the container can start when one does", id)
			}
			ref := device.Ref{Resource: d.Resource, ID: d.ID}
			if _, seen := limits[ref]; !seen {
				limits[ref] = granted.Limit
				devices = append(devices, d)
			}
		}
	}
	return devices, limits, nil
}

// checkPreStart refuses a grant whose limit nobody would set. The kubelet learns only at a registration
// that a name needs PreStartContainer, and the next one may still be to come.
func (s *pluginServer) checkPreStart(grant replicas.Grant) *replicas.Refusal {
	if s.options.PreStartRequired || containerenv.ParseLimit(grant.Env[api.EnvLimit]).Method != containerenv.LimitByDmem {
		return nil
	}
	return refusal.New(replicas.LimitNotSet, "%s has just been given a memory limit; create the pod again", s.name)
}
