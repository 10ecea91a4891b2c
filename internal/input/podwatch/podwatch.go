// Package podwatch follows the pods of one node at the API server. It shows at once that a pod has
// finished or was deleted, which the kubelet tells nobody. The proxy is correct without it.
package podwatch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/podclaims"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// API is a client of the pods of every namespace.
type API interface {
	List(context.Context, metav1.ListOptions) (*corev1.PodList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Watcher is a [core.PodWatch].
type Watcher struct {
	api      API
	selector string
	log      *slog.Logger

	mu   sync.Mutex
	pods core.Pods
	// listed is set once pods has been filled, and failure while the watch does not work.
	listed  bool
	failure error
	changed chan struct{}
}

// New returns a watcher that knows no pod until it runs.
func New(api API, node string, log *slog.Logger) *Watcher {
	return &Watcher{
		api: api, selector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		log: log, changed: make(chan struct{}),
	}
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	reflector := cache.NewReflector(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			opts.FieldSelector = w.selector
			return w.api.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = w.selector
			events, err := w.api.Watch(ctx, opts)
			// An older API server refuses to start a watch with a list, and the reflector then does without.
			if ctx.Err() == nil && (err == nil || opts.SendInitialEvents == nil || !apierrors.IsInvalid(err)) {
				w.setFailure(err)
			}
			return events, err
		},
	}, &corev1.Pod{}, store{w}, 0)
	var pause kubeapi.Backoff
	for {
		begun := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			w.setFailure(err)
		}
		if time.Since(begun) > time.Minute {
			pause = 0
		}
		if !wait.Sleep(ctx, pause.After(err)) {
			return
		}
	}
}

// Pods is that of [core.PodWatch].
func (w *Watcher) Pods() (pods core.Pods, working bool, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pods, w.listed && w.failure == nil, w.changed
}

// List is that of [core.PodWatch].
func (w *Watcher) List(ctx context.Context) (core.Pods, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	list, err := w.api.List(ctx, metav1.ListOptions{FieldSelector: w.selector})
	if err != nil {
		return nil, err
	}
	pods := core.Pods{}
	for i := range list.Items {
		pods[uidOf(&list.Items[i])] = summarize(&list.Items[i])
	}
	return pods, nil
}

// Notes says why the watch does not work, if so. That is no problem: the proxy then polls the kubelet.
func (w *Watcher) Notes() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == nil {
		return nil
	}
	return []string{explain(w.failure)}
}

func explain(err error) string {
	fix := "check that the API server can be reached from this pod"
	if kubeapi.Denied(err) {
		fix = "let its service account list and watch pods, as the shipped RBAC does, or set --watch-pods=false"
	}
	return fmt.Sprintf("cannot watch this node's pods, so the kubelet is polled and some cards are released late: %v; %s", err, fix)
}

func (w *Watcher) setFailure(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	failed := w.failure != nil
	if w.failure = err; failed == (err != nil) {
		return
	}
	if err != nil {
		w.log.Info("running without the Pod watch", "reason", explain(err))
	} else {
		w.log.Info("watching this node's pods again")
	}
	w.announce()
}

// change edits a copy of the pods, and announces it if anything that the proxy reads differs.
func (w *Watcher) change(edit func(core.Pods)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods := core.Pods{}
	maps.Copy(pods, w.pods)
	edit(pods)
	// A pod's name and requests never change, and it has all its claims before it is bound.
	same := func(a, b core.Pod) bool { return a.Reported == b.Reported && a.Finished == b.Finished }
	if !w.listed || !maps.EqualFunc(pods, w.pods, same) {
		w.pods, w.listed = pods, true
		w.announce()
	}
}

func (w *Watcher) announce() {
	close(w.changed)
	w.changed = make(chan struct{})
}

// store takes the reflector's events. The reflector checks that each object is a Pod.
type store struct{ *Watcher }

func (s store) Add(object any) error { return s.Update(object) }

func (s store) Update(object any) error {
	pod := object.(*corev1.Pod)
	s.change(func(pods core.Pods) { pods[uidOf(pod)] = summarize(pod) })
	return nil
}

func (s store) Delete(object any) error {
	s.change(func(pods core.Pods) { delete(pods, uidOf(object.(*corev1.Pod))) })
	return nil
}

// Replace gets a list that is never older than what the watch has shown, so a pod that it lacks is deleted.
func (s store) Replace(objects []any, _ string) error {
	s.change(func(pods core.Pods) {
		clear(pods)
		for _, object := range objects {
			pod := object.(*corev1.Pod)
			pods[uidOf(pod)] = summarize(pod)
		}
	})
	return nil
}

func (store) Resync() error { return nil }

// uidOf returns the UID by which the kubelet knows a pod. A mirror pod carries its static pod's.
func uidOf(pod *corev1.Pod) string {
	if static := pod.Annotations[corev1.MirrorPodAnnotationKey]; !strings.Contains(static, "-") {
		return cmp.Or(static, string(pod.UID))
	}
	return string(pod.UID) // the annotation cannot pass this pod off as another API object
}

func summarize(pod *corev1.Pod) core.Pod {
	p := core.Pod{
		Name:     pod.Namespace + "/" + pod.Name,
		Reported: pod.Status.StartTime != nil,
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Claims:   podclaims.Names(pod),
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name, amount := range container.Resources.Limits {
			if strings.Contains(string(name), "/") && !amount.IsZero() {
				if p.Requests == nil {
					p.Requests = map[string]int{}
				}
				p.Requests[string(name)]++
			}
		}
	}
	return p
}
