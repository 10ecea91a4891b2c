package presence

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

type pciDevice struct{ vendor, class string }

var (
	bmc          = pciDevice{"0x1a03", "0x030000"}
	intelBridge  = pciDevice{"0x8086", "0x060000"}
	intelIGPU    = pciDevice{"0x8086", "0x030000"}
	nvidiaBridge = pciDevice{"0x10de", "0x060400"}
	t4           = pciDevice{"0x10de", "0x030200"}
	instinct     = pciDevice{"0x1002", "0x120000"}
)

func write(t *testing.T, path, text string) {
	t.Helper()
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.Must(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
}

func sysWith(t *testing.T, devices ...pciDevice) (root string) {
	t.Helper()
	root = t.TempDir()
	bus := filepath.Join(root, "bus/pci/devices")
	testkit.Must(t, os.MkdirAll(bus, 0o755))
	for _, d := range devices {
		write(t, filepath.Join(bus, d.vendor+d.class, "vendor"), d.vendor)
		write(t, filepath.Join(bus, d.vendor+d.class, "class"), d.class)
	}
	return root
}

func judgeOf(root string, node *corev1.Node, served ...Vendor) *Judge {
	return New(root, served, func() *corev1.Node { return node })
}

func TestTheMachineShowsWhetherItHasAGPU(t *testing.T) {
	jetson := sysWith(t, nvidiaBridge)
	write(t, filepath.Join(jetson, "devices/soc0/family"), "Tegra")
	nvidia := []Vendor{NVIDIA}
	absent := nvmllib.ErrNoLibrary
	for name, tc := range map[string]struct {
		root   string
		nvml   error
		served []Vendor
		want   Verdict
	}{
		"a server with a BMC":                {sysWith(t, bmc, intelBridge), absent, []Vendor{NVIDIA, AMD, Intel}, None},
		"a machine with an empty bus":        {sysWith(t), absent, nvidia, None},
		"another vendor's integrated GPU":    {sysWith(t, intelIGPU), absent, nvidia, None},
		"the vendor's chip is no GPU":        {sysWith(t, nvidiaBridge), absent, nvidia, None},
		"the library, and no driver or card": {sysWith(t), errors.New("Driver Not Loaded"), nvidia, None},
		"a card without its driver":          {sysWith(t, bmc, t4), absent, nvidia, Expected},
		"an accelerator":                     {sysWith(t, instinct), absent, []Vendor{AMD}, Expected},
		"a card of one vendor of two":        {sysWith(t, intelIGPU), absent, []Vendor{NVIDIA, Intel}, Expected},
		"NVML works without a PCI card":      {sysWith(t), nil, nvidia, Expected},
		"a Jetson without its driver":        {jetson, absent, nvidia, Expected},
		"NVML hangs":                         {sysWith(t), nvmllib.ErrNoAnswer, nvidia, Unknown},
		"sysfs is hidden":                    {t.TempDir(), absent, nvidia, Unknown},
		"one device cannot be read":          {sysWith(t, bmc, pciDevice{vendor: "0x10de"}), absent, nvidia, Unknown},
		"the plugins are not named":          {sysWith(t), absent, nil, Unknown},
	} {
		judge := judgeOf(tc.root, fake.Bare("a"), tc.served...)
		if got, _ := judge.Verdict(); got != Unknown {
			t.Errorf("%s: before the first look, the verdict is %v", name, got)
		}
		judge.Look(tc.nvml)
		if got, _ := judge.Verdict(); got != tc.want {
			t.Errorf("%s: the verdict is %v, want %v", name, got, tc.want)
		}
	}
}

func TestTheNodeSaysWhetherAnEmptyBusIsAFault(t *testing.T) {
	listing := func(resource string) *corev1.Node {
		node := fake.Bare("a")
		fake.SetCounts(node, resource, 0, 0)
		return node
	}
	saying := func(s summary.Node) *corev1.Node {
		s.Version = summary.Version
		return fake.Node("a", s)
	}
	tainted := func(key string) *corev1.Node {
		node := fake.Bare("a")
		node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}
		return node
	}
	viaDRA := fake.Shared(0, 4)
	viaDRA.Via = summary.ViaDRA
	const (
		idle       = "the proxy is idle"
		deleteNode = "delete the Node and restart its kubelet"
		annotate   = "kubectl annotate node a share-proxy.io/cards-"
	)
	for name, tc := range map[string]struct {
		node *corev1.Node
		want Verdict
		note string
	}{
		"it has not been read":            {nil, Unknown, ""},
		"another plugin's resource":       {listing("example.com/gpu"), None, idle},
		"the vendor's NICs":               {listing("nvidia.com/hostdev"), None, idle},
		"a vendor that is not served":     {listing("gpu.intel.com/i915"), None, idle},
		"an earlier proxy found no card":  {saying(summary.Node{Problems: 1}), None, idle},
		"the last proxy was idle":         {saying(summary.Node{GPU: summary.GPUNone}), None, idle},
		"a count of 0":                    {listing(fake.GPU), Expected, deleteNode},
		"a MIG profile":                   {listing("nvidia.com/mig-1g.5gb"), Expected, deleteNode},
		"a card of the second vendor":     {listing("amd.com/gpu"), Expected, deleteNode},
		"a card under DRA":                {saying(fake.Summary(fake.Card(viaDRA))), Expected, annotate},
		"a name in another domain":        {saying(summary.Node{FormerNames: []string{"example.com/gpu"}}), Expected, annotate},
		"the last proxy missed cards too": {saying(summary.Node{GPU: summary.GPUExpected}), Expected, annotate},
		"NVIDIA's taint":                  {tainted("nvidia.com/gpu"), Unknown, "has the taint nvidia.com/gpu,"},
		"AMD's taint":                     {tainted("amd.com/gpu"), Unknown, "has the taint amd.com/gpu,"},
		"another taint":                   {tainted("team"), None, idle},
		"a label that denies a GPU":       {labelled("nvidia.com/gpu.present", "false"), None, idle},
		"the label of labelled-nodes":     {labelled("share-proxy.io/enabled", "true"), None, idle},
	} {
		judge := judgeOf(sysWith(t, bmc), tc.node, NVIDIA, AMD)
		judge.Look(nvmllib.ErrNoLibrary)
		if got, note := judge.Verdict(); got != tc.want || !strings.Contains(note, tc.note) {
			t.Errorf("%s: the verdict is %v with the note %q, want %v with %q", name, got, note, tc.want, tc.note)
		}
	}
}

func labelled(key, value string) *corev1.Node {
	node := fake.Bare("a")
	node.Labels[key] = value
	return node
}

func TestEachLabelOfNVIDIANodesCountsForNVIDIAAlone(t *testing.T) {
	component, err := os.ReadFile("../../../../deploy/kustomize/components/nvidia-nodes/kustomization.yaml")
	testkit.Must(t, err)
	keys := regexp.MustCompile(`key: (\S+),`).FindAllStringSubmatch(string(component), -1)
	if len(keys) != len(signs[NVIDIA].labels) {
		t.Errorf("the component selects %q, and the proxy knows %q", keys, signs[NVIDIA].labels)
	}
	for _, key := range keys {
		for vendor, want := range map[Vendor]Verdict{NVIDIA: Unknown, AMD: None} {
			judge := judgeOf(sysWith(t), labelled(key[1], "true"), vendor)
			judge.Look(nvmllib.ErrNoLibrary)
			if got, _ := judge.Verdict(); got != want {
				t.Errorf("with %s, the verdict for %s is %v, want %v", key[1], vendor, got, want)
			}
		}
	}
}

func TestACardCountsFromWhenItIsAddedEvenIfItLeaves(t *testing.T) {
	judge := judgeOf("", fake.Bare("a"), NVIDIA)
	for i, step := range []struct {
		root string
		idle bool
	}{{sysWith(t), true}, {sysWith(t, t4), false}, {sysWith(t), false}} {
		judge.sysfs = step.root
		judge.Look(nvmllib.ErrNoLibrary)
		if got := judge.Idle(); got != step.idle {
			t.Errorf("step %d: idle = %v, want %v", i, got, step.idle)
		}
	}
}

func TestTheIdleNoteNamesAVendorThatIsNotServed(t *testing.T) {
	judge := judgeOf(sysWith(t, bmc, instinct), fake.Bare("a"), NVIDIA)
	judge.Look(nvmllib.ErrNoLibrary)
	const want = "the proxy is idle, because the node has no GPU for this install's plugins; " +
		"it has one of AMD's, whose plugin is not among them; a node selector would keep the proxy off such nodes"
	if _, note := judge.Verdict(); note != want {
		t.Errorf("the note is %q, want %q", note, want)
	}
}
