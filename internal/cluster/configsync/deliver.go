package configsync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

const (
	// nudgeAnnotation is changed on a proxy's pod. The kubelet then refreshes the pod's volumes at once, and not within a minute.
	nudgeAnnotation = api.Prefix + "config-sync"
	// firstNudgeGap doubles after each nudge. A second one helps if the kubelet's copy of the ConfigMap was still the old one.
	firstNudgeGap = 2 * time.Second
	nudgeWorkers  = 16
	leastPause    = 250 * time.Millisecond
	// podCreation is how long the DaemonSet gets to put a pod on each of its nodes.
	podCreation = 10 * time.Second
)

// deliver returns when each node runs the config or is not worth waiting for, or at the timeout.
// No node makes it fail, and after a read that fails it goes on with the one before.
func (j *job) deliver(ctx context.Context, f fleet) (fleet, error) {
	start := time.Now()
	t := newTracker(target{revision: j.revision, facts: j.config.Node.Facts, patience: j.Timeout})
	refused := j.nudge(ctx, slices.Collect(maps.Values(f.proxies)))
	if refused != nil {
		j.say("Some nodes will take about a minute to get the config: %v", refused)
	}
	gap := firstNudgeGap
	nextNudge := time.Now().Add(gap)
	pause := leastPause
	var readErr error
	for {
		awaited := t.update(f)
		podsMayCome := (!f.observed || t.fleet.missing() > 0) && time.Since(start) < podCreation
		if (len(awaited) == 0 && !podsMayCome) || time.Since(start) >= j.Timeout {
			break
		}
		if time.Now().After(nextNudge) {
			_ = j.nudge(ctx, awaited) // the report names the nodes that stay behind
			gap *= 2
			nextNudge = time.Now().Add(gap)
		}
		if !wait.Sleep(ctx, pause) {
			return fleet{}, fmt.Errorf("wait for the nodes: %w", context.Cause(ctx))
		}
		began := time.Now()
		var latest fleet
		latest, readErr = j.readFleet(ctx)
		if readErr == nil {
			f = latest
		}
		// On a large cluster, the API server gets as long to rest as it took to answer.
		pause = max(leastPause, time.Since(began))
	}
	if readErr != nil {
		j.say("What follows may be out of date, since the last read failed: %v", readErr)
	}
	for _, line := range t.report(time.Since(start)) {
		j.say("%s", line)
	}
	return t.fleet, nil
}

// nudge annotates the pods of those proxies that may have another config, and returns the first error.
func (j *job) nudge(ctx context.Context, proxies []proxy) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, nudgeAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	errs := make([]error, len(proxies))
	workqueue.ParallelizeUntil(ctx, nudgeWorkers, len(proxies), func(i int) {
		p := proxies[i]
		if !p.pod.deleted && p.node.Summary.ConfigRevision != j.revision {
			_, errs[i] = j.client.CoreV1().Pods(j.Namespace).Patch(ctx, p.pod.name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
	})
	for _, err := range errs {
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("annotate a proxy's pod: %w", err)
		}
	}
	return nil
}
