// Package podwriter keeps the annotation of package podstatus on the node's GPU pods. It only reads the
// books and the measurements, so a slow API server delays no admission.
package podwriter

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

const (
	// settle lets the changes of one admission go into one write.
	settle = 200 * time.Millisecond
	// recheck notices that readings have stopped coming.
	recheck = 2 * time.Second
	// leaveTimeout bounds the writes of a proxy that stops.
	leaveTimeout = 3 * time.Second
)

// Proxy is what the writer reads from and reports to.
type Proxy interface {
	Books(core.Pods) (core.Snapshot, core.Books)
	SetChangingProblem(subject string, err error)
}

// Monitor is the part of [usage.Monitor] that the writer reads.
type Monitor interface {
	Latest() usage.Report
	Renewed() <-chan struct{}
}

// Writer has what it needs in its exported fields, which are all required.
type Writer struct {
	API     corev1client.PodsGetter
	Proxy   Proxy
	Pods    core.PodWatch
	Monitor Monitor
	// StartedAt is that of the Node's summary.
	StartedAt time.Time

	schedule schedule
	failing  atomic.Bool
}

// Failing reports whether an annotation could not be written. It may be called from any goroutine.
func (w *Writer) Failing() bool { return w.failing.Load() }

// Run writes until ctx ends. It then takes back that any pod is idle, since nobody watches it any more.
func (w *Writer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		w.step(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	for _, r := range w.schedule.records {
		r.cards = merge(r.cards, nil)
		maySayIdle := r.mayBeIdle || compare(r.written, r.cards) == endOfIdleness
		if maySayIdle && !r.pod.Finished {
			w.write(ctx, r)
		}
	}
}

// step makes the write that is due, or waits for news.
func (w *Writer) step(ctx context.Context) {
	renewed := w.Monitor.Renewed()
	pods, watching, podsChanged := w.Pods.Pods()
	snap, books := w.Proxy.Books(pods)
	now := time.Now()
	w.schedule.update(pods, describePods(books, w.Monitor.Latest(), now), now)
	failure := w.schedule.failure()
	w.failing.Store(failure != nil) // first, since the problem wakes the Node's summary
	w.Proxy.SetChangingProblem("pod status", explain(failure))

	pause := recheck
	if next, dueAt := w.schedule.next(watching); next != nil {
		pause = min(pause, dueAt.Sub(now))
		if pause <= 0 {
			w.write(ctx, next)
			return
		}
	}
	select {
	case <-snap.Updated:
		wait.Sleep(ctx, settle)
	case <-podsChanged:
		wait.Sleep(ctx, settle)
	case <-renewed:
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

func (w *Writer) write(ctx context.Context, r *record) {
	now := time.Now()
	text, err := json.Marshal(podstatus.Pod{
		Version:        podstatus.Version,
		UID:            r.pod.APIUID,
		ProxyStartedAt: w.StartedAt,
		WrittenAt:      now.UTC().Truncate(time.Second),
		Cards:          r.cards,
	})
	if err == nil {
		err = w.patch(ctx, r.pod, string(text))
	}
	w.schedule.tried(r, string(text), now, err)
}

// patch goes through the status, which takes annotations too but never the spec. It names the pod's UID,
// so the API server refuses it for a later pod of the same name. A pod that is gone needs no annotation.
func (w *Writer) patch(ctx context.Context, pod core.Pod, text string) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	patch.Metadata.UID = types.UID(pod.APIUID)
	patch.Metadata.Annotations = map[string]string{podstatus.Annotation: text}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	namespace, name, _ := strings.Cut(pod.Name, "/")
	_, err = w.API.Pods(namespace).Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func explain(err error) error {
	task := fmt.Sprintf("write the annotation %s on pods, so kubectl share-proxy top shows old figures or none", podstatus.Annotation)
	return kubeapi.Explain(task, err)
}
