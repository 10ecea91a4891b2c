package admission

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestAVendorsOwnSharesAreOneCard(t *testing.T) {
	r := newRig(t)
	r.startProxy(byMemory)
	r.startVendor(fakevendor.Options{Habits: fakevendor.Intel(), Resources: map[string][]fakevendor.Device{
		"gpu.intel.com/i915": fakevendor.Devices("card0-0", "card0-1", "card0-2", "card0-3", "card0-4"),
	}})
	r.await(memoryName, 16, 0)
	_, err := r.try(memoryName, 16)
	r.must(err)
	_, err = r.try(memoryName, 16)
	r.wantError(err, "too few devices are free")
}

func TestAWholeCardStaysAloneWhenItsSharesPassThroughAfterARestart(t *testing.T) {
	const intel = "gpu.intel.com/i915"
	r := newRig(t)
	r.startProxy(wholeOrShared)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{intel: fakevendor.Devices("card0-0", "card0-1", "card0-2")}})
	r.await(intel, 1, 0)
	r.admit(intel, 1, "card0-0")
	r.proxy.Close()
	r.startProxy(wholeCards)
	r.await(intel, 1, 2)
	r.must(r.kubelet.Delete("pod-1"))
	r.await(intel, 3, 0)
}

const (
	smallName, smallRule = "nvidia.com/gpu-small", `{from: "nvidia.com/mig-*", offer: [{name: nvidia.com/gpu-small, replicas: 2}]}`
	mig1g, mig2g         = "nvidia.com/mig-1g.5gb", "nvidia.com/mig-2g.10gb"
)

func (r *rig) fourMIGDevices() *fakevendor.Plugin {
	r.opts.Timing.Grace = time.Hour
	r.startProxy(smallRule)
	vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{mig1g: fakevendor.Devices("m1", "m2", "m3", "m4")}})
	r.await(smallName, 8, 0)
	r.awaitReplies("m1", "m2", "m3", "m4")
	return vendor
}

func TestDevicesGoWhenTheirVendorIsBackUnderAnotherName(t *testing.T) {
	r := newRig(t)
	vendor := r.fourMIGDevices()
	vendor.Kill()
	vendor.RemoveResource(mig1g)
	vendor.SetDevices(mig2g, fakevendor.Devices("n1", "n2")...)
	r.must(vendor.Start())
	r.await(smallName, 4, 0)
	r.admit(smallName, 2, "n1,n2")
}

func TestDevicesGoWhenTheFactsNoLongerHaveThem(t *testing.T) {
	for name, vendorStops := range map[string]bool{"while the vendor is away": true, "while it still lists them": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			vendor := r.fourMIGDevices()
			all := map[string]rename.Facts{"m1": {}, "m2": {}, "m3": {}}
			r.proxy.SetFacts(all, "")
			if vendorStops {
				vendor.Kill()
			}
			r.proxy.SetFacts(map[string]rename.Facts{"m1": {}}, "")
			r.await(smallName, 4, 0) // m4 never had facts
			if r.admit(smallName, 2, "m1,m4"); !vendorStops {
				for _, id := range []string{"m2", "m3"} {
					r.log.Await(t, "device "+id+" takes no new pod: the vendor's plugin for nvidia.com/mig-1g.5gb lists it, but NVML or sysfs no longer shows it")
				}
			}
			r.proxy.SetFacts(all, "")
			r.await(smallName, 8, 0)
		})
	}
}

func TestSharedPodsRunWhileTheVendorHangs(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.VendorCall, r.opts.Timing.ReplayAfter = time.Hour, 200*time.Millisecond
	vendor := r.sharing(wholeOrShared)
	r.await(sharedName, 8, 0)
	r.awaitReplies("a", "b")
	vendor.Hang()
	r.admit(sharedName, 1, "a")
	r.wantError(r.proxy.Ready(), "does not answer")
	r.await(gpuName, 0, 2)
	r.log.Await(t, "the vendor's plugin for nvidia.com/gpu does not answer")

	vendor.ClearCalls()
	r.admit(sharedName, 2, "a,b")
	if slices.ContainsFunc(vendor.Calls(fakevendor.Allocate), func(c fakevendor.Call) bool { return len(c.IDs) == 2 }) {
		t.Error("a second pod waited for the vendor")
	}
	vendor.Unhang()
	r.awaitSnapshot("the vendor's answer", func(s core.Snapshot) bool { return s.Vendors[gpuName] })
	r.awaitReady()
}

func TestADeviceThatTheVendorRefusesIsAvoidedUntilItNoLongerDoes(t *testing.T) {
	for name, tc := range map[string]struct {
		rules, name string
		slots, size int
	}{
		"a shared device": {shareFour, sharedName, 4, 1},
		"a whole one":     {wholeCards, gpuName, 1, 1},
		"one of several":  {wholeCards, gpuName, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			vendor := r.sharing(tc.rules)
			if r.await(tc.name, 2*tc.slots, 0); tc.slots > 1 {
				r.awaitReplies("a", "b")
			}
			vendor.OverrideAllocate(func(call fakevendor.Call, usual *pluginapi.AllocateResponse) (*pluginapi.AllocateResponse, error) {
				if slices.Contains(call.IDs, "a") {
					return nil, status.Error(codes.Unknown, "unknown device: a")
				}
				return usual, nil
			})
			_, err := r.try(tc.name, tc.size)
			r.wantError(err, "unknown device: a")
			r.admit(tc.name, 1, "b")
			r.await(tc.name, tc.slots, tc.slots)
			r.log.Await(t, "lists a but does not allocate it (unknown device: a)")
			vendor.OverrideAllocate(nil)
			r.await(tc.name, 2*tc.slots, 0)
		})
	}
}
