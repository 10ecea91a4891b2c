package admission

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestPodsLandOnTheLeastUsedCard(t *testing.T) {
	r := newRig(t)
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	for _, card := range []string{"a", "b", "a", "b", "a", "b"} {
		r.admit(sharedName, 1, card)
	}
	r.must(r.kubelet.Delete("pod-2"))
	r.admit(sharedName, 1, "b")
	if _, ok := r.kubelet.State().Resources[gpuName]; ok {
		t.Error("the vendor's own name was registered")
	}
}

func TestTheVendorSeesEachIDOnceAndItsReplyArrivesWhole(t *testing.T) {
	r := newRig(t)
	vendor := r.sharing(`{from: "*", devices: {ids: a}, offer: [{name: nvidia.com/sharedgpu, replicas: 4, env: {X: y}}]}`)
	future := protowire.AppendString(protowire.AppendTag(nil, 99, protowire.BytesType), "new")
	vendor.OverrideAllocate(func(call fakevendor.Call, usual *pluginapi.AllocateResponse) (*pluginapi.AllocateResponse, error) {
		if len(call.IDs) != 1 {
			t.Errorf("the vendor was asked for %v", call.IDs)
		}
		usual.ContainerResponses[0].ProtoReflect().SetUnknown(future)
		return usual, nil
	})
	r.await(sharedName, 4, 0)
	r.await(gpuName, 1, 0)
	shared, whole := r.admit(sharedName, 3, "a").Replies[sharedName], r.admit(gpuName, 1, "b").Replies[gpuName]
	if !bytes.Equal(shared.ProtoReflect().GetUnknown(), future) || !bytes.Equal(whole.ProtoReflect().GetUnknown(), future) {
		t.Error("a field of a newer API was lost")
	}
	if len(shared.Envs) != 3 || shared.Envs["X"] != "y" || shared.Envs["SHARE_PROXY_RESOURCE"] != sharedName || len(whole.Envs) != 1 {
		t.Errorf("got the variables %v when shared, and %v when passed through", shared.Envs, whole.Envs)
	}
}

func TestARequestMaySpanVendorResources(t *testing.T) {
	r := newRig(t)
	r.startProxy(`{from: "nvidia.com/mig-*", offer: [{name: nvidia.com/gpu-small}]}`)
	vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{
		"nvidia.com/mig-1g.5gb": fakevendor.Devices("m"), "nvidia.com/mig-2g.10gb": fakevendor.Devices("n"),
	}})
	r.await("nvidia.com/gpu-small", 2, 0)
	vendor.OverrideAllocate(func(call fakevendor.Call, usual *pluginapi.AllocateResponse) (*pluginapi.AllocateResponse, error) {
		usual.ContainerResponses[0].Envs["PROFILE"] = call.Resource
		return usual, nil
	})
	_, err := r.try("nvidia.com/gpu-small", 2)
	r.wantError(err, "disagree on the variable PROFILE")
	vendor.OverrideAllocate(nil)
	r.admit("nvidia.com/gpu-small", 2, "m,n")
}

func TestSlotsCarryHealthAndTopology(t *testing.T) {
	r := newRig(t)
	r.startProxy(`{from: "*", offer: [{replicas: 2}]}`)
	vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{
		gpuName: {{ID: "a", NUMA: []int64{0}}, {ID: "b", NUMA: []int64{1}}},
	}})
	r.await(gpuName, 4, 0)
	pod := fakekubelet.NewPod("aligned", gpuName, 2)
	pod.NUMA = []int64{1}
	admitted, err := r.kubelet.Admit(testkit.Context(t), pod)
	if r.must(err); cardsOf(admitted.Containers[0]) != "b" {
		t.Errorf("a pod on NUMA node 1 got %v", admitted.Containers[0].IDs)
	}
	r.must(vendor.SetHealth(gpuName, "b", false))
	r.await(gpuName, 2, 2)
	if got := r.kubelet.State().Resources[gpuName].Unhealthy; !slices.Equal(got, []string{"b::0", "b::1"}) {
		t.Errorf("unhealthy: %v", got)
	}
}

func TestExclusiveOffersFollowTheVendorsPreferenceIfItIsUsable(t *testing.T) {
	for name, tc := range map[string]struct {
		ids  []string
		err  error
		want string
	}{
		"a good one":  {[]string{"b"}, nil, "b"},
		"an error":    {nil, status.Error(codes.Internal, "no"), "a"},
		"unknown IDs": {[]string{"z"}, nil, "a"},
		"too many":    {[]string{"b", "a"}, nil, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sharing(wholeCards).OverridePreference(func(fakevendor.Call) ([]string, error) { return tc.ids, tc.err })
			r.await(gpuName, 2, 0)
			r.admit(gpuName, 1, tc.want)
		})
	}
}

func TestAVendorsErrorIsPassedOnAndHoldsNothing(t *testing.T) {
	r := newRig(t)
	vendor := r.sharing(`{from: "*", offer: [{}, {name: nvidia.com/sharedgpu, replicas: 2}]}`)
	r.await(gpuName, 2, 0)
	vendor.FailAllocate(status.Error(codes.Unavailable, "the driver says no"))
	r.await(sharedName, 4, 0)
	_, err := r.try(sharedName, 1)
	if r.wantError(err, "the driver says no"); status.Code(err) != codes.Unavailable {
		t.Errorf("got the code %v", status.Code(err))
	}
	if _, healthy := r.proxy.Snapshot().Plan.Count(gpuName); healthy != 2 {
		t.Errorf("%d whole cards are free after a refusal, want 2", healthy)
	}
}

func TestAHungVendorFailsOnlyItsOwnPods(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.VendorCall, r.opts.Timing.Preference = time.Second, 10*time.Millisecond
	hung := r.sharing(wholeCards)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{"other.com/dev": fakevendor.Devices("x")}})
	r.await(gpuName, 2, 0)
	r.await("other.com/dev", 1, 0)
	hung.Hang()
	_, err := r.try(gpuName, 1)
	r.wantError(err, "the vendor's plugin for nvidia.com/gpu did not answer within 1s")
	r.admit("other.com/dev", 1, "x")
}

func TestAnUnknownIDNeverReachesTheVendor(t *testing.T) {
	r := newRig(t)
	r.startProxy(wholeCards)
	vendor := r.startVendor(fakevendor.Options{Habits: fakevendor.AMD()}) // which would grant it, with no GPU
	r.await(gpuName, 2, 0)
	client, err := r.kubelet.Client(gpuName)
	r.must(err)
	_, err = client.Allocate(testkit.Context(t), &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{
		{DevicesIds: []string{"a"}}, {DevicesIds: []string{"z"}},
	}})
	r.wantError(err, `"z" is not on offer`)
	if calls := vendor.Calls(fakevendor.Allocate); len(calls) != 1 || len(r.proxy.Snapshot().Plan.Occupancy()[0].Holds) > 0 {
		t.Errorf("the vendor got %v; and the first container's device must be free again", calls)
	}
}

func TestPreStartReachesTheVendorWithRealIDs(t *testing.T) {
	r := newRig(t)
	r.startProxy(shareFour)
	vendor := r.startVendor(fakevendor.Options{PreStartRequired: true, Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a")}})
	r.await(sharedName, 4, 0)
	r.admit(sharedName, 2, "a")
	r.must(r.proxy.SetConfig(r.config(`{from: "*", offer: []}`)))
	r.await(sharedName, 2, 0)
	_, err := r.kubelet.RestartContainer(testkit.Context(t), "pod-1", "main")
	r.must(err)
	calls := vendor.Calls(fakevendor.PreStart)
	if len(calls) != 2 || !slices.Equal(calls[0].IDs, []string{"a"}) || !slices.Equal(calls[1].IDs, []string{"a"}) {
		t.Errorf("got %+v, want two calls for a", calls)
	}
}

func TestANameRegistersAgainWhenANewVendorNeedsPreStart(t *testing.T) {
	r := newRig(t)
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.startVendor(fakevendor.Options{PreStartRequired: true, Resources: map[string][]fakevendor.Device{"other.com/dev": fakevendor.Devices("x")}})
	r.must(r.kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool {
		return s.Resources[sharedName].PreStartRequired && len(s.Resources[sharedName].Healthy) == 12
	}))
}

func TestOneBadNameLeavesTheOthersWorking(t *testing.T) {
	r := newRig(t)
	r.startProxy(`{from: a.com/big, offer: [{replicas: 1000000}]}, {from: "b.com/*", offer: [{name: b.com/both}]}`)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{
		"a.com/big": fakevendor.Devices("x"), "b.com/one": fakevendor.Devices("0"), "b.com/two": fakevendor.Devices("0"), gpuName: fakevendor.Devices("a"),
	}})
	r.log.Await(t, "a.com/big is withheld: its list could pass the 4 MiB")
	r.log.Await(t, "where their IDs collide")
	r.await(gpuName, 1, 0)
	r.admit(gpuName, 1, "a")
}

func TestNVIDIAsOwnReplicasHaveTheFactsOfTheirCard(t *testing.T) {
	r := newRig(t)
	r.startProxy(`{from: "*", devices: {product: T4}, offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}`)
	r.proxy.SetFacts(map[string]rename.Facts{"GPU-a": {Product: "T4"}}, "")
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("GPU-a::0", "GPU-a::1")}})
	r.await(gpuName, 2, 0)
	r.log.Await(t, "has already replicated it")
}
