package admission

import (
	"sync/atomic"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestAProxyWithoutAVendorIsReadyOnlyOnANodeWithoutAGPU(t *testing.T) {
	r := newRig(t)
	var noGPU atomic.Bool
	r.opts.NoGPU = noGPU.Load
	r.startProxy(shareFour)
	r.wantError(r.proxy.Ready(), "no vendor's plugin has registered")

	noGPU.Store(true)
	r.must(r.proxy.Ready())
	if problems := r.proxy.Snapshot().Problems; len(problems) > 0 {
		t.Errorf("the idle proxy has the problems %q", problems)
	}

	// A plugin that finds cards all the same is served, and missed when it leaves.
	vendor := r.startVendor(fakevendor.Options{})
	r.await(sharedName, 8, 0)
	vendor.Kill()
	r.awaitSnapshot("the vendor to be missed", func(core.Snapshot) bool { return r.proxy.Ready() != nil })
}
