package deviceplugin

import (
	"context"
	"errors"
	"hash/maphash"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// pluginServer is the device plugin that the kubelet sees, for one registration of one name.
type pluginServer struct {
	pluginapi.UnimplementedDevicePluginServer
	*FrontEnd
	name    string
	options *pluginapi.DevicePluginOptions
	// setsLimits is set if that is a reason why the options ask for PreStartContainer.
	setsLimits bool
	sent       sentLists
	// resend is rung to send the list again though it has not changed.
	resend wait.Bell

	watched atomic.Bool
	opened  chan struct{} // closed when the kubelet's stream begins
	ended   chan error    // its outcome: nil if the proxy ended it
	closing chan struct{} // closed to end it
}

func newPluginServer(f *FrontEnd, name string) *pluginServer {
	listing := f.core.Listing(name)
	return &pluginServer{
		setsLimits: listing.SetsLimits,
		FrontEnd:   f,
		name:       name,
		sent:       sentLists{name: name, propagation: f.Timing.Propagation},
		resend:     wait.NewBell(),
		// Preferences are wanted even where the vendor has none: they show which IDs the kubelet considers free.
		options: &pluginapi.DevicePluginOptions{
			GetPreferredAllocationAvailable: true,
			PreStartRequired:                listing.PreStart,
		},
		opened:  make(chan struct{}),
		ended:   make(chan error, 1),
		closing: make(chan struct{}),
	}
}

func (s *pluginServer) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return s.options, nil
}

// ListAndWatch serves the kubelet's one stream for this registration.
func (s *pluginServer) ListAndWatch(_ *pluginapi.Empty, kubelet pluginapi.DevicePlugin_ListAndWatchServer) error {
	alreadyWatched := s.watched.Swap(true)
	if alreadyWatched {
		return status.Error(codes.AlreadyExists, "share-proxy: the kubelet already watches this socket; use share-proxy status")
	}
	s.addStream(s)
	close(s.opened)
	err := s.sendLists(kubelet)
	s.removeStream(s)
	s.ended <- err
	return err
}

// sendLists gives the kubelet the newest list whenever it differs, since each one costs a sync to disk.
// It ends when the name goes or its options change, which the kubelet reads only at registration.
func (s *pluginServer) sendLists(kubelet pluginapi.DevicePlugin_ListAndWatchServer) error {
	var sent *replicas.Plan
	var sentIDs uint64
	count := admittable{delay: s.Timing.Propagation}
	resend := false
	for {
		now := s.sent.next(s.core)
		if now.Orphaned {
			// An empty list would take the held IDs from the kubelet, which can panic it. The end of
			// the stream only makes them unhealthy.
			return nil
		}
		changed := sent == nil || !now.Plan.SameList(sent, s.name)
		if changed || resend {
			listed, healthy := now.Plan.Count(s.name)
			s.core.SetAdmittable(s.name, count.lower(healthy))
			list, ids := listOf(now.Plan, s.name)
			if err := kubelet.Send(list); err != nil {
				return err
			}
			s.sent.done(ids == sentIDs)
			if changed {
				s.Log.Info("listed", "resource", s.name, "slots", listed, "healthy", healthy)
				count.noteSent(healthy)
			}
			sent = now.Plan
			sentIDs = ids
			resend = false
		}
		if !now.Plan.Lists(s.name) || s.needsOtherOptions(now) {
			return nil
		}
		select {
		case <-now.Changed:
		case <-s.resend:
			resend = true
		case <-count.due:
			s.core.SetAdmittable(s.name, count.raise())
		case <-s.closing:
			return nil
		case <-kubelet.Context().Done():
			return kubelet.Context().Err()
		}
	}
}

// needsOtherOptions reports false when the last limit of a name has gone. That happens as a pod ends, and
// its replacement would fail if the name left the kubelet just then.
func (s *pluginServer) needsOtherOptions(now core.Listing) bool {
	return now.PreStart != s.options.PreStartRequired && (now.PreStart || !s.setsLimits)
}

var idSeed = maphash.MakeSeed()

// listOf returns name's list, and a hash of its set of IDs.
func listOf(plan *replicas.Plan, name string) (list *pluginapi.ListAndWatchResponse, ids uint64) {
	n, _ := plan.Count(name)
	list = &pluginapi.ListAndWatchResponse{Devices: make([]*pluginapi.Device, 0, n)}
	for slot := range plan.Slots(name) {
		ids += maphash.String(idSeed, slot.ID)
		d := &pluginapi.Device{ID: slot.ID, Health: pluginapi.Unhealthy}
		if slot.Healthy {
			d.Health = pluginapi.Healthy
		}
		if len(slot.NUMA) > 0 {
			d.Topology = &pluginapi.TopologyInfo{}
			for _, node := range slot.NUMA {
				d.Topology.Nodes = append(d.Topology.Nodes, &pluginapi.NUMANode{ID: node})
			}
		}
		list.Devices = append(list.Devices, d)
	}
	return list, ids
}

// finish reports a call, and turns a refusal into the status that the kubelet shows in the pod.
func (f *FrontEnd) finish(call *core.Call, begun time.Time, err *error) {
	call.Duration = time.Since(begun)
	if *err != nil {
		if errors.As(*err, &call.Refusal) {
			*err = status.Error(codes.FailedPrecondition, call.Refusal.Message)
		} else {
			// The vendor's code and details stay as they are.
			vendorStatus := status.Convert(*err).Proto()
			call.Refusal = refusal.Of(*err)
			vendorStatus.Message = call.Refusal.Message
			*err = status.ErrorProto(vendorStatus)
		}
		call.Replayed = false
		f.Log.Warn("refused a request", "method", call.Method, "resource", call.Name,
			"reason", call.Refusal.Reason, "message", call.Refusal.Message)
	} else if call.Replayed {
		f.Log.Info("answered from cached replies, since the vendor's plugin is down", "resource", call.Name)
	}
	if f.OnCall != nil {
		f.OnCall(*call)
	}
}
