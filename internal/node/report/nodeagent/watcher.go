package nodeagent

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// watcher keeps the client's copy of the Node fresh, and gives the proxy the labels and the cordon.
type watcher struct {
	client *client
	proxy  Proxy

	// labels and cordon are what the proxy was last given, if told is set.
	told   bool
	labels map[string]string
	cordon string
}

// run reads the Node and then watches it, again and again. An informer would need the
// permission to list Nodes, which the proxy does not have.
func (w *watcher) run(ctx context.Context) {
	backoff := kubeapi.NewBackoff()
	for {
		begun := time.Now()
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(begun) > time.Minute { // a watch that has lasted may end in any way
			backoff = kubeapi.NewBackoff()
		} else {
			reportRead(w.proxy, err)
		}
		if !wait.Sleep(ctx, backoff.Step()) {
			return
		}
	}
}

// follow passes on the Node as it is now and then every change, for some minutes.
func (w *watcher) follow(ctx context.Context) error {
	// A watch is silent about a Node that does not exist; a read says so.
	node, err := w.client.get(ctx, kubeapi.CallTimeout)
	if err != nil {
		return err
	}
	w.client.replace(node)
	w.tellProxy(node)

	length := 5*time.Minute + rand.N(5*time.Minute)
	ctx, cancel := context.WithTimeout(ctx, length+kubeapi.CallTimeout)
	defer cancel()
	events, err := w.client.watch(ctx, length)
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		if node, ok := event.Object.(*corev1.Node); ok && event.Type != watch.Deleted {
			reportRead(w.proxy, nil)
			w.client.keepIfNewer(node)
			w.tellProxy(node)
		}
	}
	return nil
}

// tellProxy passes on what has changed. The cordon goes first, so that new labels offer no cordoned card.
func (w *watcher) tellProxy(node *corev1.Node) {
	if value := node.Annotations[cordon.Annotation]; !w.told || value != w.cordon {
		w.cordon = value
		w.proxy.SetCordon(cordon.Split(value))
	}
	if !w.told || !maps.Equal(node.Labels, w.labels) {
		w.labels = node.Labels
		w.proxy.SetLabels(node.Labels)
	}
	w.told = true
}
