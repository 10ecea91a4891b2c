package nodeagent

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

const (
	figuresEvery = time.Minute
	// startupWait is how long tags are left alone for want of an input. Without it, every restart
	// of the proxy would take them off the Node for a moment.
	startupWait = time.Minute
	// tagGap bounds the writes even if a rule selects on a label that its own outcome changes.
	tagGap = time.Second
)

// tagPublisher writes a change of hardware or sharing at once, and changing figures once a minute.
type tagPublisher struct {
	client *client

	inventory        atomic.Pointer[facts.Inventory]
	inventoryChanged wait.Bell

	// The rest belongs to run.
	begun time.Time
	// written are the tags that the Node last had in full.
	written        tags
	figuresWritten time.Time
	// repairs limits the writes of tags that someone has undone, and may undo again.
	repairs *rate.Limiter
	problem *patchProblem
}

func newTagPublisher(c *client, problem *patchProblem) *tagPublisher {
	t := &tagPublisher{
		client:           c,
		problem:          problem,
		inventoryChanged: wait.NewBell(),
		repairs:          rate.NewLimiter(rate.Every(figuresEvery), 5),
	}
	t.inventory.Store(&facts.Inventory{Partial: true})
	return t
}

func (t *tagPublisher) setInventory(inventory facts.Inventory) {
	t.inventory.Store(&inventory)
	t.inventoryChanged.Ring()
}

// run publishes until ctx ends.
func (t *tagPublisher) run(ctx context.Context, p Proxy) {
	t.begun = time.Now()
	backoff := kubeapi.NewBackoff()
	for ctx.Err() == nil {
		snap := p.Snapshot()
		node, nodeChanged := t.client.latest()
		next := t.decide(snap, node)
		if next.upToDate {
			t.problem.nothingToPatch(p, forTags)
		}
		if next.change.size() == 0 {
			select {
			case <-snap.Changed:
			case <-nodeChanged:
			case <-t.inventoryChanged:
			case <-time.After(next.recheck):
			case <-ctx.Done():
			}
			continue
		}

		_, err := t.client.patch(ctx, next.change)
		t.problem.report(ctx, p, forTags, err)
		if err != nil {
			wait.Sleep(ctx, kubeapi.PauseAfter(err, backoff))
			continue
		}
		backoff = kubeapi.NewBackoff()
		t.written = next.want
		if touchesFigures(next.change, next.want) {
			t.figuresWritten = time.Now()
		}
		wait.Sleep(ctx, tagGap)
	}
}

// tagStep is either a change to write now, with the tags that it leads to, or the longest time to wait.
type tagStep struct {
	change  patch
	want    tags
	recheck time.Duration
	// upToDate is set if the wait is because the Node has all the tags.
	upToDate bool
}

func (t *tagPublisher) decide(snap core.Snapshot, node *corev1.Node) tagStep {
	inventory := *t.inventory.Load()
	if left := startupWait - time.Since(t.begun); left > 0 && !hasAllInputs(snap, inventory) {
		return tagStep{recheck: left}
	}
	if node == nil {
		return tagStep{recheck: time.Hour}
	}
	want := wantedTags(snap.Config.Node, inventory, shares(snap))
	figuresDueIn := figuresEvery - time.Since(t.figuresWritten)
	change := want.patchFor(node, figuresDueIn <= 0)
	if change.size() == 0 {
		t.written = want
		if figuresDueIn > 0 {
			return tagStep{recheck: figuresDueIn, upToDate: true}
		}
		return tagStep{recheck: time.Hour, upToDate: true}
	}
	renewsFigures := change.size() != want.patchFor(node, false).size()
	if !renewsFigures && want.sameHardware(t.written) { // the change only repairs what was written before
		allowed := t.repairs.Allow()
		if !allowed {
			return tagStep{recheck: figuresEvery / 4}
		}
	}
	return tagStep{change: change, want: want}
}

func hasAllInputs(snap core.Snapshot, inventory facts.Inventory) bool {
	if len(snap.Vendors) == 0 || snap.Labels == nil {
		return false
	}
	return !slices.ContainsFunc(snap.Devices, func(d rename.Assignment) bool {
		_, lookedUp := slices.BinarySearch(inventory.IDs, d.ID)
		return !lookedUp
	})
}

func touchesFigures(p patch, t tags) bool {
	for key := range t.figures {
		if _, ok := p.Metadata.Annotations[key]; ok {
			return true
		}
	}
	return false
}

func shares(snap core.Snapshot) bool {
	return slices.ContainsFunc(snap.Devices, func(d rename.Assignment) bool {
		return slices.ContainsFunc(d.Offers, func(o config.Offer) bool { return !o.Exclusive() })
	})
}
