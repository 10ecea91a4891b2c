package upstream

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// vendorConn is one registration of a vendor resource: a connection and its one stream. Only the
// vendor ends it. A cancelled stream makes AMD's plugin exit, and NVIDIA's and Intel's lose events.
type vendorConn struct {
	pluginapi.DevicePluginClient
	transport  transport
	resource   string
	socket     string // its name, without the directory
	options    *pluginapi.DevicePluginOptions
	registered time.Time
	ended      <-chan struct{}
	// wake is rung when there is something to ask the plugin.
	wake wait.Bell

	// Vendors.mu guards the rest.

	// devices is its last list. The map is read-only.
	devices map[string]rename.Device
	// slowOn is the device of an Allocate that timed out, until the plugin answers one again.
	// Kept replies are used meanwhile, so that no further pod waits.
	slowOn string
	// hung is set if the plugin is not just slow: it missed a ping, or the full deadline of a call.
	hung bool
	// pingDue is set when something has happened to another resource of the same vendor.
	pingDue bool
	// registrationsSince counts the vendor's registrations since this connection last answered a
	// ping. If it ends before the next one, it belonged to a process that has been replaced.
	registrationsSince int
}

// transport is what is needed of a gRPC connection besides the plugin's calls.
type transport interface {
	GetState() connectivity.State
	Close() error
}

// connect dials a plugin that is registering, and then follows it in the background.
func (v *Vendors) connect(ctx context.Context, resource, socket string) error {
	ctx, cancel := context.WithTimeout(ctx, v.Timing.VendorCall)
	defer cancel()
	// The kubelet waits for a plugin that registers just before it listens, but a wrong directory
	// should not take the whole deadline to show.
	giveUp := time.Now().Add(v.Timing.VendorCall / 5)
	client, err := unixrpc.Dial(ctx, socket)
	for err != nil {
		if time.Now().After(giveUp) || !wait.Sleep(ctx, 10*time.Millisecond) {
			return fmt.Errorf("cannot reach the plugin: %w; "+
				"--vendor-endpoint-dir must be the directory in which it makes its socket", err)
		}
		client, err = unixrpc.Dial(ctx, socket)
	}
	conn := &vendorConn{
		DevicePluginClient: pluginapi.NewDevicePluginClient(client),
		transport:          client,
		resource:           resource,
		socket:             filepath.Base(socket),
		registered:         time.Now(),
	}
	conn.options, err = conn.GetDevicePluginOptions(ctx, &pluginapi.Empty{})
	if err != nil {
		_ = client.Close()
		return fmt.Errorf("the plugin at %s did not give its options: %w; see its log", socket, err)
	}
	v.Log.Info("vendor registered", "resource", resource, "socket", socket)
	v.workers.Go(func() { v.follow(conn) })
	return nil
}

// follow passes on a connection's lists until its stream ends.
func (v *Vendors) follow(conn *vendorConn) {
	ctx, end := context.WithCancel(v.ctx)
	conn.ended = ctx.Done()
	conn.wake = wait.NewBell()
	v.workers.Go(func() { v.maintain(ctx, conn) })
	err := v.receive(ctx, conn)
	end()
	_ = conn.transport.Close()
	if v.ctx.Err() == nil {
		v.Log.Info("vendor's stream ended", "resource", conn.resource, "reason", err)
		v.endStream(conn)
	}
}

func (v *Vendors) receive(ctx context.Context, conn *vendorConn) error {
	v.noteRegistration(conn)
	v.BeforeStream(ctx)
	stream, err := conn.ListAndWatch(ctx, &pluginapi.Empty{})
	if err != nil {
		return err
	}
	for first := true; ; first = false {
		list, err := stream.Recv()
		if err != nil {
			return err
		}
		v.takeList(conn, devicesOf(conn.resource, list), first)
	}
}

func devicesOf(resource string, list *pluginapi.ListAndWatchResponse) map[string]rename.Device {
	devices := make(map[string]rename.Device, len(list.Devices))
	for _, d := range list.Devices {
		entry := rename.Device{Resource: resource, ID: d.ID, Faulty: d.Health != pluginapi.Healthy}
		for _, node := range d.Topology.GetNodes() {
			entry.NUMA = append(entry.NUMA, node.GetID())
		}
		devices[d.ID] = entry
	}
	return devices
}

// allocate asks for one container, passing on the fields of the kubelet's request that we do not know.
func (conn *vendorConn) allocate(
	ctx context.Context, limit time.Duration, ids []string, unknown protoreflect.RawFields,
) (*pluginapi.AllocateResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	req := &pluginapi.ContainerAllocateRequest{DevicesIds: ids}
	if len(unknown) > 0 {
		req.ProtoReflect().SetUnknown(unknown)
	}
	reply, err := conn.Allocate(ctx, &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{req}})
	if err == nil && len(reply.ContainerResponses) == 0 {
		return nil, status.Errorf(codes.Internal, "it sent an empty reply for %s; see its log", conn.resource)
	}
	return reply, err
}

// ping makes the one call that asks nothing of the hardware.
func (conn *vendorConn) ping(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := conn.GetDevicePluginOptions(ctx, &pluginapi.Empty{})
	return err
}

func timedOut(err error) bool { return status.Code(err) == codes.DeadlineExceeded }

// aboutDevice reports whether an error of Allocate may be about the devices that were asked for.
// The other codes stand for a passing state of the plugin or of the call.
func aboutDevice(err error) bool {
	switch status.Code(err) {
	case codes.OK, codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.ResourceExhausted:
		return false
	default:
		return true
	}
}

// answered reports whether a call ended with the plugin's own answer, which may be an error.
func (conn *vendorConn) answered(ctx context.Context, err error) bool {
	return !timedOut(err) && ctx.Err() == nil && !conn.lost(ctx, err)
}

// lost reports whether a call failed because the plugin is gone, and not because it said no.
func (conn *vendorConn) lost(ctx context.Context, err error) bool {
	if code := status.Code(err); code != codes.Unavailable && code != codes.Canceled {
		return false
	}
	// A call can fail a moment before its connection shows why.
	if conn.transport.GetState() == connectivity.Ready {
		wait.For(ctx, conn.ended, 100*time.Millisecond)
	}
	select {
	case <-conn.ended:
		return true
	default:
		return conn.transport.GetState() != connectivity.Ready
	}
}
