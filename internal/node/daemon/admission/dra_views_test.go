package admission

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	healthapi "k8s.io/kubelet/pkg/apis/dra-health/v1"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
	"github.com/share-proxy/share-proxy/internal/node/report/metrics"
	"github.com/share-proxy/share-proxy/internal/node/report/preview"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func (r *draRig) status() status.Report {
	snap := r.proxy.Snapshot()
	return describe.Report(snap.Plan, snap.Pool)
}

func TestTheKubeletIsToldOfEachChangeOfHealth(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	onB := r.cluster.Pool().Devices[1].Name
	// Each report that is awaited sets off the next change.
	story := []struct {
		report string
		then   func()
	}{
		{"HEALTHY ", func() { r.must(vendor.SetHealth(gpuName, "b", false)) }},
		{"UNHEALTHY the vendor's plugin reports a fault on b", func() { r.must(vendor.SetHealth(gpuName, "b", true)) }},
		{"HEALTHY ", vendor.Kill},
		{"UNKNOWN the vendor's plugin is not running", func() {}},
	}
	r.prepare(r.schedule("pod", sharedName, 2))
	if err := r.draKubelet.WatchHealth(testkit.Context(t), func(devices []*healthapi.DeviceHealth) bool {
		if slices.ContainsFunc(devices, func(d *healthapi.DeviceHealth) bool {
			return d.Device.PoolName == fakedra.Node && d.Device.DeviceName == onB && fmt.Sprint(d.Health, " ", d.Message) == story[0].report
		}) {
			story[0].then()
			story = story[1:]
		}
		return len(story) == 0
	}); err != nil {
		t.Fatalf("no report said %q: %v", story[0].report, err)
	}
}

func TestStatusAndMetricsShowClaims(t *testing.T) {
	r, counted := newDRARig(t), metrics.New("test")
	r.opts.OnCall = counted.ObserveCall
	r.startProxy(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi}, {name: nvidia.com/sharedgpu, replicas: 2}]}`)
	r.setSizes(8)
	r.startVendor(fakevendor.Options{})
	r.awaitDevices("a", "b", "a", "b", "a", "b")
	model, err := r.cluster.Schedule("model", 0, fakedra.Request{Offer: memoryName, Count: 1, MemoryMiB: 3 << 10})
	r.must(err)
	r.prepare(model)
	shared := r.schedule("notebook", sharedName, 1)
	r.prepare(shared)
	r.wantError(r.tryPrepare(r.cluster.Force("twin", shared.Results...)).Err, "other claims have left too little of b")

	report, none := r.status(), []status.Pod{}
	if diff := cmp.Diff([]status.Resource{
		{Name: memoryName, Capacity: 16, Allocatable: 16, Used: 3, Via: "dra"}, {Name: sharedName, Capacity: 4, Allocatable: 4, Used: 1, Via: "dra"},
	}, report.Resources); diff != "" {
		t.Errorf("the resources (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([][]status.Offer{{
		{Name: memoryName, Kind: "memory", Via: "dra", UnitMiB: 1024, Slots: 8, Used: 3, Free: 5, Pods: []status.Pod{{Name: "team/model", UID: model.PodUID(), Slots: 3}}},
		{Name: sharedName, Kind: "replicas", Via: "dra", Slots: 2, Pods: none},
	}, {
		{Name: memoryName, Kind: "memory", Via: "dra", UnitMiB: 1024, Slots: 8, Pods: none},
		{Name: sharedName, Kind: "replicas", Via: "dra", Slots: 2, Used: 1, Free: 1, Pods: []status.Pod{{Name: "team/notebook", UID: shared.PodUID(), Slots: 1}}},
	}}, [][]status.Offer{report.Devices[0].Offers, report.Devices[1].Offers}); diff != "" {
		t.Errorf("the cards' offers (-want +got):\n%s", diff)
	}

	page := httptest.NewRecorder()
	counted.Handler(r.proxy).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`slots{health="healthy",resource="nvidia.com/sharedgpu"} 4`,
		`slots_held{resource="nvidia.com/gpu-memory"} 3`,
		`device_slots_held{device="b",resource="nvidia.com/sharedgpu"} 1`,
		`kubelet_connected{resource="nvidia.com/sharedgpu"} 1`,
		`allocations_total{resource="nvidia.com/sharedgpu"} 1`,
		`refusals_total{reason="no_room",resource="nvidia.com/sharedgpu"} 1`,
	} {
		if !strings.Contains(page.Body.String(), "share_proxy_"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestStatusNamesThePodsThatAMoveWaitsFor(t *testing.T) {
	const viaPlugin = `{from: nvidia.com/gpu, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`
	r := newDRARig(t)
	r.watchPods()
	wantNote := func(want string) {
		t.Helper()
		if notes := r.status().Notes; !slices.Equal(notes, []string{want}) {
			t.Errorf("the notes are %q, want %q", notes, want)
		}
	}
	r.sharing(viaPlugin)
	r.await(sharedName, 4, 0)
	r.admit(sharedName, 1, "a")

	r.must(r.proxy.SetConfig(r.config(shareTwoViaDRA)))
	r.awaitDevices("a moving", "b moving", "a moving", "b moving")
	r.proxy.frontEnd.Holds.Refresh(t.Context())
	wantNote("nvidia.com/sharedgpu is moving to DRA, and takes new pods there once these pods have ended: default/pod-1")
	r.must(r.kubelet.Delete("pod-1"))
	r.awaitDevices("a", "b", "a", "b")
	claim := r.schedule("job", sharedName, 1)
	r.prepare(claim)

	back := preview.Compare(r.config(viaPlugin), describe.Capture(r.proxy.Snapshot(), describe.Request{Inputs: true}), nil)
	if len(back.Changes) != 2 || len(back.AffectedPods) != 1 || back.AffectedPods[0].Pod != "team/job" {
		t.Errorf("plan --live shows the changes %q and the pods %v, want both cards and the job", back.Changes, back.AffectedPods)
	}
	r.must(r.proxy.SetConfig(r.config(viaPlugin)))
	r.awaitDevices("a retired")
	wantNote("nvidia.com/sharedgpu is moving to the device plugin API, and takes new pods there once these pods have ended: team/job")
	r.finish(claim)
	r.awaitDevices()
	r.await(sharedName, 4, 0)
}
