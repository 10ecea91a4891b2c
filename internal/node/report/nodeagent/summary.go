package nodeagent

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiwait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

const (
	// summaryGap is the least time between two writes.
	summaryGap = 5 * time.Second
	// summarySettle lets the changes of one admission or one reload go into one write.
	summarySettle = 200 * time.Millisecond
	// longestPause is reached under manifests whose policy does not know the key. The first pauses
	// are short, because the API server goes by the old policy for a moment after an upgrade.
	longestPause = 5 * time.Minute
	// firstCardsWait is how long a new proxy that has no cards yet leaves the last proxy's summary alone.
	firstCardsWait = 15 * time.Second
)

// Summarizer describes the node's cards now. It returns nil if the Node is to have no summary.
type Summarizer func() *summary.Node

// summaryPublisher keeps the summary in the Node's annotation. It has a patch of its own, so that
// a policy which refuses the key stops nothing else.
type summaryPublisher struct {
	client *client
	// news rings for a change that the core does not know of.
	news wait.Bell
	// leaving marks the summary as stopped.
	leaving atomic.Bool
	// patching is held over a patch, so that an older one cannot land after MarkStopped's.
	patching sync.Mutex

	mu sync.Mutex
	// refused is set while the summary may not be written.
	refused error
}

// newRefusalBackoff gives the pauses after patches that were denied.
func newRefusalBackoff() *apiwait.Backoff {
	return &apiwait.Backoff{
		Duration: summaryGap,
		Factor:   2,
		Steps:    math.MaxInt,
		Cap:      longestPause,
	}
}

// run publishes until ctx ends.
func (s *summaryPublisher) run(ctx context.Context, p Proxy, summarize Summarizer) {
	awaitCards(ctx, summarize)
	afterFailure := kubeapi.NewBackoff()
	afterRefusal := newRefusalBackoff()
	for wait.Sleep(ctx, summarySettle) {
		updated := p.Snapshot().Updated
		_, nodeChanged := s.client.latest()
		wrote, err := s.sync(ctx, summarize)
		switch {
		case kubeapi.Denied(err):
			wait.Sleep(ctx, afterRefusal.Step())
		case err != nil:
			wait.Sleep(ctx, max(summaryGap, afterFailure.Step()))
		case wrote:
			afterFailure = kubeapi.NewBackoff()
			afterRefusal = newRefusalBackoff()
			wait.Sleep(ctx, summaryGap-summarySettle)
		default:
			select {
			case <-updated:
			case <-nodeChanged:
			case <-s.news:
			case <-ctx.Done():
			}
		}
	}
}

func awaitCards(ctx context.Context, summarize Summarizer) {
	ctx, cancel := context.WithTimeout(ctx, firstCardsWait)
	defer cancel()
	for ctx.Err() == nil {
		if s := summarize(); s == nil || len(s.Cards) > 0 || s.GPU == summary.GPUNone {
			return
		}
		wait.Sleep(ctx, summarySettle)
	}
}

// sync patches the annotation if it differs.
func (s *summaryPublisher) sync(ctx context.Context, summarize Summarizer) (wrote bool, _ error) {
	s.patching.Lock()
	defer s.patching.Unlock()
	node, _ := s.client.latest()
	if node == nil {
		return false, nil
	}
	leaving := s.leaving.Load()
	change, err := summaryPatch(node, summarize(), leaving)
	if err != nil {
		return false, err
	}
	if change.size() > 0 {
		_, err = s.client.patch(ctx, change)
	}
	s.noteRefusal(err)
	return change.size() > 0, err
}

// summaryPatch completes a summary from the Node, and returns the patch that stores it. Nil removes the annotation.
func summaryPatch(node *corev1.Node, s *summary.Node, stopped bool) (change patch, _ error) {
	want := map[string]string{}
	if s != nil {
		s.BootID = node.Status.NodeInfo.BootID
		s.Stopped = stopped
		s.FormerNames = formerNames(node, s.Names())
		text, err := json.Marshal(s)
		if err != nil {
			return change, err
		}
		want[summary.Annotation] = string(text)
	}
	change.Metadata.Annotations = diff(node.Annotations, want, func(key string) bool { return key == summary.Annotation })
	return change, nil
}

func (s *summaryPublisher) noteRefusal(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused = nil
	if kubeapi.Denied(err) {
		s.refused = err
	}
}

func (s *summaryPublisher) notes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused == nil {
		return nil
	}
	return []string{fmt.Sprintf("cannot write the annotation %s, so kubectl share-proxy knows little of this node: %v; "+
		"apply the manifests of this release", summary.Annotation, s.refused)}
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
