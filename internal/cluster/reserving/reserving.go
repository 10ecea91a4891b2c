// Package reserving carries out the plans of package room: it taints a node, evicts, lets the waiting pod in, and
// opens the node again. Each call is one step, and all the state is on the Node, so it may be killed at any point.
package reserving

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

const evictionTimeout = 5 * time.Second

// Inventory is the part of [inventory.Watcher] that an executor uses.
type Inventory interface {
	Snapshot(kinds ...inventory.Kind) *inventory.Cluster
	List(ctx context.Context, scope inventory.Scope, kinds ...inventory.Kind) (*inventory.Cluster, error)
	AwaitNode(ctx context.Context, name, resourceVersion string) error
}

// Executor makes the calls. If a Node or a pod has changed since it was read, a call fails with a conflict.
type Executor struct {
	Core      corev1client.CoreV1Interface
	Inventory Inventory
	Events    *events.Recorder
}

// Check has the API server judge each write of a plan, and keep none.
func (e *Executor) Check(ctx context.Context, plan room.Plan) error {
	dryRun := []string{metav1.DryRunAll}
	if err := e.tolerate(ctx, plan.Pod, dryRun); err != nil {
		return err
	}
	for _, victim := range plan.Victims {
		if err := e.requestEviction(ctx, victim, dryRun); err != nil {
			return err
		}
		for _, event := range evictionEvents(plan.Pod, victim, false) {
			if err := e.Events.Check(ctx, event); err != nil {
				return err
			}
		}
	}
	return e.reserve(ctx, plan, dryRun)
}

// ErrNotBegun is part of an error of [Executor.Begin] after which nothing has been written.
var ErrNotBegun = errors.New("the plan was not begun")

// Begin taints the node and stores the plan there, if [Executor.Check] passes. It evicts no pod.
func (e *Executor) Begin(ctx context.Context, plan room.Plan) error {
	if err := e.Check(ctx, plan); err != nil {
		return fmt.Errorf("%w: %w", ErrNotBegun, err)
	}
	return e.reserve(ctx, plan, nil)
}

func (e *Executor) reserve(ctx context.Context, plan room.Plan, dryRun []string) error {
	return e.editNode(ctx, plan.Node.Name, dryRun, func(node *corev1.Node) error {
		// Another plan, which the watch has not shown yet, may still run or may have evicted for the same pod.
		fresh := inventory.ReadNode(node)
		if fresh.Reservation.Present || reservation.HistoryText(fresh.History) != reservation.HistoryText(plan.Node.History) {
			return changed("nodes", node.Name)
		}
		node.Spec.Taints = append(node.Spec.Taints, reservation.Taint(plan.Pod.UID))
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, reservation.Annotation, plan.Reservation.Text())
		return nil
	})
}

// Take carries out a step that was decided from the watch. It first reads the node and its pods afresh, and
// decides again. It returns the step that it has taken, which is to wait unless the two agree or the plan is over.
func (e *Executor) Take(ctx context.Context, decided room.Step) (room.Step, error) {
	if decided.Action == room.Wait {
		return decided, nil
	}
	cluster, err := e.refresh(ctx, decided)
	if err != nil {
		return decided, err
	}
	step := room.New(cluster, time.Now()).Step(decided.Node.Name)
	switch {
	case step.Action == room.Wait:
		return step, nil
	case step.Action == room.Release:
		return step, e.release(ctx, step)
	// What was read afresh was chosen for the step that was decided, and may not be all that another rests on.
	case step.Action != decided.Action || step.Node.Reservation.Text() != decided.Node.Reservation.Text():
		return room.Step{Action: room.Wait, Node: step.Node, Pod: step.Pod, Detail: "the watch to show the latest changes"}, nil
	case step.Action == room.Evict:
		return step, e.evict(ctx, step)
	}
	return step, e.tolerate(ctx, step.Pod, nil)
}

// evict raises the Events first, so that no crash leaves an eviction unexplained. The dry run keeps it from announcing
// one that would be refused.
func (e *Executor) evict(ctx context.Context, step room.Step) error {
	if err := e.requestEviction(ctx, step.Victim, []string{metav1.DryRunAll}); err != nil {
		return err
	}
	for _, event := range evictionEvents(step.Pod, step.Victim, false) {
		if err := e.Events.Raise(ctx, event); err != nil {
			return err
		}
	}
	return e.requestEviction(ctx, step.Victim, nil)
}

func (e *Executor) requestEviction(ctx context.Context, victim room.Victim, dryRun []string) error {
	// The client would otherwise go on retrying, and evict long after the check.
	brief, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	pod := victim.Pod
	conditions := &metav1.Preconditions{UID: &pod.UID}
	if victim.Ground == reservation.Idle { // the end of its idleness changes the pod
		conditions.ResourceVersion = &pod.ResourceVersion
	}
	err := e.Core.Pods(pod.Namespace).EvictV1(brief, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: conditions, DryRun: dryRun},
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = apierrors.NewTooManyRequests("the API server is busy, or is still counting a disruption budget", 0)
	}
	if err != nil {
		return fmt.Errorf("evict %s: %w", pod.Key(), err)
	}
	return nil
}

// release raises its Event first, as evict does. That the node is opened matters more, so a failure of the Event is only logged.
func (e *Executor) release(ctx context.Context, step room.Step) error {
	if step.Outcome != room.Placed && step.Pod != nil {
		if err := e.Events.Raise(ctx, failureEvent(step)); err != nil {
			klog.FromContext(ctx).Error(err, "could not tell the pod that its plan has ended")
		}
	}
	return e.editNode(ctx, step.Node.Name, nil, func(node *corev1.Node) error {
		if fresh := reservation.Read(node); !fresh.Present || fresh.Text() != step.Node.Reservation.Text() {
			return changed("nodes", node.Name)
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, reservation.IsTaint)
		delete(node.Annotations, reservation.Annotation)
		setHistory(node, step.History)
		return nil
	})
}

// Forget replaces a node's history by the part that is still needed.
func (e *Executor) Forget(ctx context.Context, seen *inventory.Node, needed []reservation.Ended) error {
	return e.editNode(ctx, seen.Name, nil, func(node *corev1.Node) error {
		if node.ResourceVersion != seen.ResourceVersion {
			return changed("nodes", node.Name)
		}
		setHistory(node, needed)
		return nil
	})
}

func setHistory(node *corev1.Node, plans []reservation.Ended) {
	delete(node.Annotations, reservation.HistoryAnnotation)
	if len(plans) > 0 {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, reservation.HistoryAnnotation, reservation.HistoryText(plans))
	}
}

// Warn tells an idle pod that it can be evicted, and then notes that on the pod.
func (e *Executor) Warn(ctx context.Context, w room.Warning) error {
	if err := e.Events.Raise(ctx, warningEvent(w, false)); err != nil {
		return err
	}
	note := reservation.IdleWarning{Version: reservation.Version, UID: w.Pod.UID, IdleSince: w.IdleSince, At: time.Now().UTC()}
	return e.editPod(ctx, w.Pod, nil, func(pod *corev1.Pod) {
		if reservation.WarnedAt(pod.Annotations[reservation.WarningAnnotation], pod.UID, w.IdleSince).IsZero() {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, reservation.WarningAnnotation, note.Text())
		}
	})
}

func (e *Executor) tolerate(ctx context.Context, waiting *inventory.Pod, dryRun []string) error {
	return e.editPod(ctx, waiting, dryRun, func(pod *corev1.Pod) {
		if toleration := reservation.Toleration(pod.UID); !slices.Contains(pod.Spec.Tolerations, toleration) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
		}
	})
}

// IsPassing reports whether a call failed only because the cluster has changed, or because a disruption budget
// has no room just now. The next look at the cluster takes that into account.
func IsPassing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsTooManyRequests(err)
}
