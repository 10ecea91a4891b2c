package rename_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

type labels = map[string]string

func rules(t *testing.T, text string) []config.Rule {
	t.Helper()
	if !strings.HasPrefix(text, "sharing") {
		text = "version: v1\nrules: [" + text + "]"
	}
	c, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c.Rules
}

var (
	t4 = rename.Device{Resource: "nvidia.com/gpu", ID: "GPU-a", Facts: rename.Facts{
		Index: new(0), Product: "Tesla T4", MemoryMiB: 15360, PCIModel: "10de:1eb8", PCIAddress: "0000:03:00.0",
	}}
	mig = rename.Device{Resource: "nvidia.com/mig-1g.5gb", ID: "MIG-m", Facts: rename.Facts{
		Index: new(1), Product: "NVIDIA A100", MemoryMiB: 4864, Parent: "GPU-b", MIGIndex: 2,
	}}
	unread    = rename.Device{Resource: "nvidia.com/gpu", ID: "GPU-a"}
	lost      = rename.Device{Resource: "nvidia.com/gpu", ID: "GPU-a", WhyNoFacts: "it is lost"}
	unreadMIG = rename.Device{Resource: "nvidia.com/mig-1g.5gb", ID: "MIG-m"}
	arc       = rename.Device{Resource: "gpu.intel.com/i915", ID: "card1-0", Facts: rename.Facts{PCIModel: "8086:56a0", PCIAddress: "0000:04:00.0"}}
)

func TestAssign(t *testing.T) {
	const fallback = `, {from: "*", offer: [{name: a.com/later}]}`
	choose := func(devices string) string {
		return `{from: "*", devices: {` + devices + `}, offer: [{name: a.com/chosen}]}` + fallback
	}
	const chosen, later = "0: a.com/chosen=1", "1: a.com/later=1"
	for name, tc := range map[string]struct {
		rules   string
		labels  labels
		device  rename.Device
		want    string
		problem string
	}{
		"no rule passes through":          {`{from: amd.com/gpu, offer: []}`, nil, t4, "-1: nvidia.com/gpu=1", ""},
		"the name defaults to the vendor": {`{from: "nvidia*", offer: [{replicas: 3}]}`, nil, t4, "0: nvidia.com/gpu=3", ""},
		"no offer hides":                  {`{from: "*", offer: []}`, nil, t4, "0:", ""},
		"by ID":                           {choose(`ids: [x, "GPU-*"]`), nil, t4, chosen, ""},
		"by the card of a MIG device":     {choose(`ids: GPU-b`), nil, mig, chosen, ""},
		"by the card in an old MIG ID":    {choose(`ids: GPU-b`), nil, rename.Device{Resource: mig.Resource, ID: "MIG-GPU-b/1/0"}, chosen, ""},
		"by index":                        {choose(`indexes: [1]`), nil, mig, chosen, ""},
		"by product in any case":          {choose(`product: "tesla-t*"`), nil, t4, chosen, ""},
		"not by part of a product":        {choose(`product: T4`), nil, t4, later, ""},
		"by PCI model":                    {choose(`pci: "8086:56a0"`), nil, arc, chosen, ""},
		"by PCI address":                  {choose(`pci: "03:00.0"`), nil, t4, chosen, ""},
		"not by another PCI model":        {choose(`pci: "8086:4680"`), nil, arc, later, ""},
		"every field must match":          {choose(`indexes: 0, product: Tesla V100`), nil, t4, later, ""},
		"other vendors have no product":   {choose(`product: "*"`), nil, arc, later, ""},
		"missing facts withhold":          {choose(`indexes: 0`), nil, unread, "0:", "the index is unknown, because NVML"},
		"an unknown card withholds":       {choose(`ids: GPU-b`), nil, unreadMIG, "0:", "a MIG device's card is unknown"},
		"unless no card is named":         {choose(`ids: MIG-x`), nil, unreadMIG, later, ""},
		"a plain no beats an unknown":     {choose(`indexes: 0, ids: GPU-z`), nil, unread, later, ""},
		"missing PCI facts withhold":      {choose(`pci: "8086:56a0"`), nil, rename.Device{Resource: "a.com/b", ID: "x"}, "0:", "sysfs shows no PCI identity"},

		"Intel's monitoring is no card":     {choose(`pci: "03:00.0"`), nil, rename.Device{Resource: "gpu.intel.com/monitoring", ID: "all"}, later, ""},
		"nor is that of one driver":         {choose(`pci: "8086:56a0"`), nil, rename.Device{Resource: "gpu.intel.com/xe_monitoring", ID: "all"}, later, ""},
		"nor is SGX":                        {choose(`pci: "03:00.0"`), nil, rename.Device{Resource: "sgx.intel.com/epc", ID: "sgx-epc-0"}, later, ""},
		"another vendor's model is a no":    {choose(`pci: "8086:56a0"`), nil, unread, later, ""},
		"the vendor's own may be it":        {choose(`pci: ["8086:56a0", "10de:1eb8"]`), nil, unread, "0:", "the PCI identity is unknown"},
		"a domain does not tell the vendor": {choose(`pci: "15b3:101e"`), nil, rename.Device{Resource: "nvidia.com/hostdev", ID: "0000:03:00.2"}, "0:", "sysfs shows no"},
		"a Jetson has no facts to wait for": {choose(`indexes: 0`), nil, rename.Device{Resource: t4.Resource, ID: "tegra"}, "0:", "listed by their UUID"},
		"another address is a no":           {choose(`pci: "03:00.0"`), nil, rename.Device{Resource: "a.com/b", ID: "0000:04:00.0"}, later, ""},
		"a partition without its card":      {choose(`pci: "03:00.0"`), nil, rename.Device{Resource: "amd.com/gpu", ID: "amdgpu_xcp_3"}, "0:", "KFD topology"},
		"the cause of missing facts shows":  {choose(`indexes: 0`), nil, lost, "0:", "the index is unknown, because it is lost"},
		"also for a size":                   {`{from: "*", offer: [{memoryUnit: 1Gi}]}`, nil, lost, "0:", "unknown, because it is lost; or set deviceMemory"},
		"WSL is its own cause":              {choose(`indexes: 0`), nil, rename.Device{Resource: t4.Resource, ID: "all", WhyNoFacts: "x"}, "0:", "all the GPUs of WSL"},
		"a fact that a card lacks":          {choose(`pci: "03:00.0"`), nil, mig, "0:", "NVML does not report it for this device"},

		"a selector matches":          {`{from: "*", nodes: pool=ci, offer: []}` + fallback, labels{"pool": "ci"}, t4, "0:", ""},
		"an absent label is no match": {`{from: "*", nodes: pool=ci, offer: []}` + fallback, labels{}, t4, later, ""},
		"unread labels withhold":      {`{from: "*", nodes: pool=ci, offer: []}` + fallback, nil, t4, "0:", "labels have not been read"},
		"a label overrides replicas":  {`{from: "*", offer: [{replicas: 2, replicasLabel: n}]}`, labels{"n": "5"}, t4, "0: nvidia.com/gpu=5", ""},
		"replicas stand without it":   {`{from: "*", offer: [{replicas: 2, replicasLabel: n}]}`, labels{}, t4, "0: nvidia.com/gpu=2", ""},
		"a bad count withholds":       {`{from: "*", offer: [{replicasLabel: n}]}`, labels{"n": "0"}, t4, "0:", `n="0" is not a number of replicas`},

		"a name by product":          {`{from: "*", offer: [{name: "a.com/{product}"}]}`, nil, t4, "0: a.com/tesla-t4=1", ""},
		"no product, no name":        {`{from: "*", offer: [{name: "a.com/{product}"}]}`, nil, unread, "0:", "its name uses {product}"},
		"a name that grows too long": {`{from: "*", offer: [{name: "a.com/{product}` + strings.Repeat("x", 57) + `"}]}`, nil, t4, "0:", "more than 63"},
		"memory rounds down":         {`{from: "*", offer: [{memoryUnit: 2Gi}]}`, nil, t4, "0: nvidia.com/gpu=7", ""},
		"deviceMemory overrides":     {`{from: "*", deviceMemory: 4Gi, offer: [{memoryUnit: 1Gi}]}`, nil, t4, "0: nvidia.com/gpu=4", ""},
		"a unit larger than a card":  {`{from: "*", offer: [{memoryUnit: 8Gi}]}`, nil, mig, "0:", "smaller than one unit"},
		"an unknown size spares the other offers": {
			`{from: "*", offer: [{name: a.com/mem, memoryUnit: 1Gi}, {replicas: 2}]}`, nil, arc, "0: gpu.intel.com/i915=2", "set deviceMemory",
		},
		"NVIDIA's replicas are not multiplied": {
			`{from: "*", offer: [{name: a.com/x, replicas: 2}]}`, nil, rename.Device{Resource: t4.Resource, ID: "GPU-a::3"}, "-1: nvidia.com/gpu=1", "already replicated",
		},
		"but are found by their card":           {choose(`ids: GPU-a`), nil, rename.Device{Resource: t4.Resource, ID: "GPU-a::3"}, chosen, ""},
		"other vendors have no name by product": {`{from: "*", offer: [{name: "a.com/{product}"}]}`, nil, arc, "0:", "choose them by pci"},
		"but may be renamed":                    {`{from: "*", offer: [{name: a.com/x}]}`, nil, rename.Device{Resource: t4.Resource, ID: "GPU-a::3"}, "0: a.com/x=1", ""},
		"others' IDs are opaque":                {`{from: "*", offer: [{replicas: 2}]}`, nil, rename.Device{Resource: "a.com/b", ID: "x::3"}, "0: a.com/b=2", ""},
		"NVIDIA's index of a MIG":               {`sharing: {timeSlicing: {resources: [{name: mig-1g.5gb, replicas: 2, devices: ["1:2"]}]}}`, nil, mig, "0: nvidia.com/mig-1g.5gb=2", ""},
		"a gone device is offered no more":      {`{from: "*", offer: [{replicas: 2}]}`, nil, rename.Device{Resource: "a.com/b", ID: "x", Gone: true}, "-1:", ""},
	} {
		t.Run(name, func(t *testing.T) {
			a := rename.Assign(rules(t, tc.rules), tc.labels, []rename.Device{tc.device})[0]
			problems := strings.Join(a.Problems, "\n")
			if got := describe(a); got != tc.want || !strings.Contains(problems, tc.problem) || (problems == "") != (tc.problem == "") {
				t.Errorf("got %q with problems %q, want %q with %q", got, problems, tc.want, tc.problem)
			}
		})
	}
}

func describe(a rename.Assignment) string {
	text := fmt.Sprintf("%d:", a.Rule)
	for _, o := range a.Offers {
		text += fmt.Sprintf(" %s=%d", o.Name, o.Replicas)
	}
	return text
}

func TestTheDefaultSharesOnlyLabelledNodes(t *testing.T) {
	for value, want := range map[string]string{
		"absent": "-1: nvidia.com/gpu=1", "1": "-1: nvidia.com/gpu=1", "8": "0: nvidia.com/sharedgpu=8", "eight": "0:", "": "0:",
	} {
		l := labels{"share-proxy.io/replicas": value}
		if value == "absent" {
			l = labels{}
		}
		if got := describe(rename.Assign(config.Default().Rules, l, []rename.Device{t4})[0]); got != want {
			t.Errorf("label %q: got %q, want %q", value, got, want)
		}
	}
}

func TestNVIDIAsCountTakesTheFirstDevicesWhateverTheVendorsOrder(t *testing.T) {
	var got []string
	for _, a := range rename.Assign(rules(t, "sharing: {timeSlicing: {resources: [{name: gpu, replicas: 4, devices: 2}]}}"), nil,
		[]rename.Device{{Resource: t4.Resource, ID: "GPU-c"}, {Resource: t4.Resource, ID: "GPU-b"}, {Resource: "a.com/b", ID: "x"}, t4}) {
		got = append(got, a.ID+" "+describe(a))
	}
	want := []string{"x -1: a.com/b=1", "GPU-a 0: nvidia.com/gpu=4", "GPU-b 0: nvidia.com/gpu=4", "GPU-c -1: nvidia.com/gpu=1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
