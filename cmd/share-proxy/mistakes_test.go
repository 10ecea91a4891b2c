package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
)

func TestMistakesThatStopTheStart(t *testing.T) {
	h := newHost(t)
	h.write("misspelt.yaml", configOf(`{from: nvidia.com/gpu, offer: [{replica: 4}]}`))
	for args, want := range map[string][]string{
		"--config misspelt.yaml":                {"rules[0].offer[0].replica: unknown key", "did you mean replicas?"},
		"--config config.yml":                   {"config.yml: no such file", "the ConfigMap has a key of that name"},
		"--vendor-dir " + h.kubelet.PluginDir(): {"is the kubelet's own directory", "use an emptyDir"},
	} {
		if out := h.cli("", strings.Fields("run "+args), 1, want...); strings.Count(out, want[0]) != 1 {
			t.Errorf("not one message:\n%s", out)
		}
	}
}

// refusingAPI returns the flags for an API server that answers everything with code.
func (h *host) refusingAPI(code int) []string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
	h.Cleanup(server.Close)
	h.write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
		clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}`, server.URL))
	return []string{"--node-name", "n", "--kubeconfig", "kubeconfig"}
}

func TestMistakesOfARunningProxyGetOneMessageInTheLogAndTheStatus(t *testing.T) {
	_, noNVML := facts.ReadNVML("")
	flags := func(text string) func(*host) []string { return func(*host) []string { return strings.Fields(text) } }
	for name, tc := range map[string]struct {
		rules, id  string
		args       func(*host) []string
		direct     bool // the vendor registers with the kubelet
		cause, fix string
	}{
		"the vendor still mounted on the real directory": {direct: true,
			cause: "it still talks to the real kubelet", fix: "vendor as its /var/lib/kubelet/device-plugins"},
		"no RBAC": {rules: shareFour, args: func(h *host) []string { return h.refusingAPI(http.StatusForbidden) },
			cause: "cannot read the Node", fix: "apply the RBAC rules"},
		"a wrong node name": {rules: shareFour, args: func(h *host) []string { return h.refusingAPI(http.StatusNotFound) },
			cause: "cannot read the Node", fix: "set --node-name from the pod's spec.nodeName"},
		"no NVML": {rules: `{from: "*", devices: {product: Tesla T4}, offer: []}`,
			cause: "the product is unknown, because NVML", fix: facts.Inventory{Err: noNVML}.WhyNoFacts()},
		"a wrong kubelet path": {args: flags("--kubelet-dir nowhere"),
			cause: "cannot reach the kubelet", fix: "point --kubelet-dir and its volume"},
		"a wrong PodResources path": {args: flags("--pod-resources-socket nowhere.sock"),
			cause: "cannot list pods at nowhere.sock", fix: "the kubelet's --root-dir"},
		"a label that is no count": {args: flags("--node-label share-proxy.io/replicas=four"),
			cause: "is not a number of replicas", fix: "set it to a whole number from 1, or remove it"},
		"NVIDIA's time-slicing still on": {rules: shareFour, id: "GPU-a::0",
			cause: "has already replicated it", fix: "remove sharing from that plugin's own config"},
		"a memory offer on a card of unknown size": {rules: `{from: "*", offer: [{memoryUnit: 1Gi}]}`,
			cause: "memory size of a device of nvidia.com/gpu is unknown", fix: "set deviceMemory"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			var args []string
			if tc.args != nil {
				args = tc.args(h)
			}
			h.run(tc.rules, args...)
			var opts fakevendor.Options
			if tc.direct {
				opts.Dir = h.kubelet.PluginDir()
			}
			h.startVendor(opts, "GPU-b", cmp.Or(tc.id, "GPU-a"))
			line := h.log.Await(t, tc.cause)
			if !tc.direct {
				h.log.Await(t, "vendor registered")
			}
			problems := slices.DeleteFunc(h.status().Problems, func(p string) bool { return !tc.direct && strings.HasPrefix(p, "no vendor") })
			if !strings.Contains(line, tc.fix) || strings.Count(h.log.String(), "WARN") != 1 || len(problems) != 1 || !strings.Contains(problems[0], tc.fix) {
				t.Errorf("want one warning and one problem with %q; the problems are %q", tc.fix, problems)
			}
		})
	}
}

func TestAVendorThatHasNotStartedIsNotSaidToTalkToTheKubelet(t *testing.T) {
	h := newHost(t)
	h.run(shareFour)
	if why := h.get("/readyz", http.StatusServiceUnavailable); !strings.Contains(why, "nor with the kubelet") || !strings.Contains(why, "restart back-off") {
		t.Errorf("got %q", why)
	}
}

func TestASelectorThatMatchesNothingIsNoted(t *testing.T) {
	h := newHost(t)
	h.run(`{from: "*", devices: {ids: GPU-typo}, offer: []}`)
	h.startVendor(fakevendor.Options{}, "GPU-a")
	h.await(gpu, 1)
	if notes := h.status().Notes; len(notes) != 1 || !strings.HasPrefix(notes[0], "rules[0].devices matches no device; compare it with") {
		t.Errorf("got the notes %q", notes)
	}
}
