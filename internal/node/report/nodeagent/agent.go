// Package nodeagent is the proxy's dealings with its own Node object: it watches the labels and the
// cordon, and publishes counts, facts, a summary and Events. None of it is on the path of an
// admission, and an API outage only leaves things as they are.
package nodeagent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// Proxy is what the agent reads from and reports to.
type Proxy interface {
	Snapshot() core.Snapshot
	SetLabels(map[string]string)
	SetCordon(entries []string)
	SetChangingProblem(subject string, err error)
}

// Agent runs the parts that read and write the Node. They share the client, and one problem.
type Agent struct {
	log        *slog.Logger
	client     *client
	counts     *countPublisher
	tags       *tagPublisher
	limitLabel *limitLabelPublisher
	summary    *summaryPublisher
	events     *eventSender
}

// New returns an agent for the named Node.
func New(clientset kubernetes.Interface, name string, log *slog.Logger) *Agent {
	c := &client{api: clientset.CoreV1().Nodes(), name: name}
	problem := new(patchProblem)
	return &Agent{
		log:        log,
		client:     c,
		counts:     newCountPublisher(c, problem),
		tags:       newTagPublisher(c, problem),
		limitLabel: newLimitLabelPublisher(c, problem),
		summary:    &summaryPublisher{client: c, news: wait.NewBell()},
		events:     newEventSender(clientset.CoreV1(), name, log),
	}
}

// Run works until ctx ends. Call it once.
func (a *Agent) Run(ctx context.Context, p Proxy) {
	watcher := &watcher{client: a.client, proxy: p}
	var tasks sync.WaitGroup
	tasks.Go(func() { watcher.run(ctx) })
	tasks.Go(func() { a.counts.run(ctx, p) })
	tasks.Go(func() { a.tags.run(ctx, p) })
	tasks.Go(func() { a.limitLabel.run(ctx, p) })
	tasks.Go(func() { a.events.run(ctx) })
	tasks.Wait()
}

// ReadCordon asks for the Node's cordon once, and does not wait long.
func (a *Agent) ReadCordon(ctx context.Context) ([]string, error) {
	node, err := a.client.get(ctx, 2*time.Second)
	if err != nil {
		return nil, err
	}
	return cordon.Split(node.Annotations[cordon.Annotation]), nil
}

// SetInventory gives the hardware to tag the Node with.
func (a *Agent) SetInventory(inventory facts.Inventory) { a.tags.setInventory(inventory) }

// PublishSummary keeps the Node's summary up to date until ctx ends.
func (a *Agent) PublishSummary(ctx context.Context, p Proxy, summarize Summarizer) {
	a.summary.run(ctx, p, summarize)
}

// RefreshSummary says that the summary has changed, though the core's state has not.
func (a *Agent) RefreshSummary() { a.summary.news.Ring() }

// Withdraw sets the allocatable count of every name to 0 and keeps it there, so that no pod is
// bound to the node while the proxy is away. It reports whether the Node now says so.
func (a *Agent) Withdraw(ctx context.Context, p Proxy) bool {
	a.counts.leaving.Store(true)
	a.summary.leaving.Store(true)
	snap, agreed, err := a.counts.sync(ctx, p)
	if err != nil && ctx.Err() == nil {
		// A problem is logged only once it has lasted, and the proxy is about to exit.
		a.log.Warn("cannot set the Node's counts to 0 before stopping", "error", err)
	}
	return agreed && snap.Config.Node.Allocatable && len(snap.Plan.Names()) > 0
}

// MarkStopped says in the summary that the proxy has left. Call it after [Agent.Withdraw], and after
// the context of [Agent.PublishSummary] has ended, or it may have to wait for that one's patch.
func (a *Agent) MarkStopped(ctx context.Context, summarize Summarizer) {
	_, _ = a.summary.sync(ctx, summarize) // readers have other ways to tell that the proxy has gone
}

// Notes says why the last Event or the summary was not written, if so. That is no problem for any pod.
func (a *Agent) Notes() []string { return slices.Concat(a.events.notes(), a.summary.notes()) }
