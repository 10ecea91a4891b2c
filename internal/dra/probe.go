package dra

import (
	"context"
	"errors"
	"fmt"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
)

const (
	// minVersion is the first release whose scheduler counts a card's counter right. Up to 1.36.1 it forgets
	// what memory claims have taken, and later ones still charge the counter for a tainted device that they pass over.
	minVersion = "1.36.4"
	fixVersion = "it needs Kubernetes " + minVersion + ` or later with the default feature gates; upgrade, or remove "via: dra"`
)

// probe says why the cluster cannot take the driver. It tries each permission, and stores nothing.
func (f *FrontEnd) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	client := f.api.ResourceV1()
	// This device has every field that an older API server would drop.
	sample := pool.Entry{Taint: pool.Retired, Device: pool.Device{
		Name: "probe", Share: pool.Whole, Offer: config.Offer{Name: "probe", Replicas: 1, MemoryUnitMiB: 1},
	}}
	stored, err := client.ResourceSlices().Create(ctx, &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "share-proxy-probe-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver: api.Driver, NodeName: &f.Name, Pool: resourceapi.ResourcePool{Name: f.Name, ResourceSliceCount: 1},
			Devices: []resourceapi.Device{describe(sample)},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case apierrors.IsNotFound(err):
		return errors.New("this cluster has no API resource.k8s.io/v1; " + fixVersion)
	case err != nil:
		return explain("create ResourceSlices", err)
	}
	if d := stored.Spec.Devices[0]; len(d.Taints) == 0 || len(d.ConsumesCounters) == 0 || d.AllowMultipleAllocations == nil {
		return errors.New("this cluster drops the taints, counters or consumable capacity of devices; " + fixVersion)
	}
	if err := f.probeVersion(ctx); err != nil {
		return err
	}
	if _, err := f.listSlices(ctx); err != nil {
		return explain("list ResourceSlices", err)
	}
	if _, err := client.DeviceClasses().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return explain("list DeviceClasses", err)
	}
	if err := f.probeOtherVerbs(ctx, stored); err != nil {
		return err
	}
	if err := f.probeClaims(ctx); err != nil {
		return err
	}
	if _, err := f.listPods(ctx); err != nil {
		return explain("list this node's pods", err)
	}
	return nil
}

// probeVersion takes the API server's version for the scheduler's, which no API tells.
func (f *FrontEnd) probeVersion(ctx context.Context) error {
	info, err := f.api.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return explain("read the cluster's version", err)
	}
	// This ignores what distributions append, such as -gke.100.
	have, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return fmt.Errorf("cannot read the cluster's version: %w; %s", err, fixVersion)
	}
	if have.LessThan(version.MustParseGeneric(minVersion)) {
		return fmt.Errorf("the scheduler of Kubernetes %s miscounts what claims have taken of a card; %s", have, fixVersion)
	}
	return nil
}

// probeClaims tries the one request without which no claim can be prepared.
func (f *FrontEnd) probeClaims(ctx context.Context) error {
	_, err := f.api.ResourceV1().ResourceClaims(metav1.NamespaceDefault).Get(ctx, "share-proxy-probe", metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return explain("get ResourceClaims", err)
	}
	return nil
}

// probeOtherVerbs tries the permissions whose lack would show only later, when a taint cannot be written or
// a wiped slice goes unnoticed. The slice does not exist, so any answer but a denial will do.
func (f *FrontEnd) probeOtherVerbs(ctx context.Context, slice *resourceapi.ResourceSlice) error {
	client, dryRun := f.api.ResourceV1(), []string{metav1.DryRunAll}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, slice.Name).String()}
	stop := func(w watch.Interface, err error) error {
		if err == nil {
			w.Stop()
		}
		return err
	}
	_, updated := client.ResourceSlices().Update(ctx, slice, metav1.UpdateOptions{DryRun: dryRun})
	for _, tried := range []struct {
		task string
		err  error
	}{
		{"update ResourceSlices", updated},
		{"delete ResourceSlices", client.ResourceSlices().Delete(ctx, slice.Name, metav1.DeleteOptions{DryRun: dryRun})},
		{"watch ResourceSlices", stop(client.ResourceSlices().Watch(ctx, byName))},
		{"watch DeviceClasses", stop(client.DeviceClasses().Watch(ctx, byName))},
	} {
		if apierrors.IsForbidden(tried.err) {
			return explain(tried.task, tried.err)
		}
	}
	return nil
}

// explain words a failed request. Task follows "cannot".
func explain(task string, err error) error {
	if kubeapi.Denied(err) {
		return fmt.Errorf("cannot %s: %w; %s", task, err, fixManifests)
	}
	return fmt.Errorf("cannot %s: %w; check that the API server can be reached from this pod", task, err)
}
