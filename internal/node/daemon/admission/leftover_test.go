package admission

import (
	"slices"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// restartWithoutCardA leaves pod-1 on a card that the new proxy has never seen.
func restartWithoutCardA(r *rig) {
	vendor := r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "a")
	r.proxy.Close()
	r.await(sharedName, 0, 8)
	vendor.Kill()
	r.startProxy(shareFour)
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("b")}})
	r.await(sharedName, 4, 1)
}

func TestARetiredNameLeavesTheKubeletItsHeldIDsEvenOnUnknownCards(t *testing.T) {
	r := newRig(t)
	restartWithoutCardA(r)
	r.must(r.proxy.SetConfig(r.config(wholeCards)))
	r.must(r.kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool { return !s.Resources[sharedName].Connected }))
	if got := r.kubelet.State().Resources[sharedName]; !slices.Contains(got.Unhealthy, "a::0") {
		t.Errorf("the kubelet has lost the held a::0: %v", got)
	}
}

func TestHoldsAreWatchedAsSoonAsTheirCardComesBack(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Poll = time.Second // so the idle read comes too late for the test
	vendor := r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "a")
	r.proxy.Close()
	vendor.Kill()

	// Under this config the pod's hold is nothing to the proxy until its card is back.
	r.startProxy(wholeCards)
	vendor = r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("b")}})
	r.await(gpuName, 1, 0)
	r.proxy.frontEnd.Holds.Refresh(t.Context()) // waits for a read in progress
	vendor.SetDevices(gpuName, fakevendor.Devices("a", "b")...)
	r.await(gpuName, 1, 1)

	r.must(r.kubelet.Delete("pod-1"))
	r.await(gpuName, 2, 0)
}

func TestAHeldCardThatAReturningVendorLeavesOutIsUnhealthy(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Grace = time.Millisecond
	vendor := r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.admit(sharedName, 1, "a")
	vendor.Kill()
	r.awaitSnapshot("the end of the grace period", func(s core.Snapshot) bool {
		return !slices.ContainsFunc(s.Plan.Occupancy(), func(u replicas.Occupancy) bool { return !u.Gone })
	})
	r.await(sharedName, 1, 0)
	vendor.SetDevices(gpuName, fakevendor.Devices("b")...)
	r.must(vendor.Start())
	r.await(sharedName, 4, 1)
}
