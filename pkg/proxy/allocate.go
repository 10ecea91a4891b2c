package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/holds"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Allocate is the one path from a request to the vendors and back. The kubelet's whole pod handling
// waits for it, so it waits for nothing that may never come.
func (o *outlet) Allocate(ctx context.Context, req *pluginapi.AllocateRequest) (resp *pluginapi.AllocateResponse, err error) {
	p, call := o.p, Call{Method: "Allocate", Name: o.name}
	defer p.finish(&call, time.Now(), &err)
	var reserved []*holds.Grant
	var books bool
	defer func() { p.settle(reserved, err == nil, books) }()

	resp = &pluginapi.AllocateResponse{}
	for _, container := range req.ContainerRequests {
		grant, reservation, refusal := o.reserve(ctx, container.DevicesIds)
		if refusal != nil {
			return nil, refusal
		}
		reserved, books = append(reserved, reservation), books || grant.UnitMiB > 0
		replies, err := p.askVendors(ctx, grant, container, &call)
		if err != nil {
			return nil, err
		}
		reply, err := merge(replies, grant.Env)
		if err != nil {
			return nil, refuse(replicas.ReplyClash, "share-proxy refused %d of %s: %v", len(container.DevicesIds), o.name, err)
		}
		resp.ContainerResponses = append(resp.ContainerResponses, reply.ContainerResponses[0])
		keepUnknown(resp, reply)
	}
	return resp, nil
}

// reserve judges a request and holds its IDs in one step, which also keeps them listed.
// Before it refuses for lack of room, it looks whether the pods in the way are still there.
func (o *outlet) reserve(ctx context.Context, ids []string) (grant replicas.Grant, reservation *holds.Grant, refusal *replicas.Refusal) {
	p := o.p
	var cleared time.Time
	try := func(s *state) bool {
		if grant, refusal = s.plan.Check(o.name, ids); refusal != nil {
			return false
		}
		if cleared, refusal = o.backlog.clearance(s.plan, ids); refusal == nil {
			reservation = s.ledger.Reserve(o.name, ids, len(grant.Env) > 0, grant.UnitMiB, time.Now())
		}
		return refusal == nil
	}
	p.store.changeHolds(try)
	if refusal != nil && (refusal.Reason == replicas.InUse || refusal.Reason == replicas.NoRoom) {
		p.readHolds(ctx, true)
		p.store.read(func(s *state) { s.ledger.HeldUp(time.Now()) })
		if p.store.changeHolds(try); refusal != nil {
			// The pod's replacement is bound within milliseconds of this answer. The scheduler
			// must have the count that the read has just corrected by then, or it fails too.
			wait.Sleep(ctx, p.timing.settle)
		}
	}
	if !cleared.IsZero() {
		wait.Sleep(ctx, time.Until(cleared))
	}
	return grant, reservation, refusal
}

// settle confirms or cancels the reservations of one call.
func (p *Proxy) settle(reserved []*holds.Grant, granted, booksMemory bool) {
	p.store.changeHolds(func(s *state) bool {
		for _, g := range reserved {
			if granted {
				s.ledger.Confirm(g, time.Now())
				s.granted.Ring()
			} else {
				s.ledger.Cancel(g)
			}
		}
		return !granted && len(reserved) > 0
	})
	if granted && booksMemory {
		// Only the clock changes the plan when the device stops being the advertised one.
		time.AfterFunc(p.timing.sticky, func() { p.store.changeHolds(func(*state) bool { return true }) })
	}
}

// askVendors returns one reply from each vendor resource of a grant, or if a vendor is away, one
// kept reply for each of its devices.
func (p *Proxy) askVendors(ctx context.Context, grant replicas.Grant, req *pluginapi.ContainerAllocateRequest, call *Call) (replies []*pluginapi.AllocateResponse, _ error) {
	ctx, cancel := context.WithTimeout(ctx, p.timing.vendorCall)
	defer cancel()
	for _, share := range byResource(grant.Devices) {
		if l := p.link(share.resource); l != nil {
			reply, err := l.allocate(ctx, share.ids, req.ProtoReflect().GetUnknown())
			if err == nil {
				if len(share.ids) == 1 {
					p.store.read(func(s *state) { s.keepReply(l, share.ids[0], reply) })
				}
				replies = append(replies, reply)
				continue
			}
			if !l.lost(ctx, err) {
				return nil, p.explain(share.resource, err)
			}
		}
		var kept []*pluginapi.AllocateResponse
		p.store.read(func(s *state) {
			if v := s.vendors[share.resource]; v != nil && grant.Shared {
				for _, id := range share.ids {
					kept = append(kept, v.replies[id])
				}
			}
		})
		if len(kept) == 0 || slices.Contains(kept, nil) {
			return nil, absent(share.resource)
		}
		replies, call.Replayed = append(replies, kept...), true
	}
	return replies, nil
}

// share is the devices of a request that belong to one vendor resource.
type share struct {
	resource string
	ids      []string
}

func byResource(devices []rename.Device) (shares []share) {
	for _, d := range devices {
		i := slices.IndexFunc(shares, func(s share) bool { return s.resource == d.Resource })
		if i < 0 {
			i, shares = len(shares), append(shares, share{resource: d.Resource})
		}
		shares[i].ids = append(shares[i].ids, d.ID)
	}
	return shares
}

func (p *Proxy) link(resource string) (l *link) {
	p.store.read(func(s *state) { l = s.vendors[resource].current() })
	return l
}

func refuse(reason replicas.Reason, format string, args ...any) error {
	return &replicas.Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func absent(resource string) error {
	return refuse(replicas.VendorAway, "share-proxy: the vendor's plugin for %s is not running; try again when it is back", resource)
}

// explain passes a vendor's own error on as it is, and words a timeout, which has no author.
func (p *Proxy) explain(resource string, err error) error {
	if status.Code(err) == codes.DeadlineExceeded {
		return refuse(replicas.VendorTimeout, "share-proxy: the vendor's plugin for %s did not answer within %v; "+
			"see its log, restart it and try again", resource, p.timing.vendorCall)
	}
	return err
}

// finish reports a call, and turns a refusal into the status that the kubelet shows in the pod.
func (p *Proxy) finish(call *Call, begun time.Time, err *error) {
	call.Duration = time.Since(begun)
	if *err != nil {
		if errors.As(*err, &call.Refusal) {
			*err = status.Error(codes.FailedPrecondition, call.Refusal.Message)
		} else {
			call.Refusal = &replicas.Refusal{Reason: replicas.VendorError, Message: status.Convert(*err).Message()}
		}
		call.Replayed = false
		p.log.Warn("refused a request", "method", call.Method, "resource", call.Name, "reason", call.Refusal.Reason, "message", call.Refusal.Message)
	} else if call.Replayed {
		p.log.Info("replayed the replies of an absent vendor", "resource", call.Name)
	}
	if p.opts.OnCall != nil {
		p.opts.OnCall(*call)
	}
}
