package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/input/cordoncopy"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// serveCordonedNode writes a kubeconfig for an API server whose Node n has a cordon, unless down is set.
func (h *host) serveCordonedNode(down *atomic.Bool) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() || r.Method != http.MethodGet || r.URL.Path != "/api/v1/nodes/n" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"apiVersion": "v1", "kind": "Node", "metadata": {"annotations": {"share-proxy.io/cordon": "a,typo"}}}`))
	}))
	h.Cleanup(api.Close)
	h.write("kubeconfig", `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "`+api.URL+`"}}]}`)
}

func TestACordonIsSavedOnceItCanBe(t *testing.T) {
	h := newHost(t)
	h.serveCordonedNode(new(atomic.Bool))
	inTheWay := filepath.Join(h.dir, "cordon.json.new")
	testkit.Must(t, os.Mkdir(inTheWay, 0o700))
	h.run(shareFour, "--node-name", "n", "--kubeconfig", "kubeconfig", "--watch-pods=false", "--state-dir", h.dir)
	h.startVendor(fakevendor.Options{}, "a", "b")
	h.log.Await(t, `"needs attention" problem="cannot save the cordon`)
	testkit.Must(t, os.Remove(inTheWay))
	h.log.Await(t, `resolved problem="cannot save the cordon`)
	if saved, err := (cordoncopy.File{StateDir: h.dir}).Load(); !slices.Equal(saved, []string{"a", "typo"}) {
		t.Errorf("the copy has %q, with the error %v", saved, err)
	}
}

func TestACordonHoldsFromTheStartAndThroughAnAPIOutage(t *testing.T) {
	h := newHost(t)
	var down atomic.Bool
	h.serveCordonedNode(&down)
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
