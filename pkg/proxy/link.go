package proxy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/util/unixrpc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// link is one registration of a vendor resource: a connection and its one stream. Only the vendor
// ends it. A cancelled stream makes AMD's plugin exit, and NVIDIA's and Intel's lose events.
type link struct {
	pluginapi.DevicePluginClient
	resource string
	conn     *grpc.ClientConn
	options  *pluginapi.DevicePluginOptions
	ended    <-chan struct{}

	registered time.Time
	// devices is its last list. The store's lock guards it.
	devices map[string]rename.Device
}

func (p *Proxy) connect(ctx context.Context, resource, socket string) error {
	ctx, cancel := context.WithTimeout(ctx, p.timing.vendorCall)
	defer cancel()
	conn, err := unixrpc.Dial(ctx, socket)
	for err != nil {
		// The kubelet waits for a plugin that registers just before it listens, but a wrong
		// directory should not take the whole deadline to show.
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < p.timing.vendorCall*4/5 || !wait.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("cannot reach the plugin: %w; --vendor-endpoint-dir must be the directory in which it makes its socket", err)
		}
		conn, err = unixrpc.Dial(ctx, socket)
	}
	l := &link{DevicePluginClient: pluginapi.NewDevicePluginClient(conn), resource: resource, conn: conn, registered: time.Now()}
	if l.options, err = l.GetDevicePluginOptions(ctx, &pluginapi.Empty{}); err != nil {
		_ = conn.Close()
		return fmt.Errorf("the plugin at %s did not give its options: %w; see its log", socket, err)
	}
	p.log.Info("vendor registered", "resource", resource, "socket", socket)
	p.vendorWorker.Go(func() { p.follow(l) })
	return nil
}

// follow carries a link's lists into the store, and sees its devices out after it ends.
func (p *Proxy) follow(l *link) {
	ctx, end := context.WithCancel(p.ctx)
	l.ended = ctx.Done()
	p.vendorWorker.Go(func() { p.fetchReplies(ctx, l) })
	err := p.receive(ctx, l)
	end()
	_ = l.conn.Close()
	if p.ctx.Err() != nil {
		return
	}
	p.log.Info("vendor's stream ended", "resource", l.resource, "reason", err)

	var away *vendor
	var absence int
	p.store.changeInputs(func(s *state) {
		if v := s.vendors[l.resource]; v != nil && slices.Contains(v.links, l) {
			if v.dropLink(l); len(v.links) == 0 {
				v.absences++
				away, absence = v, v.absences
			}
		}
	})
	if away != nil {
		p.awaitReturn(away, absence)
	}
}

func (p *Proxy) receive(ctx context.Context, l *link) error {
	// Until now this plugin may have been handing out devices through the kubelet itself. The read
	// comes before the stream, so that the first list does not grow stale while it waits.
	p.readHolds(ctx, false)
	stream, err := l.ListAndWatch(ctx, &pluginapi.Empty{})
	if err != nil {
		return err
	}
	for first := true; ; first = false {
		list, err := stream.Recv()
		if err != nil {
			return err
		}
		p.store.changeInputs(func(s *state) {
			// Intel's plugin starts with an empty list, before it has looked.
			if v := s.vendors[l.resource]; !first || len(list.Devices) > 0 || v == nil || len(v.devices) == 0 {
				s.takeList(l, list.Devices)
			}
		})
		if first {
			p.stale.Ring() // holds that meant nothing may be on these devices
		}
	}
}

// awaitReturn drops a vendor's devices unless it is back within the grace period.
func (p *Proxy) awaitReturn(v *vendor, absence int) {
	stillAway := func() bool { return len(v.links) == 0 && v.absences == absence }
	for deadline := time.Now().Add(p.timing.grace); time.Now().Before(deadline); {
		var changed <-chan struct{}
		p.store.read(func(s *state) {
			if stillAway() {
				changed = s.changed
			}
		})
		if changed == nil || !wait.For(p.ctx, changed, time.Until(deadline)) {
			return
		}
	}
	p.store.changeInputs(func(*state) {
		if stillAway() {
			v.replaceDevices(nil, false)
		}
	})
}

// lost reports whether a call failed because the plugin is gone, and not because it said no.
func (l *link) lost(ctx context.Context, err error) bool {
	if code := status.Code(err); ctx.Err() != nil || code != codes.Unavailable && code != codes.Canceled {
		return false
	}
	// A call can fail a moment before its connection shows why.
	if l.conn.GetState() == connectivity.Ready {
		wait.For(ctx, l.ended, 100*time.Millisecond)
	}
	select {
	case <-l.ended:
		return true
	default:
		return l.conn.GetState() != connectivity.Ready
	}
}
