package main

import (
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestAnInvalidConfigExitsBeforeAnySocketIsTouched(t *testing.T) {
	h := newHost(t)
	h.write("bad.yaml", "version: v1\nrules:\n- from: gpu\n  offer: [{replica: 2}]\n")
	h.cli("", []string{"run", "--config", "bad.yaml"}, 1, "bad.yaml is not a valid config", "line 3: rules[0].from", "line 4: rules[0].offer[0].replica")
	if _, err := os.Stat(h.vendorDir()); err == nil {
		t.Error("the vendor directory was made")
	}
}

func TestBadCommandLines(t *testing.T) {
	h := newHost(t)
	for args, want := range map[string]string{
		"run config.yaml":                    `takes only flags, not "config.yaml"`,
		"run --confg x":                      "see share-proxy run --help",
		"run --log-format xml":               "choose one of text, json",
		"run --node-label replicas":          "write a valid label",
		"run --node-name n --node-label a=b": "leave out one of them",
		"run --pod-metrics":                  "no effect without --usage",
		"run --kubeconfig x":                 "give the Node's name too",
		"run --node-name n":                  "mount a service account token or give --kubeconfig",
		"run --http-address 127.0.0.1:x":     "choose another --http-address",
		"run --config .":                     "--config must name a file",
		"status":                             "run this in its container",
		"stats":                              "Did you mean this?",
	} {
		h.cli("", strings.Fields(args), 1, want)
	}
	h.cli("", []string{"version"}, 0, "share-proxy ", "NVML support")
	h.cli("", []string{"completion", "bash"}, 0, "__start_share-proxy")
}

func TestAPluginThatDoesNotComeBackToANewProxyFailsItsProbe(t *testing.T) {
	const route = "/livez/vendor/nvidia"
	h := newHost(t)
	h.run(shareFour)
	h.get(route, http.StatusOK)
	h.stop()
	// This is what a plugin leaves that no longer watches its socket.
	deaf, err := net.Listen("unix", filepath.Join(h.vendorDir(), "nvidia-gpu.sock"))
	testkit.Must(t, err)
	deaf.(*net.UnixListener).SetUnlinkOnClose(false)
	testkit.Must(t, deaf.Close())

	h.run(shareFour)
	h.get(route, http.StatusServiceUnavailable)
	h.get("/livez/vendor/gpu.intel.com", http.StatusOK)
	h.startVendor(fakevendor.Options{}, "a")
	h.await(shared, 4)
	h.get(route, http.StatusOK)
}

func TestTheProxyReloadsAndLeavesNoSocketBehind(t *testing.T) {
	h := newHost(t)
	h.run(shareFour, "--log-format", "json")
	h.get("/readyz", http.StatusServiceUnavailable)
	vendor := h.startVendor(fakevendor.Options{}, "a", "b")
	h.await(shared, 8)
	h.get("/readyz", http.StatusOK)

	h.write("config.yaml", "version: v1\nrule: []")
	h.log.Await(t, "the last good config stays in use")
	if problems := h.status().Problems; len(problems) != 1 || !strings.Contains(h.get("/metrics", http.StatusOK), "share_proxy_config_valid 0") {
		t.Errorf("after a bad edit, the problems are %q, and config_valid must be 0", problems)
	}
	testkit.Must(t, h.admit("pod", shared, 1))

	h.write("config.yaml", "flags: {migStrategy: none}\nsharing: {timeSlicing: {renameByDefault: true, resources: [{name: gpu, replicas: 2}]}}")
	testkit.Must(t, h.proxy.Process.Signal(syscall.SIGHUP))
	h.await("nvidia.com/gpu.shared", 3)
	h.log.Await(t, "share-proxy does not act on flags")

	vendor.RemoveResource(gpu)
	h.stop()
	testkit.Must(t, filepath.WalkDir(h.dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type() == fs.ModeSocket && path != h.kubelet.Socket() && path != h.kubelet.PodResourcesSocket() {
			t.Errorf("left behind: %s", path)
		}
		return err
	}))
	for line := range strings.Lines(h.log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

// busyHost has a shared card with two pods, a hidden card, a faulty one with an odd ID, and a refusal.
func busyHost(t *testing.T) *host {
	h := newHost(t)
	h.run(`{from: "*", devices: {ids: a}, offer: [{name: nvidia.com/sharedgpu, replicas: 4, maxPerContainer: 2}]},
		{from: "*", devices: {ids: b}, offer: []}`)
	vendor := h.startVendor(fakevendor.Options{}, "a", "b", "c\x1b[2J")
	h.await(shared, 4)
	h.await(gpu, 1)
	testkit.Must(t, vendor.SetHealth(gpu, "c\x1b[2J", false))
	h.await(gpu, 0)
	if h.admit("greedy", shared, 3) == nil {
		t.Fatal("a request above the maximum was granted")
	}
	testkit.Must(t, h.admit("notebook", shared, 2))
	testkit.Must(t, h.admit("server", shared, 1))
	h.awaitPodNames()
	return h
}

func TestStatusSaysWhoIsOnEachCard(t *testing.T) {
	h := busyHost(t)
	_, got, _ := strings.Cut(h.cli("", []string{"status"}, 0), "\n\n")
	got = regexp.MustCompile(`\d{4}-\S+Z`).ReplaceAllString(got, "TIME")
	want := `RESOURCE              CAPACITY  ALLOCATABLE  USED
nvidia.com/gpu        1         0            0
nvidia.com/sharedgpu  4         4            3

a
  healthy, from nvidia.com/gpu, rules[0]
  nvidia.com/sharedgpu  [#########...]  3/4  default/notebook (2), default/server

b
  healthy, from nvidia.com/gpu, hidden by rules[1]

c\x1b[2J
  unhealthy, from nvidia.com/gpu, passes through
  nvidia.com/gpu  [............]  0/1, 0 free

Problems:
  - device c\x1b[2J takes no new pod: the vendor's plugin for nvidia.com/gpu reports it unhealthy; see that plugin's log and the node's dmesg, and restart the plugin's container once the card is repaired

Latest refusals:
  - TIME share-proxy refused 3 of nvidia.com/sharedgpu [too_many]: a container may have at most 2 (maxPerContainer); lower the request. Free now: a has 4 of 4
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	var compact strings.Builder
	testkit.Must(t, json.NewEncoder(&compact).Encode(h.status().Devices[0]))
	want = `{"resource":"nvidia.com/gpu","id":"a","health":"healthy","rule":0,"withheld":false,"offers":[{"name":"nvidia.com/sharedgpu",` +
		`"kind":"replicas","slots":4,"used":3,"free":1,"pods":[` +
		`{"name":"default/notebook","uid":"00000000-0000-4000-8000-000000000002","slots":2},` +
		`{"name":"default/server","uid":"00000000-0000-4000-8000-000000000003","slots":1}]}]}` + "\n"
	if diff := cmp.Diff(want, compact.String()); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestMetricsAreRightAndNameNoPod(t *testing.T) {
	h := busyHost(t)
	metrics := h.get("/metrics", http.StatusOK)
	expectSeries(t, metrics,
		`slots{health="healthy",resource="nvidia.com/sharedgpu"} 4`,
		`slots{health="unhealthy",resource="nvidia.com/gpu"} 1`,
		`slots_held{resource="nvidia.com/sharedgpu"} 3`,
		`device_slots{device="a",resource="nvidia.com/sharedgpu"} 4`,
		`device_slots_held{device="a",resource="nvidia.com/sharedgpu"} 3`,
		`devices{state="hidden",vendor_resource="nvidia.com/gpu"} 1`,
		"device_faulty{device=\"c\x1b[2J\",vendor_resource=\"nvidia.com/gpu\"} 1",
		`allocations_total{resource="nvidia.com/sharedgpu"} 2`,
		`refusals_total{reason="too_many",resource="nvidia.com/sharedgpu"} 1`,
		`refusals_total{reason="in_use",resource="nvidia.com/gpu"} 0`,
		`replays_total{resource="nvidia.com/sharedgpu"} 0`,
		`request_duration_seconds_count{method="Allocate"} 3`,
		`vendor_connected{vendor_resource="nvidia.com/gpu"} 1`,
		`kubelet_connected{resource="nvidia.com/sharedgpu"} 1`,
		"ready 1", "problems 1", "config_valid 1")
	if strings.Contains(metrics, "notebook") {
		t.Error("a pod's name is served")
	}
	h.get("/status", http.StatusNotFound)
}
