package nodeagent

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// count is what the Node should say of one name.
type count struct{ capacity, allocatable int64 }

// countPublisher tells the scheduler at once what the kubelet would tell it within 10 s. In between,
// the scheduler would go on binding pods that can only be refused.
type countPublisher struct {
	client *client
	// leaving makes every allocatable count 0.
	leaving atomic.Bool

	// lock is held over a patch, so that an older one cannot land after Withdraw's. It is a channel
	// because Withdraw must give up at its deadline, even behind a patch that hangs.
	lock chan struct{}
	// ours are the names whose counts may still need a patch.
	ours    sets.Set[string]
	problem *patchProblem
}

func newCountPublisher(c *client, problem *patchProblem) *countPublisher {
	return &countPublisher{
		client:  c,
		problem: problem,
		lock:    make(chan struct{}, 1),
		ours:    sets.New[string](),
	}
}

// run publishes until ctx ends. Changes during a patch share the next one.
func (c *countPublisher) run(ctx context.Context, p Proxy) {
	backoff := kubeapi.NewBackoff()
	for ctx.Err() == nil {
		_, nodeChanged := c.client.latest()
		snap, agreed, err := c.sync(ctx, p)
		if !agreed {
			wait.Sleep(ctx, kubeapi.PauseAfter(err, backoff))
			continue
		}
		backoff = kubeapi.NewBackoff()
		select {
		case <-snap.Changed:
		case <-nodeChanged:
		case <-ctx.Done():
		}
	}
}

// sync patches what differs, and reports whether the Node then agreed.
func (c *countPublisher) sync(ctx context.Context, p Proxy) (snap core.Snapshot, agreed bool, _ error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return snap, false, ctx.Err()
	}
	snap = p.Snapshot()
	node, _ := c.client.latest()
	if node == nil || !snap.Config.Node.Allocatable {
		c.problem.nothingToPatch(p, forCounts)
		return snap, true, nil
	}
	want := wantedCounts(snap, c.ours, c.leaving.Load())
	for name := range want {
		c.ours.Insert(name)
	}
	if change := countsPatch(node, want); change.size() > 0 {
		patched, err := c.client.patch(ctx, change)
		c.problem.report(ctx, p, forCounts, err)
		if err != nil || countsPatch(patched, want).size() > 0 {
			return snap, false, err
		}
	}
	c.problem.nothingToPatch(p, forCounts)
	// A name that has gone is zeroed once. After that it may be another plugin's.
	for name := range c.ours {
		if !snap.Plan.Lists(name) {
			c.ours.Delete(name)
		}
	}
	return snap, true, nil
}

// wantedCounts has 0 allocatable for a name that the kubelet does not watch: it could admit nothing.
func wantedCounts(snap core.Snapshot, former sets.Set[string], leaving bool) map[string]count {
	want := map[string]count{}
	for name := range former {
		want[name] = count{}
	}
	for _, name := range snap.Plan.Names() {
		admittable, watched := snap.Admittable[name]
		if !watched && !former.Has(name) {
			continue
		}
		if leaving {
			admittable = 0
		}
		listed, _ := snap.Plan.Count(name)
		want[name] = count{capacity: int64(listed), allocatable: int64(admittable)}
	}
	return want
}

func countsPatch(node *corev1.Node, want map[string]count) (p patch) {
	for name, c := range want {
		p.Status.Capacity.setCount(node.Status.Capacity, name, c.capacity)
		p.Status.Allocatable.setCount(node.Status.Allocatable, name, c.allocatable)
	}
	return p
}
