package nodeagent

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// limitLabelPublisher copies [api.MemoryLimitLabel] to the Node, for pods to select on. It works apart
// from the other tags, so that an older policy which refuses this label delays none of them.
type limitLabelPublisher struct {
	client  *client
	problem *patchProblem

	// writes limits the patches, since someone may keep undoing them.
	writes *rate.Limiter
	// unknownSince is when the devices stopped showing whether they can be limited. It is zero while they show it.
	unknownSince time.Time
}

func newLimitLabelPublisher(c *client, problem *patchProblem) *limitLabelPublisher {
	return &limitLabelPublisher{client: c, problem: problem, writes: rate.NewLimiter(rate.Every(figuresEvery), 5)}
}

// run publishes until ctx ends.
func (l *limitLabelPublisher) run(ctx context.Context, p Proxy) {
	backoff := kubeapi.NewBackoff()
	for ctx.Err() == nil {
		snap := p.Snapshot()
		node, nodeChanged := l.client.latest()
		change, recheck := l.decide(snap, node)
		if change.size() == 0 {
			l.problem.nothingToPatch(p, forLimitLabel)
			select {
			case <-snap.Changed:
			case <-nodeChanged:
			case <-time.After(recheck):
			case <-ctx.Done():
			}
			continue
		}
		allowed := l.writes.Allow()
		if !allowed {
			wait.Sleep(ctx, figuresEvery/4)
			continue
		}

		_, err := l.client.patch(ctx, change)
		l.problem.report(ctx, p, forLimitLabel, err)
		if err != nil {
			wait.Sleep(ctx, kubeapi.PauseAfter(err, backoff))
			continue
		}
		backoff = kubeapi.NewBackoff()
	}
}

// decide returns the change to write now, or else the longest time to wait. The label goes at once for a card that
// cannot be limited. It outlasts a short lack of cards or facts, so that a restart does not take it off the Node.
func (l *limitLabelPublisher) decide(snap core.Snapshot, node *corev1.Node) (change patch, recheck time.Duration) {
	can, shown := rename.CanLimit(snap.Devices)
	switch {
	case shown || !snap.Config.Node.Facts:
		l.unknownSince = time.Time{}
	case l.unknownSince.IsZero():
		l.unknownSince = time.Now()
	}
	if left := time.Until(l.unknownSince.Add(startupWait)); left > 0 {
		return patch{}, left
	}
	if node == nil {
		return patch{}, time.Hour
	}
	want := map[string]string{}
	if can && snap.Config.Node.Facts {
		want[api.MemoryLimitLabel] = api.MemoryLimitByDriver
	}
	change.Metadata.Labels = diff(node.Labels, want, func(key string) bool { return key == api.MemoryLimitLabel })
	return change, time.Hour
}
