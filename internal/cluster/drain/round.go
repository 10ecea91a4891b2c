package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// round is what one look at the card has found.
type round struct {
	// waitsFor are pods that are yet to go, and stay those that never will.
	waitsFor, stay []string
	// unproven are pods that may be on the card, and are spared.
	unproven []string
	// unreleased are holders and prepared claims of no running pod.
	unreleased []string
	// unnamedHolder is set if the proxy cannot say whose one of those holds is.
	unnamedHolder bool
}

func (r round) done() bool { return len(r.waitsFor)+len(r.unproven)+len(r.unreleased) == 0 }

// obstacle names what the drain is waiting for.
func (r round) obstacle() string {
	return cmp.Or(strings.Join(r.waitsFor, ", "), strings.Join(slices.Concat(r.unproven, r.unreleased), ", "), "the API server")
}

// transientError is a failure to look at the card that may pass, as while its proxy restarts.
type transientError struct{ error }

// step looks at the card once, and evicts the pods that it finds there.
func (d *drainer) step(ctx context.Context) (round, error) {
	c, pods, err := d.look(ctx)
	if err != nil {
		return round{}, transientError{error: err}
	}
	if !c.cordoned && d.DryRun == kube.DryRunNone {
		return round{}, d.notCordoned()
	}
	d.reportGone(pods)
	r, holders, err := d.classify(c, pods)
	if err != nil {
		return r, err
	}
	evict, stay, err := d.sortOut(holders)
	if err != nil {
		return r, err
	}
	var failures []error
	for _, pod := range evict {
		r.waitsFor = append(r.waitsFor, nameOf(pod))
		failures = append(failures, d.evict(ctx, pod))
	}
	for _, pod := range stay {
		r.stay = append(r.stay, nameOf(pod))
	}
	return r, errors.Join(failures...)
}

// look reads the node's pods, and what the proxy says of the card.
func (d *drainer) look(ctx context.Context) (card, []corev1.Pod, error) {
	// In this order, the report has the holds of every pod that is seen to be admitted.
	pods, podsErr := d.cluster.PodsOn(ctx, d.Node)
	report, reportErr := d.cluster.Report(ctx, d.Node, d.ProxyNamespace)
	if err := errors.Join(reportErr, podsErr); err != nil {
		return card{}, nil, err
	}
	c := cardIn(report, d.Target)
	if !c.listed {
		return card{}, nil, d.notListed()
	}
	err := d.placeClaims(ctx, c, pods)
	if err == nil && d.IsWholeNode() {
		err = d.noteUnlisted(ctx, &c, report, pods)
	}
	return c, pods, err
}

// classify returns what the drain must wait for, and the pods that surely have the card and are not leaving yet.
func (d *drainer) classify(c card, pods []corev1.Pod) (r round, holders []*corev1.Pod, err error) {
	var accounted, doubtful []*corev1.Pod
	for i := range pods {
		pod := &pods[i]
		presence := c.presenceOf(pod)
		if !d.old.Has(pod.UID) {
			switch {
			case c.claimedBy(pod):
				return r, nil, fmt.Errorf("the new pod %s has a claim that got %s before the cordon; "+
					"drain again, and if pods share that claim, stop them first", nameOf(pod), d.theCard())
			case presence == present:
				return r, nil, fmt.Errorf("the new pod %s has got %s in spite of the cordon; drain again", nameOf(pod), d.theCard())
			}
			continue
		}
		if presence != absent {
			accounted = append(accounted, pod)
		}
		switch {
		case d.leaving[pod.UID] != "":
			r.waitsFor = append(r.waitsFor, nameOf(pod))
		case presence == present:
			holders = append(holders, pod)
		case admitting(pod) && (presence == unproven || c.hasUnnamedHolder()):
			r.waitsFor = append(r.waitsFor, nameOf(pod)+" to be admitted")
			doubtful = append(doubtful, pod)
		case presence == unproven:
			r.unproven = append(r.unproven, nameOf(pod))
			doubtful = append(doubtful, pod)
		}
	}
	d.outcomes.update(holders, doubtful)
	r.unreleased, r.unnamedHolder = c.unaccounted(accounted)
	return r, holders, nil
}

// reportGone prints and forgets the evicted pods that the node no longer has.
func (d *drainer) reportGone(pods []corev1.Pod) {
	gone := maps.Clone(d.leaving)
	for i := range pods {
		delete(gone, pods[i].UID)
	}
	for uid, name := range gone {
		term.Line(d.out, "pod %s evicted", name)
		delete(d.leaving, uid)
		d.outcomes[uid] = Pod{Name: name, Outcome: outcomeEvicted}
	}
}

func (d *drainer) evict(ctx context.Context, pod *corev1.Pod) error {
	refusedAt, refusedBefore := d.refusedAt[pod.UID]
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
		delete(d.refusedAt, pod.UID)
		if d.DryRun == kube.DryRunNone {
			d.outcomes.set(pod, outcomeTerminating, "")
		} else {
			d.outcomes.set(pod, outcomeWouldEvict, "")
		}
	case apierrors.IsNotFound(err), apierrors.IsConflict(err): // it has just ended, or been replaced
		d.outcomes.set(pod, outcomeEnded, "")
	case apierrors.IsTooManyRequests(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		d.refusedAt[pod.UID] = time.Now()
		d.outcomes.set(pod, outcomeBlocked, err.Error())
		if d.DryRun != kube.DryRunNone {
			term.Line(d.errOut, "pod %s would be blocked: %v", nameOf(pod), err)
		} else if !refusedBefore {
			term.Line(d.errOut, "pod %s cannot be evicted yet, and is tried every %v: %v", nameOf(pod), retryInterval, err)
		}
	default:
		d.outcomes.set(pod, outcomeFailed, err.Error())
		return fmt.Errorf("evict %s: %w", nameOf(pod), err)
	}
	return nil
}
