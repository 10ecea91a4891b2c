// Package makeroom is the command make-room, which evicts pods so that a waiting one fits.
//
// Package room decides, and package reserving acts. A plan's state is all on the Node, so the command
// may be killed at any point, and the controller may drive the same plan at the same time.
package makeroom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

const (
	// pollInterval is the time between two looks at the watch's copy of the cluster.
	pollInterval = 250 * time.Millisecond
	// patience is how long the command waits for what may pass by itself, and how long it goes on after a deadline.
	patience = 15 * time.Second
)

// Cluster is the part of [kube.Client] that make-room uses.
type Cluster interface {
	Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	Watch(ctx context.Context) (_ *reserving.Executor, stop func(), _ error)
}

// Options name the waiting pod, and say what may be done for it.
type Options struct {
	// Pod is empty if only the reservations that are over are to be removed.
	Namespace, Pod string
	Overrides      reservation.Overrides
	DryRun         kube.DryRun
	Format         term.Format
	// Confirm, if set, is asked before a plan evicts, once that has been shown on errOut. Its error ends the command.
	Confirm func(context.Context) error
}

// maker is the state of one command.
type maker struct {
	Options
	cluster  Cluster
	executor *reserving.Executor
	// progress is the terminal, also if the result is a document.
	progress io.Writer
	// prompt is where Confirm asks.
	prompt io.Writer
	report Report
	// wouldRelease has the nodes whose reservation a dry run has taken as removed, each with the history that it would keep.
	wouldRelease map[string][]reservation.Ended
	// uid is the pod's, once it has been read. A later pod of that name is another.
	uid types.UID
	// awaited is what the last line has said that the command waits for.
	awaited string
}

// Run fails unless the pod has a node in the end, or a dry run finds a plan. A document is written even then.
func Run(ctx context.Context, cluster Cluster, o Options, out, errOut io.Writer) error {
	m := maker{Options: o, cluster: cluster, progress: out, prompt: errOut, wouldRelease: map[string][]reservation.Ended{}}
	m.report = Report{DryRun: o.DryRun, Released: []Released{}}
	if o.Pod != "" {
		m.report.Pod = o.Namespace + "/" + o.Pod
	}
	if !o.Format.IsData() {
		return m.run(ctx)
	}
	m.progress = errOut
	err := m.run(ctx)
	if err != nil {
		m.report.Error = err.Error()
	}
	return errors.Join(err, term.Data(out, o.Format, m.report))
}

func (m *maker) run(ctx context.Context) error {
	executor, stop, err := m.cluster.Watch(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w\nmake-room is for an admin, who may list and watch the whole cluster; a pod's owner can run kubectl share-proxy why", err)
	case err != nil:
		return orInterrupted(ctx, err)
	}
	defer stop()
	m.executor = executor
	if m.Pod == "" {
		if err := m.sweep(ctx); err != nil {
			return orInterrupted(ctx, err)
		}
		m.showReservations()
		return nil
	}
	plan, err := m.begin(ctx)
	if err != nil || plan == nil {
		return orInterrupted(ctx, err)
	}
	var ending string
	err = within(ctx, plan.Deadline, func(ctx context.Context) (err error) {
		ending, err = m.follow(ctx, plan)
		return err
	})
	if err != nil {
		return m.withTaintAdvice(orInterrupted(ctx, err), plan)
	}
	return orInterrupted(ctx, m.conclude(ctx, ending))
}

// conclude goes by the pod, since the controller may have taken the last step. Ending is why the plan ended, if that is known.
func (m *maker) conclude(ctx context.Context, ending string) error {
	pod, err := m.readPod(ctx)
	switch {
	case err != nil:
		return err
	case pod.Spec.NodeName == "":
		ending = cmp.Or(ending, "someone else has ended it, and the pod's Events may say why")
		return fmt.Errorf("the plan has ended, and %s has no node: %s", m.report.Pod, ending)
	}
	m.report.Node = pod.Spec.NodeName
	term.Line(m.progress, "pod/%s has the node %s", m.report.Pod, pod.Spec.NodeName)
	return nil
}

// readPod asks the API server. It fails for a pod that will never run.
func (m *maker) readPod(ctx context.Context) (*corev1.Pod, error) {
	pod, err := m.cluster.Pod(ctx, m.Namespace, m.Pod)
	switch {
	case apierrors.IsNotFound(err) && m.uid == "":
		return nil, fmt.Errorf("there is no pod %s in the namespace %s", m.Pod, m.Namespace)
	case err != nil && !apierrors.IsNotFound(err):
		return nil, fmt.Errorf("read the pod %s: %w", m.report.Pod, err)
	case err != nil || pod.DeletionTimestamp != nil || (m.uid != "" && m.uid != pod.UID):
		return nil, fmt.Errorf("the pod %s has been deleted", m.report.Pod)
	case pod.Status.Phase == corev1.PodFailed:
		return nil, fmt.Errorf("the pod %s has failed; see kubectl share-proxy why -n %s %s", m.report.Pod, m.Namespace, m.Pod)
	}
	m.uid = pod.UID
	return pod, nil
}

var (
	errInterrupted = errors.New("interrupted")
	errStalled     = errors.New("gave up waiting for the API server to take a change, or for its watch to show one")
)

// within gives work until the deadline, and patience on top. A watch can stall without an error.
func within(ctx context.Context, deadline time.Time, work func(context.Context) error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(patience))
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errStalled
	}
	return err
}

// orInterrupted replaces the error of a call that Ctrl-C has cut short.
func orInterrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, errInterrupted) {
		return errInterrupted
	}
	return err
}

// pause waits until the next look.
func pause(ctx context.Context) error {
	if !wait.Sleep(ctx, pollInterval) {
		return errInterrupted
	}
	return nil
}

// lookAgain pauses after an error that may pass, unless the time is up. It returns any other error.
func lookAgain(ctx context.Context, err error, giveUpAt time.Time) error {
	if !reserving.IsPassing(err) || time.Now().After(giveUpAt) {
		return err
	}
	return pause(ctx)
}
