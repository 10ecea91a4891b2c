package admission

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// wantOnlyTheNextWrite makes a change that takes one write. The publisher works in order, so once
// that has arrived, any needless write since before has arrived too.
func (r *draRig) wantOnlyTheNextWrite(vendor *fakevendor.Plugin, before int) {
	r.Helper()
	r.must(vendor.SetHealth(gpuName, "b", false))
	r.awaitDevices("a", "b unhealthy", "a", "b unhealthy")
	if writes := r.sliceWrites() - before; writes != 1 {
		r.Errorf("the slices were written %d times, want 1; the requests were %v", writes, r.cluster.Calls())
	}
}

func TestNothingIsWrittenWhileNothingChanges(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	before := r.sliceWrites()
	claim := r.schedule("pod", sharedName, 1)
	r.prepare(claim)
	r.finish(claim)
	r.must(r.proxy.SetConfig(r.config(shareTwoViaDRA)))
	r.proxy.SetLabels(map[string]string{"zone": "west"})
	vendor.SetDevices(gpuName, fakevendor.Devices("b", "a")...)
	r.proxy.frontEnd.Holds.Refresh(t.Context())
	r.wantOnlyTheNextWrite(vendor, before)
}

func TestARestartOfTheProxyLeavesTheSlicesAlone(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	before := r.sliceWrites()
	r.opts.Timing.Retire = testkit.Patience // which is also how long the next proxy waits for its vendor
	r.restartProxy(shareTwoViaDRA)
	r.awaitSnapshot("the vendor", func(s core.Snapshot) bool { return s.HoldsKnown && len(s.Published.Offered) > 0 })
	r.wantOnlyTheNextWrite(vendor, before)
}

func TestWipedSlicesAreBackAtOnce(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.cluster.WipeSlices()
	r.awaitDevices("a", "b", "a", "b") // upstream's default of 30 s would outlast the test's patience
}

func TestALoweredCountKeepsItsCardUntilThePodEnds(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	unprepared := r.schedule("old", sharedName, 1)
	r.restartProxy(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu}]}`)
	r.awaitDevices("a", "b", "a retired")
	if got := r.prepare(r.schedule("new", sharedName, 1)).Env[fakevendor.VisibleDevices]; got != "b" {
		t.Errorf("the new pod has %q whole, want b", got)
	}
	r.prepare(unprepared)
	r.finish(unprepared)
	r.awaitDevices("a", "b")
}

func TestNoDeviceIsDroppedWhileAPodWaitsToBeBound(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.cluster.SetBinding(true)
	lists := func() int { return r.count(fakedra.Call{Verb: "list", Resource: "pods"}) }
	before := lists()
	r.must(r.proxy.SetConfig(r.config(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu}]}`)))
	// A survey lists pods twice, so with a third list the first survey is over.
	r.must(r.cluster.Wait(testkit.Context(t), func() bool { return lists() > before+2 }))
	if retired := r.proxy.Snapshot().Published.Retired; len(retired) != 4 {
		t.Errorf("the retired devices are %v, want all four slots", retired)
	}
	r.cluster.SetBinding(false)
	r.awaitDevices("a", "b")
}

// The vendor of the pod's card is away, so the proxy lists nothing under the name. It will again when that vendor is back.
func TestANameStaysClosedToDRAWhileAPodHasItOnAnUnlistedCard(t *testing.T) {
	const rule = `{from: "*", via: %s, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`
	r := newDRARig(t)
	r.watchPods()
	nvidia := r.sharing(fmt.Sprintf(rule, "device-plugin"))
	r.await(sharedName, 4, 0)
	r.admit(sharedName, 1, "a")
	nvidia.Kill()

	r.proxy.Close()
	r.startProxy(fmt.Sprintf(rule, "dra"))
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{"example.com/card": fakevendor.Devices("c")}})
	r.awaitDevices("c moving", "c moving")
	r.must(r.kubelet.Delete("pod-1"))
	r.awaitDevices("c", "c")
}

// The checkpoint still has the dead pod, and without a list the kubelet never rewrites it.
func TestADeadPodOnARemovedCardKeepsNoNameFromDRA(t *testing.T) {
	const rule = `{from: "*", via: %s, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`
	for _, ids := range [][2]string{{"MIG-old", "MIG-new"}, {"old", "new"}} {
		t.Run(ids[0], func(t *testing.T) {
			r := newDRARig(t)
			r.startProxy(fmt.Sprintf(rule, "device-plugin"))
			vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices(ids[0])}})
			r.await(sharedName, 2, 0)
			r.admit(sharedName, 1, ids[0])
			r.proxy.Close()
			r.kubelet.Stop()
			r.must(r.kubelet.Delete("pod-1"))
			r.must(r.kubelet.Start())

			vendor.SetDevices(gpuName, fakevendor.Devices(ids[1])...)
			r.startProxy(fmt.Sprintf(rule, "dra"))
			r.awaitDevices(ids[1], ids[1])
		})
	}
}

func TestTheLastSlicesGoAfterAnOutage(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	for _, id := range []string{"a", "b"} {
		r.must(vendor.SetHealth(gpuName, id, false))
	}
	r.awaitDevices("a unhealthy", "b unhealthy", "a unhealthy", "b unhealthy")
	r.proxy.Close()

	// Only the probe fails, so the survey gets ahead of the publisher.
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "list", Resource: "deviceclasses"}})
	r.startProxy(wholeCards)
	r.awaitSnapshot("the retired devices to go", func(s core.Snapshot) bool { return len(s.Published.Retired) == 0 })
	r.cluster.SetDefects(fakedra.Defects{})
	r.awaitDevices()
}

// The slices lack the whole cards when those are retired, but a write that has them is under way.
func TestADeviceIsNotDroppedWhileASlowWriteCanOpenIt(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	stall, before := make(chan struct{}), r.sliceWrites()
	resume := sync.OnceFunc(func() { close(stall) })
	defer resume()
	r.cluster.SetDefects(fakedra.Defects{Stall: stall})
	r.must(r.proxy.SetConfig(r.config(`{from: nvidia.com/gpu, via: dra, offer: [{}, {name: nvidia.com/sharedgpu, replicas: 2}]}`)))
	r.must(r.cluster.Wait(testkit.Context(t), func() bool { return r.sliceWrites() > before }))
	r.must(r.proxy.SetConfig(r.config(shareTwoViaDRA)))

	time.Sleep(6 * r.opts.Timing.Retire) // no event shows that the proxy has chosen to wait
	if retired := r.proxy.Snapshot().Published.Retired; len(retired) != 2 {
		t.Errorf("the retired devices are %v, want the two whole cards", retired)
	}
	resume()
	r.awaitSnapshot("the retired devices to go", func(s core.Snapshot) bool { return len(s.Published.Retired) == 0 })
}
