package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/node/report/preview"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestPlan(t *testing.T) {
	h := newHost(t)
	h.write("node.yaml", "labels: {pool: ci}\ndevices:\n- {count: 2, product: Tesla T4, memory: 15Gi}\n"+
		"- {resource: gpu.intel.com/i915, id: card0-0, pciModel: \"8086:56a0\"}\n")
	h.write("bad.yaml", "devices: [{cuont: 2}]")
	const memory = `{from: nvidia.com/gpu, offer: [{name: a.com/m, memoryUnit: 2Gi}]}`
	for _, tc := range []struct {
		rules, args string
		code        int
		want        string
	}{
		{shareFour, "", 0, "The config is valid."},
		{"{form: x}", "", 1, "did you mean from?"},
		{shareFour, "--device count=3", 0, "nvidia.com/sharedgpu  12"},
		{memory, "--node-file node.yaml --strict", 0, "a.com/m leaves 1024 MiB unused on each device of 15360 MiB"},
		{`{from: "*", deviceMemory: 80Gi, offer: [{memoryUnit: 1Gi}]}`, "--device memory=16Gi", 0, "but the device has 16384"},
		{memory, "--device count=1", 2, "set deviceMemory"},
		{`{from: "*", devices: {pci: "8086:56a0", ids: "card*"}, offer: [{name: a.com/arc}]}`, "--node-file node.yaml", 0, "a.com/arc       1"},
		{`{from: "*", offer: [{memoryUnit: 1Mi}]}`, "--device count=8,memory=80Gi", 2, "the smallest memoryUnit that fits is 10Mi"},
		{`{from: nvidia.com/gpus, offer: []}`, "--device count=1", 0, "rules[0].from matches nothing: the vendors here list nvidia.com/gpu"},
		{`{from: "*", nodes: pool=ci, offer: []}`, "--node-file node.yaml --node-label pool=a --strict", 2, "rules[0].nodes does not match this node"},
		{`{from: "*", devices: {indexes: [1, 2]}, offer: []}`, "--node-file node.yaml --strict", 2, "rules[0].devices.indexes: 2 matches no device"},
		{`{from: "*", nodes: pool, offer: []}, {from: "*", nodes: pool=ci, offer: []}`, "--node-file node.yaml --strict", 2, "rules[1] takes no device"},
		{`{from: "*", nodes: pool=ci, offer: []}, ` + shareFour, "--device count=1 --node-label pool=a --strict", 0, "nvidia.com/sharedgpu  4"},
		{`{from: "*", nodes: pool=ci, offer: [{}]}, ` + shareFour, "--device count=1 --node-label pool=ci --strict", 0, "nvidia.com/gpu  1"},
		{shareFour, "--node-file bad.yaml", 1, "line 1: devices[0].cuont: unknown key; did you mean count?"},
		{shareFour, "--device memory=lots", 1, `--device "memory=lots": memory: "lots" is not a size`},
		{shareFour, "--device 2", 1, "has no ="},
		{shareFour, "--device id=a --device id=a", 1, `repeats the id "a"`},
		{shareFour, "--strict", 0, "The config is valid."},
		{shareFour, "--strict -o json", 0, `"notes"`},
		{shareFour, "--node-label pool=ci", 1, "needs a node to judge"},
		{shareFour, "--live --device count=1", 1, "leave out --device"},
		{shareFour, "--live", 1, "no running share-proxy found"},
	} {
		h.cli(configOf(tc.rules), strings.Fields("plan --config - "+tc.args), tc.code, tc.want)
	}
}

func TestPlanSaysHowEachLimitWouldBeHeldAndWhatItAssumes(t *testing.T) {
	h := newHost(t)
	h.write("node.yaml", "devices: [{memory: 16Gi, driverLimits: true}, {memory: 16Gi, driverLimits: false}]")
	const (
		guaranteed = `{from: "*", offer: [{name: a.com/m, memoryUnit: 1Gi, memoryLimit: 100%}]}`
		burstable  = `{from: "*", offer: [{name: a.com/s, replicas: 4, overuse: reclaim, memoryLimit: 400%}]}`
		noLimit    = `{from: "*", nodes: share-proxy.io/memory-limit=driver, offer: [{name: a.com/new}]}`
		assumes    = "this plan assumes that the driver can hold"
	)
	byLabel := strings.Replace(guaranteed, "offer", "nodes: share-proxy.io/memory-limit=driver, offer", 1) + ", " + shareFour
	for _, tc := range []struct {
		rules, args string
		code        int
		want        string
		assumed     bool
	}{
		{guaranteed, "--strict", 0, "held by the driver only where the node allows it", false},
		{guaranteed, "--strict -o json", 0, "held by the driver only where the node allows it", false},
		{guaranteed, "--strict --device memory=16Gi", 0, "limit 100% by driver", true},
		{guaranteed, "--device resource=amd.com/gpu,memory=16Gi", 0, "limit 100% by driver", true},
		{guaranteed, "--device memory=16Gi,driverLimits=true", 0, "limit 100% by driver", false},
		{guaranteed, "--device memory=16Gi,driverLimits=false", 2, "described with driverLimits=false", false},
		{guaranteed, "--device resource=nvidia.com/mig-1g.10gb,memory=10Gi", 2, "no limit on a MIG device", false},
		{guaranteed, "--device resource=gpu.intel.com/i915,memory=16Gi", 2, "give the device driverLimits=true", false},
		{burstable, "--node-file node.yaml", 0, "limit 400% by kill, overuse: reclaim", false},
		{burstable, "--node-file node.yaml", 0, "only if the proxy has the components usage and overuse", false},
		{byLabel, "--strict --device memory=16Gi", 0, "limit 100% by driver", true},
		{byLabel, "--strict --node-file node.yaml", 0, "nvidia.com/sharedgpu  8", false},
		{byLabel, "--node-file node.yaml --node-label share-proxy.io/memory-limit=driver", 0, "memory-limit has no effect", false},
		{noLimit, "--strict --device count=1", 0, "a.com/new  1", true},
		{noLimit, "--node-file node.yaml", 0, "labelling the node does not change", false},
		{shareFour, "--device count=1", 0, "nvidia.com/sharedgpu  4", false},
		{guaranteed, "--device driverLimits=maybe", 1, "write true or false", false},
		{guaranteed, "--device parent=GPU-a,driverLimits=true", 1, "no limit on a MIG device; remove that key", false},
	} {
		out := h.cli(configOf(tc.rules), strings.Fields("plan --config - "+tc.args), tc.code, tc.want)
		if strings.Contains(out, assumes) != tc.assumed {
			t.Errorf("plan %s of %s: want the assumption noted: %v\n%s", tc.args, tc.rules, tc.assumed, out)
		}
	}
}

func TestPlanPrintsWarningsAndFailsOnThemOnlyWithStrict(t *testing.T) {
	h := newHost(t)
	const (
		clean   = "flags: {}\nsharing:\n  mps: null\n  timeSlicing:\n    resources: [{name: gpu, replicas: 2}]\n"
		typo    = clean + "    renameByDefalt: true\n"
		warning = "warning: line 6: sharing.timeSlicing.renameByDefalt: unknown key, which has no effect; did you mean renameByDefault?"
	)
	for _, args := range []string{"", "-o json", "--device count=1", "--device count=1 -o json"} {
		h.cli(typo, strings.Fields("plan --config - "+args), 0, warning)
		h.cli(typo, strings.Fields("plan --config - --strict "+args), 2, warning)
		h.cli(clean, strings.Fields("plan --config - --strict "+args), 0, "does not act on flags")
	}
}

func TestPlanAgainstARunningProxyNamesTheAffectedPodsAndChangesNothing(t *testing.T) {
	h := newHost(t)
	const memory = `{from: "*", devices: {ids: c}, deviceMemory: 4Gi, offer: [{name: a.com/m, memoryUnit: 1Gi}]}, `
	h.run(memory + shareFour)
	h.startVendor(fakevendor.Options{}, "a", "b", "c")
	h.await(shared, 8)
	h.await("a.com/m", 4)
	testkit.Must(t, h.admit("first", shared, 1))
	testkit.Must(t, h.admit("second", shared, 1))
	testkit.Must(t, h.admit("third", "a.com/m", 1))
	h.awaitPodNames()

	live := strings.Fields("plan --live --config -")
	h.cli(configOf(memory+shareFour), live, 0, "No device would change")
	h.cli(configOf(strings.Replace(memory, "1Gi", "2Gi", 1)+shareFour), live, 2, "the running proxy would keep its old config")
	var got preview.Result
	testkit.Must(t, json.Unmarshal([]byte(h.cli(configOf(memory+`{from: "*", devices: {ids: a}, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`),
		append(live, "-o", "json"), 0)), &got))
	want := preview.Result{
		Report:  got.Report,
		Changes: []string{"a: 4 nvidia.com/sharedgpu -> 2 nvidia.com/sharedgpu", "b: 4 nvidia.com/sharedgpu -> 1 nvidia.com/gpu"},
		AffectedPods: []preview.AffectedPod{{
			Pod: "default/second", Device: "b", Effect: "keeps running, but a replacement cannot get this device as nvidia.com/sharedgpu",
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
	if res := h.status().Resources[1]; res.Capacity != 8 {
		t.Errorf("the running proxy changed: %+v", res)
	}
}
