package dra

import (
	"context"
	"errors"
	"fmt"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

const (
	// minVersion is the first release whose scheduler counts a card's counter right. Up to 1.36.1 it forgets
	// what memory claims have taken, and later ones still charge the counter for a tainted device that they pass over.
	minVersion = "1.36.4"
	fixVersion = "it needs Kubernetes " + minVersion + ` or later with the default feature gates; upgrade, or remove "via: dra"`
)

// prober tells the core whether the driver can run in this pod and this cluster.
type prober struct {
	core *core.Core
	// setUpErr says what the pod lacks, if anything. If that is a client, apiServer is nil.
	setUpErr  error
	apiServer *apiServer
	// ranBefore is set if an earlier proxy was a DRA driver here.
	ranBefore bool
}

// awaitUsable returns true once there is something to publish or remove, and the cluster has been found to
// take it. It returns false when ctx ends. While the driver cannot run, an earlier proxy's slices would
// still attract pods, so it calls startPublishing to have them tainted.
func (p prober) awaitUsable(ctx context.Context, startPublishing func()) bool {
	defer p.core.SetProblem(subjectDriver, nil)
	backoff := kubeapi.NewBackoff()
	for {
		needed := p.awaitNeed(ctx)
		if !needed {
			return false
		}
		unusable := p.setUpErr
		if unusable == nil {
			unusable = p.apiServer.probe(ctx)
		}
		if ctx.Err() != nil {
			return false
		}
		p.core.SetDriver(unusable)
		if unusable == nil {
			return true
		}
		if p.hasLeftOpenSlices(ctx) {
			startPublishing()
		}
		p.reportStuckPods(unusable)
		if !wait.Sleep(ctx, min(backoff.Step(), 10*time.Second)) {
			return false
		}
		if !isNeeded(p.core.Snapshot()) {
			p.core.SetProblem(subjectDriver, nil)
		}
	}
}

// awaitNeed waits until there is something to publish or remove, and reports false if ctx ends first.
func (p prober) awaitNeed(ctx context.Context) bool {
	if p.setUpErr == nil && p.mayHaveLeftSlices(ctx) {
		return true
	}
	return awaitState(ctx, p.core, isNeeded)
}

func isNeeded(s core.Snapshot) bool { return s.WantsDRA || len(s.Published.Retired) > 0 }

// mayHaveLeftSlices reports whether an earlier proxy's slices may still be there, though no device is
// left to publish. Only the publisher removes them.
func (p prober) mayHaveLeftSlices(ctx context.Context) bool {
	if isNeeded(p.core.Snapshot()) {
		return false
	}
	devices, err := p.apiServer.listSlices(ctx)
	if err != nil {
		return !kubeapi.Denied(err) && !apierrors.IsNotFound(err)
	}
	return len(devices) > 0
}

// hasLeftOpenSlices reports whether an earlier proxy's slices are known to have a device without a taint.
func (p prober) hasLeftOpenSlices(ctx context.Context) bool {
	if !p.ranBefore || p.apiServer == nil {
		return false
	}
	open, _ := p.apiServer.hasOpenSlices(ctx)
	return open
}

// reportStuckPods is for a driver that cannot run. While a rule wants DRA, its devices already carry that message.
func (p prober) reportStuckPods(unusable error) {
	snap := p.core.Snapshot()
	if snap.WantsDRA || len(snap.Pool.Claims) == 0 {
		p.core.SetProblem(subjectDriver, nil)
		return
	}
	p.core.SetProblem(subjectDriver, fmt.Errorf("pods still have devices through DRA, and cannot end without the driver: %w", unusable))
}

// probe says why the cluster cannot take the driver. It tries each permission, and stores nothing.
func (a *apiServer) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	sample, err := a.probeFields(ctx)
	if err != nil {
		return err
	}
	if err := a.probeVersion(ctx); err != nil {
		return err
	}
	if _, err := a.listSlices(ctx); err != nil {
		return explainRequest("list ResourceSlices", err)
	}
	if _, err := a.client.ResourceV1().DeviceClasses().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return explainRequest("list DeviceClasses", err)
	}
	if err := a.probeOtherVerbs(ctx, sample); err != nil {
		return err
	}
	if err := a.probeClaims(ctx); err != nil {
		return err
	}
	if _, err := a.listBoundPods(ctx); err != nil {
		return explainRequest("list this node's pods", err)
	}
	return nil
}

// probeFields creates a slice as a dry run, and returns it. Its device has every field that an older API server would drop.
func (a *apiServer) probeFields(ctx context.Context) (*resourceapi.ResourceSlice, error) {
	offer := config.Offer{Name: "probe", Replicas: 1, MemoryUnitMiB: 1}
	entry := pool.Entry{Device: pool.Device{Name: "probe", Share: pool.Whole, Offer: offer}, Taint: pool.Retired}
	slice := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "share-proxy-probe-"},
		Spec: resourceapi.ResourceSliceSpec{
			Driver:   api.Driver,
			NodeName: new(a.node),
			Pool:     resourceapi.ResourcePool{Name: a.node, ResourceSliceCount: 1},
			Devices:  []resourceapi.Device{describe(entry)},
		},
	}
	created, err := a.client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsNotFound(err) {
		return nil, errors.New("this cluster has no API resource.k8s.io/v1; " + fixVersion)
	}
	if err != nil {
		return nil, explainRequest("create ResourceSlices", err)
	}
	if d := created.Spec.Devices[0]; len(d.Taints) == 0 || len(d.ConsumesCounters) == 0 || d.AllowMultipleAllocations == nil {
		return nil, errors.New("this cluster drops the taints, counters or consumable capacity of devices; " + fixVersion)
	}
	return created, nil
}

// probeVersion takes the API server's version for the scheduler's, which no API tells.
func (a *apiServer) probeVersion(ctx context.Context) error {
	info, err := a.client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return explainRequest("read the cluster's version", err)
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
func (a *apiServer) probeClaims(ctx context.Context) error {
	_, err := a.getClaim(ctx, metav1.NamespaceDefault, "share-proxy-probe")
	if err != nil && !apierrors.IsNotFound(err) {
		return explainRequest("get ResourceClaims", err)
	}
	return nil
}

// probeOtherVerbs tries the permissions whose lack would show only later, when a taint cannot be written or
// a wiped slice goes unnoticed. The slice does not exist, so any answer but a denial will do.
func (a *apiServer) probeOtherVerbs(ctx context.Context, slice *resourceapi.ResourceSlice) error {
	client := a.client.ResourceV1()
	dryRun := []string{metav1.DryRunAll}
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, slice.Name).String()}

	_, updateErr := client.ResourceSlices().Update(ctx, slice, metav1.UpdateOptions{DryRun: dryRun})
	deleteErr := client.ResourceSlices().Delete(ctx, slice.Name, metav1.DeleteOptions{DryRun: dryRun})
	watchSlicesErr := stopWatch(client.ResourceSlices().Watch(ctx, byName))
	watchClassesErr := stopWatch(client.DeviceClasses().Watch(ctx, byName))
	switch {
	case apierrors.IsForbidden(updateErr):
		return explainRequest("update ResourceSlices", updateErr)
	case apierrors.IsForbidden(deleteErr):
		return explainRequest("delete ResourceSlices", deleteErr)
	case apierrors.IsForbidden(watchSlicesErr):
		return explainRequest("watch ResourceSlices", watchSlicesErr)
	case apierrors.IsForbidden(watchClassesErr):
		return explainRequest("watch DeviceClasses", watchClassesErr)
	}
	return nil
}

// stopWatch ends a watch that was only tried, and passes its error on.
func stopWatch(w watch.Interface, err error) error {
	if err == nil {
		w.Stop()
	}
	return err
}
