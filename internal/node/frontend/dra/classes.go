package dra

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

// watchClasses reports the offered names that pods cannot reach, until ctx ends. The proxy writes no
// class itself, since the newest class takes a name for the whole cluster.
func watchClasses(ctx context.Context, c *core.Core, client kubernetes.Interface) {
	changed := wait.NewBell()
	classes, informer := newClassInformer(client, changed)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return
	}
	for {
		snap := c.Snapshot()
		c.SetProblem(subjectClasses, checkClasses(snap.Published.Offered, mappedNames(classes)))
		select {
		case <-snap.Changed:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func newClassInformer(client kubernetes.Interface, changed wait.Bell) (cache.Store, cache.Controller) {
	classes := client.ResourceV1().DeviceClasses()
	source := &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return classes.List(ctx, o) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return classes.Watch(ctx, o) },
	}
	return cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType:    &resourceapi.DeviceClass{},
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(source, client),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed.Ring() },
			UpdateFunc: func(_, _ any) { changed.Ring() },
			DeleteFunc: func(any) { changed.Ring() },
		},
	})
}

// mappedNames returns, for each class, the extended resource name that it maps, or "".
func mappedNames(classes cache.Store) map[string]string {
	mapped := map[string]string{}
	for _, object := range classes.List() {
		class := object.(*resourceapi.DeviceClass)
		mapped[class.Name] = ""
		if class.Spec.ExtendedResourceName != nil {
			mapped[class.Name] = *class.Spec.ExtendedResourceName
		}
	}
	return mapped
}

// checkClasses compares the offered names with the resource name that each class maps, if any.
func checkClasses(offered []pool.Device, mapped map[string]string) error {
	byMemory := map[string]bool{}
	for _, d := range offered {
		byMemory[d.Offer.Name] = d.Offer.MemoryUnitMiB > 0
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(byMemory)) {
		own := api.ClassName(name)
		apply := "apply the output of share-proxy manifests --config FILE --name " + name
		if got, exists := mapped[own]; !exists {
			errs = append(errs, fmt.Errorf("no pod can get %s through DRA, because the DeviceClass %s is missing; %s", name, own, apply))
		} else if got != name && !byMemory[name] {
			errs = append(errs, fmt.Errorf("the DeviceClass %s does not map %s, so only claims can get it; %s", own, name, apply))
		}
		for _, class := range slices.Sorted(maps.Keys(mapped)) {
			if mapped[class] != name {
				continue
			}
			switch {
			case class != own:
				errs = append(errs, fmt.Errorf("the DeviceClass %s maps %s, and the newest such class takes that name for the whole cluster; "+
					"delete it, or offer the devices under another name", class, name))
			case byMemory[name]:
				errs = append(errs, fmt.Errorf("the DeviceClass %s maps %s, so a request for N gets one unit on each of N cards; %s",
					class, name, apply))
			}
		}
	}
	return errors.Join(errs...)
}
