package proxy

import (
	"context"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/holds"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const (
	// readTimeout bounds a read with its wait for the turn, since Allocate may be the caller.
	readTimeout    = 2 * time.Second
	rewriteTimeout = 250 * time.Millisecond
	// idlePolls is how many polls are skipped while nothing is held.
	idlePolls = 30
)

// holdReader lets one caller read at a time, so that readings are applied in their order.
type holdReader struct {
	*holds.Reader
	turn chan struct{}
	// survivors are the doubtful pods that the last rewritten checkpoint still had.
	survivors []string
	rewritten time.Time
}

func newHoldReader(r *holds.Reader) *holdReader {
	return &holdReader{Reader: r, turn: make(chan struct{}, 1)}
}

// pollHolds notices when pods end, which the kubelet tells nobody.
func (p *Proxy) pollHolds() {
	for p.ctx.Err() == nil {
		if p.readHolds(p.ctx, false) || p.awaitHold() {
			wait.For(p.ctx, p.stale, p.timing.poll)
		}
	}
}

// awaitHold reports true as soon as something is held, and false when a read is due all the same.
// Besides a grant, a device or a name that appears can make a pod's ID ours.
func (p *Proxy) awaitHold() (held bool) {
	idle := time.After(idlePolls * p.timing.poll)
	for {
		var changed, granted <-chan struct{}
		p.store.read(func(s *state) { held, changed, granted = s.anyHeld(), s.changed, s.granted })
		if held {
			return true
		}
		select {
		case <-changed:
		case <-granted:
		case <-p.stale:
			return false
		case <-idle:
			return false
		case <-p.ctx.Done():
			return false
		}
	}
}

// readHolds brings the ledger up to date, and reports whether anything is held or the read failed.
//
// A pod that only the checkpoint has may be dead. The kubelet drops it from there when it is next
// sent a list, so one is sent again: at once for a new doubt or if thorough is set, and otherwise
// at every other poll, since each rewrite costs the kubelet a sync to disk.
func (p *Proxy) readHolds(ctx context.Context, thorough bool) (busy bool) {
	r, caller := p.reader, ctx
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return true
	}
	reading := r.Read(ctx)
	if caller.Err() != nil {
		return true
	}
	p.store.setTrouble("holds", reading.Err)
	doubtful, held := p.applyReading(reading)
	due := thorough || !slices.Equal(doubtful, r.survivors) || time.Since(r.rewritten) > p.timing.poll*3/2
	if reading.Err == nil && len(doubtful) > 0 && due {
		ctx, cancel := context.WithTimeout(ctx, rewriteTimeout)
		defer cancel()
		reading = r.Rewritten(ctx, reading, p.resendShortestList)
		r.survivors, held = p.applyReading(reading)
		r.rewritten = time.Now()
	}
	return held || reading.Err != nil
}

func (p *Proxy) applyReading(reading holds.Reading) (doubtful []string, held bool) {
	p.store.changeHolds(func(s *state) bool {
		s.ledger.Apply(reading)
		doubtful, held = s.ledger.Doubtful(s.ours), s.anyHeld()
		return true
	})
	return doubtful, held
}

func (s *state) ours(h replicas.Hold) bool {
	_, ok := s.plan.Device(h)
	return ok || s.plan.Lists(h.Name)
}

func (s *state) anyHeld() bool { return slices.ContainsFunc(s.holds(), s.ours) }

func (p *Proxy) resendShortestList() (sent bool) {
	p.store.read(func(s *state) {
		var shortest *stream
		var least int
		for name, st := range s.streams {
			if n, _ := s.plan.Count(name); shortest == nil || n < least {
				shortest, least = st, n
			}
		}
		if sent = shortest != nil; sent {
			shortest.resend.Ring()
		}
	})
	return sent
}
