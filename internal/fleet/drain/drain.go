// Package drain is the command drain, which cordons one card and evicts its pods.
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
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/fleet/cards"
	"github.com/share-proxy/share-proxy/internal/fleet/kube"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const (
	pollInterval = time.Second
	// retryInterval is how long a pod that a disruption budget protects is left alone.
	retryInterval = 5 * time.Second
	// patience is how long the proxy may take to see a cordon, or the end of a pod.
	patience = 20 * time.Second
	// binding is how long the scheduler may take to see a device's taint, and to bind the pods that came before it.
	binding = 3 * time.Second
)

// Cluster is the part of [kube.Client] that a drain uses.
type Cluster interface {
	cards.Cluster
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
	cards.Target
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
	old map[types.UID]bool
	// leaving has the names of the evicted pods that still exist, and tried when each was last refused.
	leaving map[types.UID]string
	tried   map[types.UID]time.Time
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
	entry, err := cards.Cordon(ctx, cluster, o.Target, out)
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
		Options: o, cluster: cluster, out: out, errOut: errOut,
		old: map[types.UID]bool{}, leaving: map[types.UID]string{}, tried: map[types.UID]time.Time{}, allocated: map[podClaim][]string{},
	}
	if err := d.awaitCordon(ctx); err != nil {
		return err
	}
	pods, err := cluster.PodsOn(ctx, o.Node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		d.old[pod.UID] = true
	}
	var last round
	for seenAt, busyAt := time.Now(), time.Now(); ; {
		now, err := d.step(ctx)
		_, passing := errors.AsType[unseen](err)
		switch {
		case ctx.Err() != nil, passing && time.Since(seenAt) < patience:
		case err != nil:
			return err
		case o.DryRun != kube.DryRunNone || len(now.waitsFor)+len(now.unproven)+len(now.unreleased) == 0:
			return d.finish(now)
		case len(now.waitsFor) > 0:
			last, seenAt, busyAt = now, time.Now(), time.Now()
		case time.Since(busyAt) <= patience:
			last, seenAt = now, time.Now()
		default:
			return d.finish(now)
		}
		if !wait.Sleep(ctx, d.pause()) {
			waitsFor := cmp.Or(strings.Join(last.waitsFor, ", "), strings.Join(slices.Concat(last.unproven, last.unreleased), ", "), "the API server")
			return fmt.Errorf("gave up waiting for %s: %w", waitsFor, context.Cause(ctx))
		}
	}
}

// unseen is a failure to look at the card, as while its proxy restarts.
type unseen struct{ error }

// pause is longer while only disruption budgets are waited for.
func (d *drainer) pause() time.Duration {
	if len(d.tried) > 0 && len(d.leaving) == 0 {
		return retryInterval
	}
	return pollInterval
}

func (d *drainer) notListed() error {
	return fmt.Errorf("the proxy on %s does not list %s, or has not read who holds it; see kubectl share-proxy status %[1]s", d.Node, d.Card)
}

// awaitCordon makes sure that no evicted pod's replacement gets the same card.
func (d *drainer) awaitCordon(ctx context.Context) error {
	for start := time.Now(); ; {
		report, err := d.cluster.Report(ctx, d.Node, d.ProxyNamespace)
		switch c := cardIn(report, d.Card); {
		case err != nil:
			return err
		case !c.listed:
			return d.notListed()
		case d.DryRun != kube.DryRunNone:
			return nil
		case c.cordoned:
			if c.viaDRA {
				wait.Sleep(ctx, binding)
			}
			return nil
		case time.Since(start) > patience || !wait.Sleep(ctx, pollInterval/4):
			return fmt.Errorf("the proxy on %s has not taken in the cordon, so no pod was evicted; it is too old for cordons, "+
				"or cannot read its Node (see kubectl share-proxy status %s)", d.Node, d.Node)
		}
	}
}

// round is what one look at the card has found.
type round struct {
	// waitsFor are pods that are yet to go, and stay those that never will.
	waitsFor, stay []string
	// unproven are pods that may be on the card, and are spared.
	unproven []string
	// unreleased are holders and prepared claims of no running pod.
	unreleased []string
}

func (d *drainer) step(ctx context.Context) (r round, err error) {
	// In this order, the report has the holds of every pod that is seen to be admitted.
	pods, podsErr := d.cluster.PodsOn(ctx, d.Node)
	report, reportErr := d.cluster.Report(ctx, d.Node, d.ProxyNamespace)
	if err := errors.Join(reportErr, podsErr); err != nil {
		return r, unseen{err}
	}
	c := cardIn(report, d.Card)
	if !c.listed {
		return r, unseen{d.notListed()}
	}
	if err := d.placeClaims(ctx, c, pods); err != nil {
		return r, unseen{err}
	}
	if !c.cordoned && d.DryRun == kube.DryRunNone {
		return r, errors.New("someone has uncordoned the card meanwhile")
	}
	var holders, accounted []*corev1.Pod
	gone := maps.Clone(d.leaving)
	for i := range pods {
		pod := &pods[i]
		delete(gone, pod.UID)
		presence := c.presenceOf(pod)
		if presence != absent && d.old[pod.UID] {
			accounted = append(accounted, pod)
		}
		switch {
		case !d.old[pod.UID] && c.claimedBy(pod):
			return r, fmt.Errorf("the new pod %s has a claim that got the card before the cordon; drain again, and if pods share that claim, stop them first", nameOf(pod))
		case !d.old[pod.UID]:
		case d.leaving[pod.UID] != "":
			r.waitsFor = append(r.waitsFor, nameOf(pod))
		case presence == present:
			holders = append(holders, pod)
		case admitting(pod) && (presence == unproven || c.hasUnnamedHolder()):
			r.waitsFor = append(r.waitsFor, nameOf(pod)+" to be admitted")
		case presence == unproven:
			r.unproven = append(r.unproven, nameOf(pod))
		}
	}
	for uid, name := range gone {
		term.Line(d.out, "pod %s evicted", name)
		delete(d.leaving, uid)
	}
	evict, stay, err := d.sortOut(holders)
	if err != nil {
		return r, err
	}
	for _, pod := range evict {
		r.waitsFor, err = append(r.waitsFor, nameOf(pod)), errors.Join(err, d.evict(ctx, pod))
	}
	for _, pod := range stay {
		r.stay = append(r.stay, nameOf(pod))
	}
	r.unreleased = c.beyond(accounted)
	return r, err
}

func (d *drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	refusedAt, refusedBefore := d.tried[pod.UID]
	if refusedBefore && time.Since(refusedAt) < retryInterval {
		return nil
	}
	var err error
	if pod.DeletionTimestamp == nil {
		err = d.cluster.Evict(ctx, pod, d.GraceSeconds, d.DryRun)
	}
	switch {
	case err == nil:
		term.Line(d.out, "evicting pod %s%s", nameOf(pod), d.DryRun.Suffix())
		d.leaving[pod.UID] = nameOf(pod)
		delete(d.tried, pod.UID)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err): // it has just ended, or been replaced
	case apierrors.IsTooManyRequests(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		d.tried[pod.UID] = time.Now()
		if d.DryRun != kube.DryRunNone {
			term.Line(d.errOut, "pod %s would be blocked: %v", nameOf(pod), err)
		} else if !refusedBefore {
			term.Line(d.errOut, "pod %s cannot be evicted yet, and is tried every %v: %v", nameOf(pod), retryInterval, err)
		}
	default:
		return fmt.Errorf("evict %s: %w", nameOf(pod), err)
	}
	return nil
}

// finish calls the card drained only if no pod that can be evicted may still run on it.
func (d *drainer) finish(r round) error {
	see := "see kubectl share-proxy status " + d.Node
	switch {
	case d.DryRun != kube.DryRunNone && len(d.tried) > 0:
		return fmt.Errorf("the drain would be blocked, and wait for %s that cannot be evicted now", term.Count(len(d.tried), "pod"))
	case len(r.unproven) > 0:
		return fmt.Errorf("the proxy does not say whether %s or an earlier pod of that name holds the card, so it is not evicted; "+
			"if it runs there, delete it yourself; %s", strings.Join(r.unproven, ", "), see)
	case slices.Contains(r.unreleased, unnamed):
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
