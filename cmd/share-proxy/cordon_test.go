package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestACordonHoldsFromTheStartAndThroughAnAPIOutage(t *testing.T) {
	h := newHost(t)
	var down atomic.Bool
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() || r.Method != http.MethodGet || r.URL.Path != "/api/v1/nodes/n" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"apiVersion": "v1", "kind": "Node", "metadata": {"annotations": {"share-proxy.io/cordon": "a,typo"}}}`))
	}))
	t.Cleanup(api.Close)
	h.write("kubeconfig", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "`+api.URL+`"}}]}`)
	start := func(healthy int) {
		h.run(shareFour, "--node-name", "n", "--kubeconfig", "kubeconfig", "--watch-pods=false", "--state-dir", h.dir)
		vendor := h.startVendor(fakevendor.Options{}, "a", "b")
		defer vendor.Kill()
		defer h.stop()
		h.await(shared, healthy)
		report := h.status()
		if cordoned := healthy < 8; report.Devices[0].Cordoned != cordoned || report.Devices[1].Cordoned ||
			strings.Contains(strings.Join(report.Problems, ""), `"typo", which names no card`) != cordoned {
			t.Errorf("with %d slots on offer, the devices are %+v and the problems %q", healthy, report.Devices, report.Problems)
		}
	}
	start(4)
	down.Store(true)
	start(4)
	h.write("cordon.json", `{"version": 1, "entr`)
	start(8)
	h.log.Await(t, "cordon.json is ignored")
}
