package proxy

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// fetchReplies asks a link once for the reply to each shared device, so that the first pod can be
// saved too if the vendor dies. A restarted plugin is asked again, since its settings may differ.
func (p *Proxy) fetchReplies(ctx context.Context, l *link) {
	fetched := map[string]bool{}
	for pause := p.timing.poll; ; {
		wanted, changed := p.unfetched(l, fetched)
		var failed error
		for _, id := range wanted {
			call, cancel := context.WithTimeout(ctx, p.timing.vendorCall)
			reply, err := l.allocate(call, []string{id}, nil)
			cancel()
			if err != nil {
				failed = err
				continue
			}
			fetched[id] = true
			p.store.read(func(s *state) { s.keepReply(l, id, reply) })
		}
		if failed == nil {
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return
			}
		}
		if !wait.Sleep(ctx, pause) {
			return
		}
		if pause == p.timing.poll {
			p.log.Warn("cannot fetch a device's reply, which would save pods during a restart of the vendor's plugin",
				"resource", l.resource, "error", failed)
		}
		pause = min(2*pause, time.Minute)
	}
}

func (p *Proxy) unfetched(l *link, fetched map[string]bool) (ids []string, changed <-chan struct{}) {
	shared := func(o config.Offer) bool { return !o.Exclusive() }
	p.store.read(func(s *state) {
		changed = s.changed
		v := s.vendors[l.resource]
		if v.current() != l {
			return
		}
		for _, u := range s.plan.Usage() {
			if u.Resource == l.resource && !u.Faulty && slices.ContainsFunc(u.Offers, shared) && (!fetched[u.ID] || v.replies[u.ID] == nil) {
				ids = append(ids, u.ID)
			}
		}
	})
	return ids, changed
}

// keepReply needs no new plan: replies matter only once the vendor is away, which makes one.
func (s *state) keepReply(l *link, id string, reply *pluginapi.AllocateResponse) {
	if v := s.vendors[l.resource]; v.current() == l {
		if _, listed := v.devices[id]; listed {
			v.replies[id] = reply
		}
	}
}

// allocate asks for one container, passing on the fields of the kubelet's request that we do not know.
func (l *link) allocate(ctx context.Context, ids []string, unknown protoreflect.RawFields) (*pluginapi.AllocateResponse, error) {
	req := &pluginapi.ContainerAllocateRequest{DevicesIds: ids}
	if len(unknown) > 0 {
		req.ProtoReflect().SetUnknown(unknown)
	}
	reply, err := l.Allocate(ctx, &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{req}})
	if err == nil && len(reply.ContainerResponses) == 0 {
		return nil, status.Errorf(codes.Internal, "share-proxy: the vendor's plugin for %s sent an empty reply; see its log", l.resource)
	}
	return reply, err
}
