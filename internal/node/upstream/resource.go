package upstream

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// resource is what is known of one vendor resource. It outlives the plugin's process.
type resource struct {
	name string
	// conns have an open stream that has brought a list, oldest first. AMD's plugin registers again
	// while its first stream lives, and sends its news on either.
	conns []*vendorConn
	// devices came from source. They are nil once the vendor has been away for too long.
	devices  map[string]rename.Device
	source   *vendorConn
	preStart bool
	// replies has each device's own last reply. They are read-only.
	replies map[string]*pluginapi.AllocateResponse
	// refused has the vendor's error for each device that it lists but will not allocate.
	refused map[string]string
	// expiry drops the devices at expiresAt. It is nil while the vendor answers.
	expiry    *time.Timer
	expiresAt time.Time
}

func newResource(name string) *resource {
	return &resource{name: name, replies: map[string]*pluginapi.AllocateResponse{}, refused: map[string]string{}}
}

// newest returns the connection that calls go to, or nil if no stream is open.
func (r *resource) newest() *vendorConn {
	if r == nil || len(r.conns) == 0 {
		return nil
	}
	return r.conns[len(r.conns)-1]
}

// answering returns the connection to call, or nil while the vendor is down or hung.
func (r *resource) answering() *vendorConn {
	if conn := r.newest(); conn != nil && !conn.hung {
		return conn
	}
	return nil
}

// useList takes the devices that a connection listed last.
func (r *resource) useList(conn *vendorConn) {
	// A refusal is forgotten when the list comes from another connection, or the device's health has changed.
	maps.DeleteFunc(r.refused, func(id, _ string) bool {
		return r.source != conn || r.devices[id].Faulty != conn.devices[id].Faulty
	})
	r.source = conn
	r.setDevices(conn.devices)
}

func (r *resource) setDevices(devices map[string]rename.Device) {
	r.devices = devices
	unlisted := func(id string) bool {
		_, listed := devices[id]
		return !listed
	}
	maps.DeleteFunc(r.replies, func(id string, _ *pluginapi.AllocateResponse) bool { return unlisted(id) })
	maps.DeleteFunc(r.refused, func(id, _ string) bool { return unlisted(id) })
}

// removeConn forgets a stream that has ended. Its last list may have been read after that of the
// registration that replaced it, and the newer one then counts again.
func (r *resource) removeConn(conn *vendorConn) {
	r.conns = slices.DeleteFunc(r.conns, func(other *vendorConn) bool { return other == conn })
	if next := r.newest(); r.source == conn && next != nil && next.registered.After(conn.registered) {
		r.useList(next)
		r.preStart = next.options.PreStartRequired
	}
}

func (r *resource) cancelExpiry() {
	if r.expiry != nil {
		r.expiry.Stop()
		r.expiry = nil
	}
}

// state is the resource as the core needs it.
func (r *resource) state() core.Vendor {
	devices := make(map[string]rename.Device, len(r.devices))
	for id, d := range r.devices {
		_, d.Refused = r.refused[id]
		d.Replayable = r.replies[id] != nil
		devices[id] = d
	}
	return core.Vendor{
		Devices:    devices,
		Registered: len(r.conns) > 0,
		Answers:    r.answering() != nil,
		PreStart:   r.preStart,
	}
}

// problem says what is wrong with the resource, or returns nil.
func (r *resource) problem(grace time.Duration) error {
	switch {
	case len(r.conns) == 0 && len(r.devices) > 0:
		return fmt.Errorf("the vendor's plugin for %s has stopped, and its shared devices stay on offer for %v; "+
			"see its log", r.name, grace)
	case len(r.conns) > 0 && r.answering() == nil:
		return fmt.Errorf("the vendor's plugin for %s does not answer, and its shared devices stay on offer for %v; "+
			"see its log, and restart its container", r.name, grace)
	}
	const most = 8
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(r.refused))[:min(len(r.refused), most)] {
		errs = append(errs, fmt.Errorf("the vendor's plugin for %s lists %s but does not allocate it (%.200s), so it takes no new pod; "+
			"see its log, and restart its container", r.name, id, r.refused[id]))
	}
	return errors.Join(errs...)
}
