package node

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const (
	// summaryGap is the least time between two writes.
	summaryGap = 5 * time.Second
	// summarySettle lets the changes of one admission or one reload go into one write.
	summarySettle = 200 * time.Millisecond
	// longestPause is reached under manifests whose policy does not know the key. The first pauses
	// are short, because the API server goes by the old policy for a moment after an upgrade.
	longestPause = 5 * time.Minute
	// firstCardsWait is how long a new proxy leaves the last one's summary alone, for lack of cards.
	firstCardsWait = 15 * time.Second
)

// Summarizer describes the node's cards now. It returns nil if the Node is to have no summary.
type Summarizer func() *summary.Node

// PublishSummary keeps the Node's summary up to date until ctx ends. It has a patch of its own, so
// that a policy which refuses the key stops nothing else.
func (a *Agent) PublishSummary(ctx context.Context, p Proxy, summarize Summarizer) {
	awaitCards(ctx, summarize)
	var pause kubeapi.Backoff
	refusedPause := summaryGap
	for wait.Sleep(ctx, summarySettle) {
		updated := p.Snapshot().Updated
		switch wrote, err := a.syncSummary(ctx, summarize); {
		case kubeapi.Denied(err):
			wait.Sleep(ctx, refusedPause)
			refusedPause = min(2*refusedPause, longestPause)
		case err != nil:
			wait.Sleep(ctx, max(summaryGap, pause.Next()))
		case wrote:
			pause, refusedPause = 0, summaryGap
			wait.Sleep(ctx, summaryGap-summarySettle)
		default:
			select {
			case <-updated:
			case <-a.summaryDue:
			case <-ctx.Done():
			}
		}
	}
}

// RefreshSummary says that the summary may be out of date for a reason that the proxy's state does not show.
func (a *Agent) RefreshSummary() { a.summaryDue.Ring() }

func awaitCards(ctx context.Context, summarize Summarizer) {
	ctx, cancel := context.WithTimeout(ctx, firstCardsWait)
	defer cancel()
	for {
		if s := summarize(); s == nil || len(s.Cards) > 0 || !wait.Sleep(ctx, summarySettle) {
			return
		}
	}
}

// MarkStopped says in the summary that the proxy has left. Call it after [Agent.Withdraw].
func (a *Agent) MarkStopped(ctx context.Context, summarize Summarizer) {
	_, _ = a.syncSummary(ctx, summarize) // readers have other ways to tell
}

// Notes says why the summary or the last Event was not written, if so. That is no problem for any pod.
func (a *Agent) Notes() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	notes := a.eventFailures.Problems()
	if a.summaryRefused == nil {
		return notes
	}
	return append(notes, fmt.Sprintf("cannot write the annotation %s, so kubectl share-proxy knows little of this node: %v; apply the manifests of this release",
		summary.Annotation, a.summaryRefused))
}

func (a *Agent) syncSummary(ctx context.Context, summarize Summarizer) (wrote bool, _ error) {
	select {
	case a.summarizing <- struct{}{}:
		defer func() { <-a.summarizing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	a.mu.Lock()
	node, leaving := a.node, a.leaving
	a.mu.Unlock()
	if node == nil {
		return false, nil
	}
	want := map[string]string{}
	if s := summarize(); s != nil {
		s.BootID, s.Stopped, s.FormerNames = node.Status.NodeInfo.BootID, leaving, formerNames(node, s.Names())
		text, err := json.Marshal(s)
		if err != nil {
			return false, err
		}
		want[summary.Annotation] = string(text)
	}
	var change patch
	change.Metadata.Annotations = diff(node.Annotations, want, func(key string) bool { return key == summary.Annotation })
	var err error
	if change.size() > 0 {
		_, err = a.send(ctx, change)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.summaryRefused = nil
	if kubeapi.Denied(err) {
		a.summaryRefused = err
	}
	return change.size() > 0, err
}

// formerNames lets the kubectl plugin's cleanup know a name for ours after the config has dropped it.
func formerNames(node *corev1.Node, current []string) []string {
	var last summary.Node
	_ = json.Unmarshal([]byte(node.Annotations[summary.Annotation]), &last) // a damaged one has no names
	return slices.DeleteFunc(last.Names(), func(name string) bool {
		_, onNode := node.Status.Capacity[corev1.ResourceName(name)]
		return !onNode || slices.Contains(current, name)
	})
}
