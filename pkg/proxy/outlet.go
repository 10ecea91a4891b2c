package proxy

import (
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// outlet is the device plugin that the kubelet sees, for one registration of one name.
type outlet struct {
	pluginapi.UnimplementedDevicePluginServer
	p       *Proxy
	name    string
	options *pluginapi.DevicePluginOptions
	codec   *codec
	backlog backlog

	watched atomic.Bool
	opened  chan struct{} // closed when the kubelet's stream begins
	ended   chan error    // its outcome: nil if the proxy ended it
	closing chan struct{} // closed to end it
}

func newOutlet(p *Proxy, name string) *outlet {
	o := &outlet{p: p, name: name, codec: newCodec(), opened: make(chan struct{}), ended: make(chan error, 1), closing: make(chan struct{})}
	o.backlog = backlog{name: name, settle: p.timing.settle}
	// Preferences are wanted even where the vendor has none: they show which IDs are free.
	o.options = &pluginapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}
	p.store.read(func(s *state) { o.options.PreStartRequired = s.needsPreStart(name) })
	return o
}

func (o *outlet) GetDevicePluginOptions(context.Context, *pluginapi.Empty) (*pluginapi.DevicePluginOptions, error) {
	return o.options, nil
}

// ListAndWatch serves the kubelet's one stream for this registration.
func (o *outlet) ListAndWatch(_ *pluginapi.Empty, kubelet pluginapi.DevicePlugin_ListAndWatchServer) error {
	if o.watched.Swap(true) {
		return status.Error(codes.AlreadyExists, "share-proxy: the kubelet already watches this socket; use share-proxy status")
	}
	st := &stream{resend: wait.NewBell()}
	o.p.store.changePeers(func(s *state) { s.streams[o.name] = st })
	close(o.opened)
	err := o.send(kubelet, st)
	o.p.store.changePeers(func(s *state) { delete(s.streams, o.name) })
	o.ended <- err
	return err
}

// send gives the kubelet the newest list whenever it differs, since each one costs a sync to disk.
// It ends when the name goes or its options change, which the kubelet reads only at registration.
func (o *outlet) send(kubelet pluginapi.DevicePlugin_ListAndWatchServer, st *stream) error {
	var sent *replicas.Plan
	var sentIDs uint64
	var settled <-chan time.Time
	var healthy, least int // least is the lowest healthy count sent since the timer was set
	for resend := false; ; {
		var plan *replicas.Plan
		var changed <-chan struct{}
		var preStart, orphaned bool
		o.p.store.read(func(s *state) {
			plan, changed, preStart = s.plan, s.changed, s.needsPreStart(o.name)
			orphaned = !plan.Lists(o.name) && slices.ContainsFunc(s.holds(), func(h replicas.Hold) bool { return h.Name == o.name })
			o.backlog.advance(plan)
		})
		if orphaned {
			// Pods hold IDs on devices that no vendor has listed yet. An empty list would take those
			// from the kubelet, which can panic it; the end of the stream only makes them unhealthy.
			return nil
		}
		if fresh := sent == nil || !plan.SameList(sent, o.name); fresh || resend {
			var listed int
			listed, healthy = plan.Count(o.name)
			o.p.store.read(func(*state) { st.admittable = min(st.admittable, healthy) })
			list, ids := listOf(plan, o.name)
			if err := kubelet.Send(list); err != nil {
				return err
			}
			o.p.store.read(func(*state) { o.backlog.sent(ids == sentIDs) })
			if fresh {
				o.p.log.Info("listed", "resource", o.name, "slots", listed, "healthy", healthy)
				if least = min(least, healthy); settled == nil {
					least, settled = healthy, time.After(o.p.timing.settle)
				}
			}
			sent, sentIDs, resend = plan, ids, false
		}
		if !plan.Lists(o.name) || preStart != o.options.PreStartRequired {
			return nil
		}
		select {
		case <-changed:
		case <-st.resend:
			resend = true
		case <-settled:
			o.p.store.changePeers(func(*state) { st.admittable = least })
			if settled = nil; least < healthy {
				least, settled = healthy, time.After(o.p.timing.settle)
			}
		case <-o.closing:
			return nil
		case <-kubelet.Context().Done():
			return kubelet.Context().Err()
		}
	}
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
