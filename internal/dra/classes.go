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
	"k8s.io/client-go/tools/cache"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// watchClasses reports the offered names that pods cannot reach, until ctx ends. The proxy writes no
// class itself, since the newest class takes a name for the whole cluster.
func (f *FrontEnd) watchClasses(ctx context.Context) {
	client, changed := f.api.ResourceV1().DeviceClasses(), wait.NewBell()
	classes, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &resourceapi.DeviceClass{},
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return client.Watch(ctx, o) },
		}, f.api),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed.Ring() }, UpdateFunc: func(_, _ any) { changed.Ring() }, DeleteFunc: func(any) { changed.Ring() },
		},
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return
	}
	for {
		snap, mapped := f.core.Snapshot(), map[string]string{}
		for _, object := range classes.List() {
			class := object.(*resourceapi.DeviceClass)
			if mapped[class.Name] = ""; class.Spec.ExtendedResourceName != nil {
				mapped[class.Name] = *class.Spec.ExtendedResourceName
			}
		}
		f.core.SetProblem("dra classes", checkClasses(snap.Published.Offered, mapped))
		select {
		case <-snap.Changed:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// checkClasses compares the offered names with the resource name that each class maps, if any.
func checkClasses(offered []pool.Device, mapped map[string]string) error {
	byMemory := map[string]bool{}
	for _, d := range offered {
		byMemory[d.Offer.Name] = d.Offer.MemoryUnitMiB > 0
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(byMemory)) {
		own, apply := api.ClassName(name), "apply the output of share-proxy manifests --config FILE --name "+name
		if got, exists := mapped[own]; !exists {
			errs = append(errs, fmt.Errorf("no pod can get %s through DRA, because the DeviceClass %s is missing; %s", name, own, apply))
		} else if got != name && !byMemory[name] {
			errs = append(errs, fmt.Errorf("the DeviceClass %s does not map %s, so only claims can get it; %s", own, name, apply))
		}
		for _, class := range slices.Sorted(maps.Keys(mapped)) {
			switch {
			case mapped[class] != name:
			case class != own:
				errs = append(errs, fmt.Errorf("the DeviceClass %s maps %s, and the newest such class takes that name for the whole cluster; "+
					"delete it, or offer the devices under another name", class, name))
			case byMemory[name]:
				errs = append(errs, fmt.Errorf("the DeviceClass %s maps %s, so a request for N gets one unit on each of N cards; %s", class, name, apply))
			}
		}
	}
	return errors.Join(errs...)
}
