package inventory

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// Watcher keeps a reduced copy of the cluster up to date. Each kind can lag by its own time.
type Watcher struct {
	*Reader
	informers map[Kind]cache.SharedIndexInformer
}

// NewWatcher fails at once if a kind may not be listed. It leaves out those that this Kubernetes lacks.
func NewWatcher(ctx context.Context, reader *Reader) (*Watcher, error) {
	w := &Watcher{Reader: reader, informers: map[Kind]cache.SharedIndexInformer{}}
	for _, s := range sources {
		listWatch := reader.listWatch(s, Scope{})
		_, err := listWatch.ListWithContext(ctx, metav1.ListOptions{Limit: 1})
		if s.isAbsent(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", s.kind, err)
		}
		informer := cache.NewSharedIndexInformer(listWatch, s.example, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		if err := informer.SetTransform(s.transform); err != nil {
			return nil, err
		}
		w.informers[s.kind] = informer
	}
	return w, nil
}

// CheckWatch fails if a kind may not be watched. [Watcher.Run] would only log that, and try again.
func (w *Watcher) CheckWatch(ctx context.Context) error {
	for _, s := range sources {
		if !w.Has(s.kind) {
			continue
		}
		watch, err := w.listWatch(s, Named("", "any")).WatchWithContext(ctx, metav1.ListOptions{}) // with a name it is not sent every object
		if err != nil {
			return fmt.Errorf("watch %s: %w", s.kind, err)
		}
		watch.Stop()
	}
	return nil
}

// transform can be given an object twice.
func (s source) transform(item any) (any, error) {
	if object, isWhole := item.(runtime.Object); isWhole {
		return s.reduce(object), nil
	}
	return item, nil
}

// Run watches until the context ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range w.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Has reports whether this Kubernetes has the kind.
func (w *Watcher) Has(kind Kind) bool { return w.informers[kind] != nil }

// Synced reports whether every kind has been read once.
func (w *Watcher) Synced() bool {
	for _, informer := range w.informers {
		if !informer.HasSynced() {
			return false
		}
	}
	return true
}

// AwaitSync returns once every kind has been read.
func (w *Watcher) AwaitSync(ctx context.Context) error { return poll(ctx, w.Synced) }

// AwaitNode returns once the copy of a node is at least that new, or is gone.
func (w *Watcher) AwaitNode(ctx context.Context, name, resourceVersion string) error {
	return poll(ctx, func() bool {
		item, exists, _ := w.informers[Nodes].GetStore().GetByKey(name) // a store in memory cannot fail
		if !exists {
			return true
		}
		order, err := resourceversion.CompareResourceVersion(item.(*Node).ResourceVersion, resourceVersion)
		return err == nil && order >= 0
	})
}

func poll(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return done(), nil })
}

// Snapshot returns those kinds, or without any, all.
func (w *Watcher) Snapshot(kinds ...Kind) *Cluster {
	return w.collect(kinds, func(store cache.Indexer) []any { return store.List() })
}

// InNamespace returns one namespace's objects of those kinds.
func (w *Watcher) InNamespace(namespace string, kinds ...Kind) *Cluster {
	return w.collect(kinds, func(store cache.Indexer) []any {
		items, _ := store.ByIndex(cache.NamespaceIndex, namespace) // every informer has that index
		return items
	})
}

func (w *Watcher) collect(kinds []Kind, choose func(cache.Indexer) []any) *Cluster {
	c := &Cluster{}
	for _, s := range sources {
		if !w.Has(s.kind) || (len(kinds) > 0 && !slices.Contains(kinds, s.kind)) {
			continue
		}
		for _, item := range choose(w.informers[s.kind].GetIndexer()) {
			s.add(c, item.(reduced))
		}
	}
	return c
}

// Subscribe calls changed with the namespace of each object that exists, and then of each that changes or goes.
// Without kinds it does so for all.
func (w *Watcher) Subscribe(changed func(namespace string), kinds ...Kind) error {
	notify := func(item any) {
		name, _ := cache.DeletionHandlingObjectToName(item) // every item has a name
		changed(name.Namespace)
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, item any) { notify(item) }, DeleteFunc: notify}
	for kind, informer := range w.informers {
		if len(kinds) > 0 && !slices.Contains(kinds, kind) {
			continue
		}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	return nil
}
