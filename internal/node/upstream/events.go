package upstream

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file has everything that changes a resource. Each change ends in publish.

// takeList replaces a resource's devices with those that came over conn.
func (v *Vendors) takeList(conn *vendorConn, devices map[string]rename.Device, first bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.resources[conn.resource]
	if r == nil {
		r = newResource(conn.resource)
		v.resources[r.name] = r
	}
	if first && len(devices) == 0 && len(r.devices) > 0 {
		// Intel's plugin starts with an empty list, and sends the real one a moment later.
		v.expireWithin(r, v.Timing.Restart)
		return
	}
	if !slices.Contains(r.conns, conn) {
		r.conns = append(r.conns, conn)
		r.preStart = conn.options.PreStartRequired
	}
	delete(v.missing, conn.socket)
	conn.devices = devices
	r.useList(conn)
	v.publish(r)
}

// endStream removes a connection whose stream has ended.
func (v *Vendors) endStream(conn *vendorConn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.resources[conn.resource]
	if r == nil || !slices.Contains(r.conns, conn) {
		return
	}
	r.removeConn(conn)
	if conn.registrationsSince > 0 {
		v.supersede(r)
	}
	if len(r.conns) == 0 {
		v.noteMissing(conn.socket)
	}
	v.publish(r)
}

// noteRegistration handles a vendor that is back under other resource names, as after a change of
// the MIG layout. Its resources that are away are superseded. The others are pinged, to
// learn whether their process is still there.
func (v *Vendors) noteRegistration(conn *vendorConn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range v.relatives(conn.resource) {
		if other := r.answering(); other != nil {
			other.registrationsSince++
			other.pingDue = true
			other.wake.Ring()
		} else {
			v.supersede(r)
			v.publish(r)
		}
	}
}

// relatives returns a vendor's other resources. A vendor is known by the domain of its names.
func (v *Vendors) relatives(name string) (others []*resource) {
	domain, _, _ := strings.Cut(name, "/")
	for _, r := range v.resources {
		if r.name != name && strings.HasPrefix(r.name, domain+"/") {
			others = append(others, r)
		}
	}
	return others
}

// supersede ends the replay of an absent resource whose vendor is back. Its devices stay listed, as
// unhealthy, only for the moment that the vendor may need to register this name too.
func (v *Vendors) supersede(r *resource) {
	if r.answering() == nil {
		clear(r.replies)
		v.expireWithin(r, v.Timing.Restart)
	}
}

// markSlow starts the replay of a plugin's shared devices, because an Allocate of the device id was late.
func (v *Vendors) markSlow(conn *vendorConn, id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	conn.slowOn = id
	conn.wake.Ring()
}

// markHung counts a plugin as away because a call timed out. ID is that call's device, if it had one.
func (v *Vendors) markHung(conn *vendorConn, id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.resources[conn.resource]
	if r.answering() != conn {
		return
	}
	v.Log.Info("vendor does not answer", "resource", r.name)
	conn.hung = true
	conn.slowOn = id
	conn.wake.Ring()
	v.publish(r)
	for _, relative := range v.relatives(r.name) {
		if other := relative.answering(); other != nil {
			other.pingDue = true
			other.wake.Ring()
		}
	}
}

// markAnswering undoes markSlow and markHung.
func (v *Vendors) markAnswering(conn *vendorConn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	wasHung := conn.hung
	conn.hung = false
	conn.slowOn = ""
	if r := v.resources[conn.resource]; wasHung && r.newest() == conn {
		v.Log.Info("vendor answers again", "resource", r.name)
		if r.devices == nil {
			r.useList(conn)
		}
		v.publish(r)
	}
}

// markPinged notes an answer to a ping that was sent after that many registrations.
func (v *Vendors) markPinged(conn *vendorConn, registrations int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	conn.registrationsSince -= registrations
}

// outcome is a vendor's answer to an Allocate of one device.
type outcome struct {
	reply *pluginapi.AllocateResponse
	err   error
}

// takeOutcomes keeps each device's reply, or marks the device as refused if the vendor would not give one.
func (v *Vendors) takeOutcomes(conn *vendorConn, outcomes map[string]outcome) {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.resources[conn.resource]
	if r.newest() != conn {
		return
	}
	changed := false
	for id, o := range outcomes {
		if _, listed := r.devices[id]; !listed {
			continue
		}
		_, wasRefused := r.refused[id]
		if o.err == nil {
			changed = changed || wasRefused || r.replies[id] == nil
			r.replies[id] = o.reply
			delete(r.refused, id)
		} else if !wasRefused {
			changed = true
			r.refused[id] = status.Convert(o.err).Message()
			delete(r.replies, id)
			conn.wake.Ring()
		}
	}
	if changed {
		v.publish(r)
	}
}

// reopenRefused offers a plugin's refused devices again, without its having allocated them.
func (v *Vendors) reopenRefused(conn *vendorConn) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if r := v.resources[conn.resource]; r.newest() == conn && len(r.refused) > 0 {
		clear(r.refused)
		v.publish(r)
	}
}

// expireWithin drops an absent vendor's devices after d, unless that is due sooner already.
func (v *Vendors) expireWithin(r *resource, d time.Duration) {
	at := time.Now().Add(d)
	dueSooner := r.expiry != nil && r.expiresAt.Before(at)
	if r.answering() != nil || dueSooner {
		return
	}
	r.cancelExpiry()
	r.expiresAt = at
	r.expiry = time.AfterFunc(d, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if r.expiry != nil && r.expiresAt.Equal(at) {
			r.setDevices(nil)
			v.publish(r)
		}
	})
}

// publish tells the core how a resource stands.
func (v *Vendors) publish(r *resource) {
	if r.answering() == nil && len(r.devices) > 0 {
		v.expireWithin(r, v.Timing.Grace)
	} else {
		r.cancelExpiry()
	}
	if len(r.conns)+len(r.devices) == 0 {
		delete(v.resources, r.name)
	}
	v.noteStopped(r.name)
	v.core.SetProblem("vendor "+r.name, r.problem(v.Timing.Grace))
	v.core.SetVendor(r.name, r.state())
}
