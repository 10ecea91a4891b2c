package deviceplugin

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// PreStartContainer goes to the vendors that ask for it. An error fails no pod: the kubelet tries
// to start the container again.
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
	return s.vendors.PreStart(ctx, devices)
}
