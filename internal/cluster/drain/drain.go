// Package drain is the command drain, which cordons one card and evicts its pods.
//
// It does not use kubectl's drain helper, which checks every pod of the node before it filters them,
// and evicts by name: after waiting for a disruption budget, it could evict a pod's successor on another card.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

const (
	pollInterval = time.Second
	// retryInterval is how long a pod that a disruption budget protects is left alone.
	retryInterval = 5 * time.Second
	// patience is how long the proxy may take to see a cordon, or the end of a pod.
	patience = 20 * time.Second
	// bindingDelay is how long the scheduler may take to see a device's taint, and to bind the pods that came before it.
	bindingDelay = 3 * time.Second
)

// Cluster is the part of [kube.Client] that a drain uses.
type Cluster interface {
	cordoning.Cluster
	evicter
}

// evicter is what a drain uses once the card is cordoned.
type evicter interface {
	Report(ctx context.Context, node, namespace string) (status.Report, error)
	PodsOn(ctx context.Context, node string) ([]corev1.Pod, error)
	AllocatedTo(ctx context.Context, node, namespace, claim string) (ids []string, err error)
	Evict(ctx context.Context, pod *corev1.Pod, graceSeconds int64, dryRun kube.DryRun) error
}

// Options are the card, and the flags that kubectl drain has too.
type Options struct {
	cordoning.Target
	Force, IgnoreDaemonSets, DeleteEmptyDirData bool
	// GraceSeconds is negative for each pod's own grace period.
	GraceSeconds int64
	// Timeout is 0 for no limit.
	Timeout time.Duration
}

// drainer is the state of one drain.
type drainer struct {
	Options
	cluster     evicter
	out, errOut io.Writer
	// old has the pods that were on the node once the cordon held. A later one that has the name of a
	// holder is its successor, on another card.
	old sets.Set[types.UID]
	// leaving has the names of the evicted pods that still exist.
	leaving map[types.UID]string
	// refusedAt has when a pod's eviction was last refused, as by a disruption budget.
	refusedAt map[types.UID]time.Time
	// allocated has the vendors' IDs of each claim's devices, once they are known.
	allocated map[podClaim][]string
}

// Run cordons the card, and returns when no pod that can be evicted has it, or the time is up.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("the --timeout of %v has passed", o.Timeout))
		defer cancel()
	}
	entry, err := cordoning.Cordon(ctx, cluster, o.Target, out)
	if err != nil {
		return err
	}
	o.Card = entry
	err = evictAll(ctx, cluster, o, out, errOut)
	if err != nil && o.DryRun == kube.DryRunNone {
		return fmt.Errorf("%w\nthe card is not drained; if it was cordoned, it stays so", err)
	}
	return err
}

// evictAll empties a cordoned card. Here o.Card is its entry in the cordon.
func evictAll(ctx context.Context, cluster evicter, o Options, out, errOut io.Writer) error {
	d := drainer{
		Options:   o,
		cluster:   cluster,
		out:       out,
		errOut:    errOut,
		old:       sets.New[types.UID](),
		leaving:   map[types.UID]string{},
		refusedAt: map[types.UID]time.Time{},
		allocated: map[podClaim][]string{},
	}
	if err := d.awaitCordon(ctx); err != nil {
		return err
	}
	pods, err := cluster.PodsOn(ctx, o.Node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		d.old.Insert(pod.UID)
	}
	return d.repeat(ctx)
}

// repeat makes rounds for as long as a pod is yet to go. It waits for anything else only for [patience].
func (d *drainer) repeat(ctx context.Context) error {
	var last round
	seenAt := time.Now() // when a round last succeeded
	busyAt := seenAt     // when one last had a pod to wait for
	for {
		r, err := d.step(ctx)
		_, transient := errors.AsType[transientError](err)
		switch {
		case ctx.Err() != nil: // reported below, with what the last round waited for
		case transient && time.Since(seenAt) < patience:
		case err != nil:
			return err
		case d.DryRun != kube.DryRunNone || r.done():
			return d.finish(r)
		case len(r.waitsFor) == 0 && time.Since(busyAt) > patience:
			return d.finish(r)
		default:
			last = r
			seenAt = time.Now()
			if len(r.waitsFor) > 0 {
				busyAt = seenAt
			}
		}
		if !wait.Sleep(ctx, d.pause()) {
			return fmt.Errorf("gave up waiting for %s: %w", last.obstacle(), context.Cause(ctx))
		}
	}
}

// pause is longer while only disruption budgets are waited for.
func (d *drainer) pause() time.Duration {
	if len(d.refusedAt) > 0 && len(d.leaving) == 0 {
		return retryInterval
	}
	return pollInterval
}

func (d *drainer) notListed() error {
	return fmt.Errorf("the proxy on %s does not list %s, or has not read who holds it; see kubectl share-proxy status %[1]s",
		d.Node, d.Card)
}

// awaitCordon makes sure that no evicted pod's replacement gets the same card.
func (d *drainer) awaitCordon(ctx context.Context) error {
	start := time.Now()
	for {
		report, err := d.cluster.Report(ctx, d.Node, d.ProxyNamespace)
		if err != nil {
			return err
		}
		c := cardIn(report, d.Card)
		switch {
		case !c.listed:
			return d.notListed()
		case d.DryRun != kube.DryRunNone:
			return nil
		case c.cordoned:
			if c.viaDRA {
				wait.Sleep(ctx, bindingDelay)
			}
			return nil
		}
		if time.Since(start) > patience {
			break
		}
		if !wait.Sleep(ctx, pollInterval/4) {
			break
		}
	}
	return fmt.Errorf("the proxy on %s has not taken in the cordon, so no pod was evicted; it is too old for cordons, "+
		"or cannot read its Node (see kubectl share-proxy status %s)", d.Node, d.Node)
}

// finish calls the card drained only if no pod that can be evicted may still run on it.
func (d *drainer) finish(r round) error {
	see := "see kubectl share-proxy status " + d.Node
	switch {
	case d.DryRun != kube.DryRunNone && len(d.refusedAt) > 0:
		return fmt.Errorf("the drain would be blocked, and wait for %s that cannot be evicted now", term.Count(len(d.refusedAt), "pod"))
	case len(r.unproven) > 0:
		return fmt.Errorf("the proxy does not say whether %s or an earlier pod of that name holds the card, so it is not evicted; "+
			"if it runs there, delete it yourself; %s", strings.Join(r.unproven, ", "), see)
	case r.unnamedHolder:
		return fmt.Errorf("the proxy cannot name a holder of the card, which may still run; %s", see)
	}
	if len(r.stay) > 0 {
		term.Line(d.errOut, "Warning: static pods and those of DaemonSets stay on the card: %s", strings.Join(r.stay, ", "))
	}
	if len(r.unreleased) > 0 {
		term.Line(d.errOut, "Warning: the proxy still holds the card for %s, although no such pod is on it; a process may be left there; %s",
			strings.Join(r.unreleased, ", "), see)
	}
	term.Line(d.out, "card %s of node/%s drained%s", d.Card, d.Node, d.DryRun.Suffix())
	return nil
}
