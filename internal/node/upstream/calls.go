package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// batch is the devices of a request that belong to one vendor resource.
type batch struct {
	resource string
	ids      []string
}

func byResource(devices []rename.Device) (batches []batch) {
	for _, d := range devices {
		i := slices.IndexFunc(batches, func(b batch) bool { return b.resource == d.Resource })
		if i < 0 {
			i = len(batches)
			batches = append(batches, batch{resource: d.Resource})
		}
		batches[i].ids = append(batches[i].ids, d.ID)
	}
	return batches
}

// answer is one resource's part of a reply.
type answer struct {
	replies  []*pluginapi.AllocateResponse
	replayed bool
	err      error
}

// Allocate returns the reply for one container's grant, with the grant's variables added. It reports
// whether kept replies stood in for an absent vendor. The parameter unknown has the request's fields
// from a newer API, which are passed on. An error is a [*replicas.Refusal], or the vendor's own status.
func (v *Vendors) Allocate(
	ctx context.Context, grant replicas.Grant, unknown protoreflect.RawFields,
) (_ *pluginapi.AllocateResponse, replayed bool, _ error) {
	// The resources are asked together, so that hung ones cost one wait in all.
	batches := byResource(grant.Devices)
	answers := make([]answer, len(batches))
	var others sync.WaitGroup
	for i := 1; i < len(batches); i++ {
		others.Go(func() { answers[i] = v.ask(ctx, batches[i], grant.Shared, unknown) })
	}
	answers[0] = v.ask(ctx, batches[0], grant.Shared, unknown)
	others.Wait()

	var replies []*pluginapi.AllocateResponse
	for _, a := range answers {
		if a.err != nil {
			return nil, false, a.err
		}
		replies = append(replies, a.replies...)
		replayed = replayed || a.replayed
	}
	reply, err := merge(replies, grant.Env)
	if err != nil {
		return nil, false, refusal.New(replicas.ReplyClash, "%v", err)
	}
	return reply, replayed, nil
}

// ask returns the vendor's reply for a batch, or if it is down, hung or slow, a kept one for each device.
func (v *Vendors) ask(ctx context.Context, b batch, shared bool, unknown protoreflect.RawFields) answer {
	failure := absent(b.resource)
	conn, kept := v.lookUp(b, shared)
	if conn != nil {
		limit := v.Timing.VendorCall
		if kept != nil {
			limit = v.Timing.ReplayAfter
		}
		reply, err := conn.allocate(ctx, limit, b.ids, unknown)
		switch {
		case err == nil:
			if shared && len(b.ids) == 1 {
				v.takeOutcomes(conn, map[string]outcome{b.ids[0]: {reply: reply}})
			}
			return answer{replies: []*pluginapi.AllocateResponse{reply}}
		case ctx.Err() != nil:
			return answer{err: err}
		case timedOut(err):
			hung := true
			if kept != nil { // the call had only the short deadline, so the plugin may just be slow
				hung = conn.ping(ctx, v.Timing.QuickPing) != nil
			}
			if hung {
				v.markHung(conn, b.ids[0])
				failure = v.timeout(b.resource)
			} else {
				v.markSlow(conn, b.ids[0])
			}
		case !conn.lost(ctx, err):
			v.findRefused(ctx, conn, b.ids, err)
			return answer{err: err}
		}
		// The devices may have gone during the wait, or the vendor may be back without them.
		_, kept = v.lookUp(b, shared)
		if v.mayBeReplaced(conn) {
			kept = nil
		}
	}
	if kept == nil {
		return answer{err: failure}
	}
	return answer{replies: kept, replayed: true}
}

// lookUp returns the connection to call, if any, and the kept replies if they cover the whole batch.
// Only shared devices are replayed.
func (v *Vendors) lookUp(b batch, shared bool) (conn *vendorConn, kept []*pluginapi.AllocateResponse) {
	v.mu.Lock()
	defer v.mu.Unlock()
	r := v.resources[b.resource]
	if r != nil && shared {
		for _, id := range b.ids {
			kept = append(kept, r.replies[id])
		}
	}
	if slices.Contains(kept, nil) {
		kept = nil
	}
	conn = r.answering()
	if conn != nil && conn.slowOn != "" && kept != nil {
		return nil, kept
	}
	return conn, kept
}

// mayBeReplaced reports whether the vendor has registered anew since this connection last answered a ping.
func (v *Vendors) mayBeReplaced(conn *vendorConn) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return conn.registrationsSince > 0
}

// findRefused marks the devices that a vendor's error is about, so that they take no new pod. If there are
// several, it asks for each one alone, since the error may be about just one, or about their number.
func (v *Vendors) findRefused(ctx context.Context, conn *vendorConn, ids []string, err error) {
	if !aboutDevice(err) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, v.Timing.ReplayAfter)
	defer cancel()
	outcomes := map[string]outcome{}
	for _, id := range ids {
		if len(ids) > 1 {
			_, err = conn.allocate(ctx, v.Timing.ReplayAfter, []string{id}, nil)
		}
		if aboutDevice(err) {
			outcomes[id] = outcome{err: err}
		}
	}
	v.takeOutcomes(conn, outcomes)
}

// Prefer returns a vendor's choice among its own devices, or nil if it has none to give.
func (v *Vendors) Prefer(ctx context.Context, resource string, req *pluginapi.ContainerPreferredAllocationRequest) []string {
	conn, _ := v.lookUp(batch{resource: resource}, false)
	if conn == nil || !conn.options.GetPreferredAllocationAvailable {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, v.Timing.Preference)
	defer cancel()
	resp, err := conn.GetPreferredAllocation(ctx, &pluginapi.PreferredAllocationRequest{
		ContainerRequests: []*pluginapi.ContainerPreferredAllocationRequest{req},
	})
	if err == nil && len(resp.ContainerResponses) == 0 {
		err = errors.New("its reply is empty")
	}
	if err != nil {
		v.Log.Warn("the vendor gave no preference, so a fixed order is used", "resource", resource, "error", err)
		return nil
	}
	return resp.ContainerResponses[0].DeviceIDs
}

// PreStart calls PreStartContainer at those vendors of the devices that ask for it.
func (v *Vendors) PreStart(ctx context.Context, devices []rename.Device) (*pluginapi.PreStartContainerResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, v.Timing.VendorCall)
	defer cancel()
	resp := &pluginapi.PreStartContainerResponse{}
	for _, b := range byResource(devices) {
		if !v.core.AsksForPreStart(b.resource) {
			continue
		}
		conn, _ := v.lookUp(b, false)
		if conn == nil {
			return nil, absent(b.resource)
		}
		reply, err := conn.PreStartContainer(ctx, &pluginapi.PreStartContainerRequest{DevicesIds: b.ids})
		if timedOut(err) {
			return nil, v.timeout(b.resource)
		}
		if err != nil {
			return nil, err
		}
		KeepUnknown(resp, reply)
	}
	return resp, nil
}

func absent(resource string) error {
	return refusal.New(replicas.VendorAway, "the vendor's plugin for %s is not running; try again when it is back", resource)
}

// timeout names the vendor, since gRPC's own message does not.
func (v *Vendors) timeout(resource string) error {
	return refusal.New(replicas.VendorTimeout, "the vendor's plugin for %s did not answer within %v; "+
		"see its log, restart it and try again", resource, v.Timing.VendorCall)
}
