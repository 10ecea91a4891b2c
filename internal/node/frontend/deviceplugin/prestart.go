package deviceplugin

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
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
	plan, _ := s.core.Plan()
	var devices []rename.Device
	seen := sets.New[device.Ref]()
	for _, id := range req.DevicesIds {
		d, ok := plan.Device(replicas.Hold{Name: s.name, ID: id, Granted: true})
		if !ok {
			return nil, refusal.New(replicas.NotListed,
				"no vendor's plugin lists the device of %.100q; the container can start when one does", id)
		}
		ref := device.Ref{Resource: d.Resource, ID: d.ID}
		if !seen.Has(ref) {
			seen.Insert(ref)
			devices = append(devices, d)
		}
	}
	if s.core.Listing(s.name).SetsLimits {
		if err := s.setLimits(ctx, req.DevicesIds, seen); err != nil {
			return nil, refusal.New(replicas.LimitNotSet, "%v", err)
		}
	}
	return s.vendors.PreStart(ctx, devices)
}

// setLimits finds the pod of the container that has these IDs, which are on those devices.
func (s *pluginServer) setLimits(ctx context.Context, ids []string, devices sets.Set[device.Ref]) error {
	podUID, allocation, err := s.Holds.FindContainer(ctx, s.name, ids)
	if err != nil {
		return fmt.Errorf("the container waits, since its memory limit is not known: %w", err)
	}
	granted := map[device.Ref]containerenv.Limit{}
	for ref := range devices {
		granted[ref] = allocation.Limit
	}
	return s.SetLimits(podUID, granted)
}

// checkPreStart refuses a grant whose limit nobody would set. The kubelet learns only at a registration
// that a name needs PreStartContainer, and the next one may still be to come.
func (s *pluginServer) checkPreStart(grant replicas.Grant) *replicas.Refusal {
	if s.options.PreStartRequired || containerenv.ParseLimit(grant.Env[api.EnvLimit]).Method != containerenv.LimitByDmem {
		return nil
	}
	return refusal.New(replicas.LimitNotSet, "%s has just been given a memory limit; create the pod again", s.name)
}
