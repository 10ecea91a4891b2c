// Package drain is the command drain, which cordons one card, or all of a node's, and evicts their pods.
//
// It does not use kubectl's drain helper, which checks every pod of the node before it filters them,
// and evicts by name: after waiting for a disruption budget, it could evict a pod's successor on another card.
package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	PodsOn(ctx context.Context, node string) ([]corev1.Pod, error)
	ClaimedDevices(ctx context.Context, node, namespace, claim string) (sets.Set[string], error)
	AllocatedTo(ctx context.Context, node, namespace, claim string) (ids []string, err error)
	Evict(ctx context.Context, pod *corev1.Pod, graceSeconds int64, dryRun kube.DryRun) error
}

// Options are the cards, the format of the result, and the flags that kubectl drain has too.
type Options struct {
	cordoning.Target
	Force, IgnoreDaemonSets, DeleteEmptyDirData bool
	// GraceSeconds is negative for each pod's own grace period.
	GraceSeconds int64
	// Timeout is 0 for no limit.
	Timeout time.Duration
	Format  term.Format
}

// theCard is what a message calls a card that is drained.
func (o Options) theCard() string {
	if o.IsWholeNode() {
		return "a card"
	}
	return "the card"
}

// drainer is the state of one drain.
type drainer struct {
	Options
	cluster     Cluster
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
	// outcomes and unreleased are kept for the [Report].
	outcomes   outcomes
	unreleased []string
}

// Run cordons the cards, and returns when no pod that can be evicted has one, or the time is up.
// As JSON or YAML it writes one [Report], also if it fails, and its progress goes to errOut.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	if !o.Format.IsData() {
		_, err := newDrainer(cluster, o, out, errOut).cordonAndEvict(ctx)
		return err
	}
	d := newDrainer(cluster, o, errOut, errOut)
	cards, err := d.cordonAndEvict(ctx)
	report := Report{
		Node:       o.Node,
		DryRun:     o.DryRun,
		Drained:    err == nil,
		Cards:      append([]cordoning.Card{}, cards...),
		Pods:       d.outcomes.sorted(),
		Unreleased: d.unreleased,
	}
	if err != nil {
		report.Error = err.Error()
	}
	return errors.Join(err, term.Data(out, o.Format, report))
}

func newDrainer(cluster Cluster, o Options, out, errOut io.Writer) *drainer {
	return &drainer{
		Options:   o,
		cluster:   cluster,
		out:       out,
		errOut:    errOut,
		old:       sets.New[types.UID](),
		leaving:   map[types.UID]string{},
		refusedAt: map[types.UID]time.Time{},
		allocated: map[podClaim][]string{},
		outcomes:  outcomes{},
	}
}

// cordonAndEvict returns the cards that it has cordoned, also if it fails after that.
func (d *drainer) cordonAndEvict(ctx context.Context) ([]cordoning.Card, error) {
	if d.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, d.Timeout, fmt.Errorf("the --timeout of %v has passed", d.Timeout))
		defer cancel()
	}
	cards, before, err := cordoning.Cordon(ctx, d.cluster, d.Target, d.out, d.errOut)
	if err != nil {
		return nil, err
	}
	if !d.IsWholeNode() {
		d.Card = cards[0].ID
	}
	err = d.evictAll(ctx)
	switch {
	case err == nil || d.DryRun != kube.DryRunNone:
		return cards, err
	case d.IsWholeNode() && len(before) == 0:
		return cards, fmt.Errorf("%w\nthe cards are not drained; they stay cordoned until kubectl share-proxy uncordon %s", err, d.Node)
	case d.IsWholeNode():
		return cards, fmt.Errorf("%w\nthe cards are not drained; each stays cordoned until kubectl share-proxy uncordon %s CARD", err, d.Node)
	}
	return cards, fmt.Errorf("%w\nthe card is not drained; if it was cordoned, it stays so", err)
}

// evictAll empties the cordoned cards. If there is one, d.Card is its entry in the cordon.
func (d *drainer) evictAll(ctx context.Context) error {
	if err := d.awaitCordon(ctx); err != nil {
		return err
	}
	pods, err := d.cluster.PodsOn(ctx, d.Node)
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
		d.Node, cmp.Or(d.Card, "any card"))
}

func (d *drainer) notCordoned() error {
	if d.IsWholeNode() {
		return errors.New("someone has uncordoned a card meanwhile, or the node has a new one")
	}
	return errors.New("someone has uncordoned the card meanwhile")
}

// awaitCordon makes sure that no evicted pod's replacement gets the same card.
func (d *drainer) awaitCordon(ctx context.Context) error {
	start := time.Now()
	for {
		report, err := d.cluster.Report(ctx, d.Node, d.ProxyNamespace)
		if err != nil {
			return err
		}
		c := cardIn(report, d.Target)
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
	d.unreleased = r.unreleased
	switch {
	case d.DryRun != kube.DryRunNone && len(d.refusedAt) > 0:
		return fmt.Errorf("the drain would be blocked, and wait for %s that cannot be evicted now", term.Count(len(d.refusedAt), "pod"))
	case len(r.unproven) > 0 && d.IsWholeNode():
		return fmt.Errorf("%s may have a card that the proxy does not list, such as one that is off the bus or whose vendor's plugin is down, "+
			"so it is not evicted; if it has, delete it yourself; %s", strings.Join(r.unproven, ", "), see)
	case len(r.unproven) > 0:
		return fmt.Errorf("the proxy does not say whether %s or an earlier pod of that name holds %s, so it is not evicted; "+
			"if it runs there, delete it yourself; %s", strings.Join(r.unproven, ", "), d.theCard(), see)
	case r.unnamedHolder:
		return fmt.Errorf("the proxy cannot name a holder of %s, which may still run; %s", d.theCard(), see)
	}
	if len(r.stay) > 0 {
		term.Line(d.errOut, "Warning: static pods and those of DaemonSets stay on %s: %s", d.theCard(), strings.Join(r.stay, ", "))
	}
	if len(r.unreleased) > 0 {
		term.Line(d.errOut, "Warning: the proxy still holds %s for %s, although no such pod is on it; a process may be left there; %s",
			d.theCard(), strings.Join(r.unreleased, ", "), see)
	}
	if d.IsWholeNode() {
		term.Line(d.out, "all cards of node/%s drained%s", d.Node, d.DryRun.Suffix())
	} else {
		term.Line(d.out, "card %s of node/%s drained%s", d.Card, d.Node, d.DryRun.Suffix())
	}
	return nil
}
