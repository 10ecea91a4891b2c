package holds

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	k8swait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const (
	// idlePolls is the time between reads, in polls, while no hold needs them.
	idlePolls = 60
	// maxRetryPolls is the longest time, in polls, before an unconfirmed hold is checked again.
	maxRetryPolls = 300
)

// Run notices when pods end, and returns when ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	var watch sync.WaitGroup
	defer watch.Wait()
	if t.opts.Pods != nil {
		watch.Go(func() { t.followPods(ctx) })
	}
	p := poller{Tracker: t, rewrites: newRecheck(t.opts.Timing.Poll), lists: newRecheck(t.opts.Timing.Poll)}
	for ctx.Err() == nil {
		p.readKubelet(ctx)
		listed := p.listPods(ctx)
		if listed {
			p.readKubelet(ctx)
		}
		t.awaitNextRead(ctx)
	}
}

func (t *Tracker) followPods(ctx context.Context) {
	for {
		pods, working, changed := t.opts.Pods.Pods()
		t.record(func(r *records) {
			news := r.seeWatch(pods, working)
			if news {
				t.readSoon.Ring()
			}
		})
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// awaitNextRead waits for a poll while a hold needs polling, and much longer otherwise.
func (t *Tracker) awaitNextRead(ctx context.Context) {
	for last := time.Now(); ; {
		// A device or a name that appears can make a pod's ID ours.
		plan, changed := t.core.Plan()
		pause := idlePolls * t.opts.Timing.Poll
		t.mu.Lock()
		if t.failed || t.records.needsPolling(plan) {
			pause = t.opts.Timing.Poll
		}
		t.mu.Unlock()
		select {
		case <-changed:
			continue
		case <-t.readSoon:
			// The kubelet needs a moment to record a grant, and a burst of pods then costs one read.
			wait.Sleep(ctx, min(t.opts.Timing.Propagation, t.opts.Timing.Poll))
		case <-time.After(pause - time.Since(last)):
		case <-ctx.Done():
		}
		return
	}
}

// poller makes the background reads. It decides when to ask for the two costly kinds of evidence:
// a rewrite of the checkpoint, and a list of the API server's pods.
type poller struct {
	*Tracker
	rewrites, lists recheck
	// listChanges is the records' count at the last rewrite.
	listChanges int
	// pollAgo is a tick from at least a poll ago, and thisPoll a later one, taken at thisPollAt.
	pollAgo, thisPoll tick
	thisPollAt        time.Time
}

func (p *poller) readKubelet(ctx context.Context) {
	var changes int
	_, rewritten := p.read(ctx, func(r *records, plan *replicas.Plan) bool {
		unconfirmed := r.forRewrite(plan)
		changes = r.listChanges
		podsChanged := changes != p.listChanges
		return p.rewrites.due(unconfirmed) || (len(unconfirmed) > 0 && podsChanged)
	})
	if rewritten {
		plan, _ := p.core.Plan()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rewrites.asked(p.records.forRewrite(plan), changes != p.listChanges)
		p.listChanges = changes
	}
}

// listPods asks the API server about the holds that have lasted for a poll, and reports whether it did.
func (p *poller) listPods(ctx context.Context) bool {
	if time.Since(p.thisPollAt) >= p.opts.Timing.Poll {
		p.pollAgo = p.thisPoll
		p.thisPoll = p.tick()
		p.thisPollAt = time.Now()
	}
	plan, _ := p.core.Plan()
	p.mu.Lock()
	unconfirmed := p.records.forFreshList(plan, p.pollAgo)
	p.mu.Unlock()
	if !p.lists.due(unconfirmed) {
		return false
	}
	begun := p.tick()
	pods, err := p.opts.Pods.List(ctx)
	p.lists.asked(unconfirmed, false)
	if err != nil {
		return false // the watch reports what is wrong with the API server
	}
	p.record(func(r *records) { r.seeFreshPods(pods, begun) })
	return true
}

// recheck says when to ask about unconfirmed holds: at once for a new one, and less and less often for the same ones.
type recheck struct {
	// open has the owners that the last answer left unconfirmed.
	open             sets.Set[core.Owner]
	initial, backoff k8swait.Backoff
	at               time.Time
}

func newRecheck(poll time.Duration) recheck {
	initial := k8swait.Backoff{Duration: 4 * poll, Factor: 4, Steps: math.MaxInt, Cap: maxRetryPolls * poll}
	return recheck{initial: initial, backoff: initial}
}

func (r *recheck) due(unconfirmed []core.Owner) bool {
	if len(unconfirmed) == 0 {
		return false
	}
	return !r.open.HasAll(unconfirmed...) || !time.Now().Before(r.at)
}

// asked notes the holds that an answer has left unconfirmed. The back-off starts over if one of them is new, or if reset is set.
func (r *recheck) asked(open []core.Owner, reset bool) {
	if reset || !r.open.HasAll(open...) {
		r.backoff = r.initial
	}
	r.open = sets.New(open...)
	r.at = time.Now().Add(r.backoff.Step())
}
