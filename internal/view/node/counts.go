package node

import (
	"context"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// count is what the Node should say of one name.
type count struct{ capacity, allocatable int64 }

// publishCounts tells the scheduler at once what the kubelet would tell it within 10 s. In between,
// it would go on binding pods that can only be refused. Changes during a patch share the next one.
func (a *Agent) publishCounts(ctx context.Context, p Proxy) {
	var pause kubeapi.Backoff
	for {
		snap, agreed, err := a.syncCounts(ctx, p)
		if !agreed {
			if !wait.Sleep(ctx, pause.After(err)) {
				return
			}
			continue
		}
		pause = 0
		select {
		case <-snap.Changed:
		case <-a.countsDue:
		case <-ctx.Done():
			return
		}
	}
}

// Withdraw sets the allocatable count of every name to 0 and keeps it there, so that no pod is
// bound to the node while the proxy is away. It reports whether the Node now says so.
func (a *Agent) Withdraw(ctx context.Context, p Proxy) bool {
	a.mu.Lock()
	a.leaving = true
	a.mu.Unlock()
	snap, agreed, _ := a.syncCounts(ctx, p) // a failure has been logged
	return agreed && snap.Config.Node.Allocatable && len(snap.Plan.Names()) > 0
}

// syncCounts patches what differs, and reports whether the Node then agreed.
func (a *Agent) syncCounts(ctx context.Context, p Proxy) (snap core.Snapshot, agreed bool, err error) {
	select {
	case a.patching <- struct{}{}:
		defer func() { <-a.patching }()
	case <-ctx.Done():
		return snap, false, ctx.Err()
	}
	snap = p.Snapshot()
	a.mu.Lock()
	node, leaving := a.node, a.leaving
	a.mu.Unlock()
	if node == nil || !snap.Config.Node.Allocatable {
		return snap, true, nil
	}
	want := wantedCounts(snap, a.ours, leaving)
	for name := range want {
		a.ours[name] = true
	}
	if change := countsPatch(node, want); change.size() > 0 {
		if node, err = a.write(ctx, change); err != nil || countsPatch(node, want).size() > 0 {
			return snap, false, err
		}
	}
	// A name that has gone is zeroed once. After that it may be another plugin's.
	maps.DeleteFunc(a.ours, func(name string, _ bool) bool { return !snap.Plan.Lists(name) })
	return snap, true, nil
}

// wantedCounts has 0 allocatable for a name that the kubelet does not watch: it could admit nothing.
func wantedCounts(snap core.Snapshot, former map[string]bool, leaving bool) map[string]count {
	want := map[string]count{}
	for name := range former {
		want[name] = count{}
	}
	for _, name := range snap.Plan.Names() {
		admittable, watched := snap.Admittable[name]
		if !watched && !former[name] {
			continue
		}
		if leaving {
			admittable = 0
		}
		listed, _ := snap.Plan.Count(name)
		want[name] = count{int64(listed), int64(admittable)}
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

// setCount takes a missing key for 0, as the scheduler does.
func (c *changes) setCount(have corev1.ResourceList, name string, want int64) {
	if q := have[corev1.ResourceName(name)]; q.CmpInt64(want) != 0 {
		c.set(name, new(strconv.FormatInt(want, 10)))
	}
}
