// Package podwatch follows the pods of one node at the API server. It shows at once that a pod has
// finished or was deleted, which the kubelet tells nobody. The proxy is correct without it.
package podwatch

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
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
	// listed is set once the first complete list has arrived.
	listed bool
	// failure is set while the watch does not work.
	failure error
	changed wait.Broadcast
}

// New returns a watcher that knows no pod until it runs.
func New(api API, node string, log *slog.Logger) *Watcher {
	return &Watcher{
		api:      api,
		selector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		log:      log,
	}
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}
	reflector := cache.NewReflector(source, &corev1.Pod{}, newStore(w.setPods), 0)
	// The reflector's own loop would log every failure, and would not pause for longer after a denial.
	backoff := kubeapi.NewBackoff()
	for {
		begun := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			w.setFailure(err)
		}
		if time.Since(begun) > time.Minute {
			backoff = kubeapi.NewBackoff()
		}
		if !wait.Sleep(ctx, kubeapi.PauseAfter(err, backoff)) {
			return
		}
	}
}

func (w *Watcher) list(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	opts.FieldSelector = w.selector
	return w.api.List(ctx, opts)
}

// watch also records whether the watch works, since the reflector retries some failures without a word.
func (w *Watcher) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.FieldSelector = w.selector
	events, err := w.api.Watch(ctx, opts)
	// An older API server refuses to start a watch with a list. That is no failure: the reflector then lists first.
	tooOld := opts.SendInitialEvents != nil && apierrors.IsInvalid(err)
	if ctx.Err() == nil && !tooOld {
		w.setFailure(err)
	}
	return events, err
}

// Pods implements [core.PodWatch].
func (w *Watcher) Pods() (pods core.Pods, working bool, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pods, w.listed && w.failure == nil, w.changed.Next()
}

// List implements [core.PodWatch].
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
	wasFailing := w.failure != nil
	w.failure = err
	switch {
	case err != nil && !wasFailing:
		w.log.Info("running without the Pod watch", "reason", explain(err))
		w.changed.Notify()
	case err == nil && wasFailing:
		w.log.Info("watching this node's pods again")
		w.changed.Notify()
	}
}

// setPods takes all the pods of the node, and wakes the readers if anything that they wait for differs.
func (w *Watcher) setPods(pods core.Pods) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A pod's name and requests never change, and it has all its claims before it is bound.
	// Its running containers and its annotation do change, but are only looked up.
	same := func(a, b core.Pod) bool { return a.Reported == b.Reported && a.Finished == b.Finished }
	if !w.listed || !maps.EqualFunc(pods, w.pods, same) {
		w.changed.Notify()
	}
	w.pods = pods
	w.listed = true
}
