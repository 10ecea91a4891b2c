package admission

import (
	"sync/atomic"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

type fakeGPUs struct{ none atomic.Bool }

func (g *fakeGPUs) Idle() bool        { return g.none.Load() }
func (g *fakeGPUs) Lacks(string) bool { return g.none.Load() }

func TestAProxyWithoutAVendorIsReadyOnlyOnANodeWithoutAGPU(t *testing.T) {
	r := newRig(t)
	gpus := new(fakeGPUs)
	r.opts.GPUs = gpus
	r.startProxy(shareFour)
	r.wantError(r.proxy.Ready(), "no vendor's plugin has registered")

	gpus.none.Store(true)
	r.must(r.proxy.Ready())
	r.must(r.proxy.VendorRegistered("nvidia.com"))
	if problems := r.proxy.Snapshot().Problems; len(problems) > 0 {
		t.Errorf("the idle proxy has the problems %q", problems)
	}

	// A plugin that finds cards all the same is served, and missed when it leaves.
	vendor := r.startVendor(fakevendor.Options{})
	r.await(sharedName, 8, 0)
	vendor.Kill()
	r.awaitSnapshot("the vendor to be missed", func(core.Snapshot) bool { return r.proxy.Ready() != nil })
}

func TestAPluginWithACardFailsItsProbeWhileItIsNotRegistered(t *testing.T) {
	const unregistered = "no plugin has registered a resource of"
	r := newRig(t)
	r.opts.GPUs = new(fakeGPUs)
	r.startProxy(shareFour)
	r.wantError(r.proxy.VendorRegistered("nvidia.com"), unregistered)

	vendor := r.startVendor(fakevendor.Options{})
	r.await(sharedName, 8, 0)
	r.must(r.proxy.VendorRegistered("nvidia.com"))
	r.wantError(r.proxy.VendorRegistered("amd.com"), unregistered)

	vendor.Kill()
	r.awaitSnapshot("the vendor to be away", func(snap core.Snapshot) bool { return !snap.Vendors[gpuName] })
	r.wantError(r.proxy.VendorRegistered("nvidia.com"), unregistered)
}
