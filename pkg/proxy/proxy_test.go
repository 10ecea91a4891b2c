package proxy_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/proxy"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// Package sidecar has the tests of the proxy's behaviour. This one shows that the API reaches it.
func TestEveryInputAndAnswerPassesThrough(t *testing.T) {
	const memory = "x.io/memory"
	dir, calls := testkit.Dir(t), make(chan proxy.Call, 2)
	kubelet := must(fakekubelet.Start(dir, fakekubelet.Options{}))
	defer kubelet.Stop()
	p := must(proxy.Start(config.Default(), proxy.Options{
		KubeletDir: kubelet.PluginDir(), PodResourcesSocket: kubelet.PodResourcesSocket(), VendorDir: filepath.Join(dir, "v"),
		Log: slog.New(slog.DiscardHandler), OnCall: func(c proxy.Call) { calls <- c },
	}))
	defer p.Close()
	if p.Alive() != nil || p.Ready() == nil || len(p.Snapshot().Problems) != 1 {
		t.Errorf("without a vendor: alive %v, ready %v, problems %q", p.Alive(), p.Ready(), p.Snapshot().Problems)
	}

	cfg := must(config.Parse([]byte(`{version: v1, rules: [{from: "*", nodes: pool, offer: [{name: x.io/memory, memoryUnit: 1Gi}]}]}`)))
	testkit.Must(t, p.SetConfig(cfg))
	p.SetLabels(map[string]string{"pool": "a"})
	p.SetFacts(map[string]rename.Facts{"a": {MemoryMiB: 3072}})
	vendor := must(fakevendor.Start(fakevendor.Options{
		Dir: filepath.Join(dir, "v"), Resources: map[string][]fakevendor.Device{"x.io/gpu": fakevendor.Devices("a")},
	}))
	defer vendor.Kill()
	testkit.Must(t, kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool { return len(s.Resources[memory].Healthy) == 3 }))
	testkit.Must(t, p.Ready())
	if s := p.Snapshot(); s.Config != cfg || s.Labels["pool"] != "a" || !s.Vendors["x.io/gpu"] {
		t.Errorf("got %+v", s)
	}

	must(kubelet.Admit(testkit.Context(t), fakekubelet.NewPod("p", memory, 2)))
	if first, second := <-calls, <-calls; first.Method != "GetPreferredAllocation" || second.Method != "Allocate" || second.Name != memory {
		t.Errorf("got the calls %+v and %+v", first, second)
	}
}
