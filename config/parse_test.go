package config

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
)

var bySelectorText = cmp.Comparer(func(a, b labels.Selector) bool { return fmt.Sprint(a) == fmt.Sprint(b) })

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return c
}

const everyKey = `version: v1
rules:
- from: [nvidia.com/gpu, "nvidia.com/mig-*"]
  nodes: pool in (ci, notebooks)
  devices:
    ids: ["GPU-8f6c*"]
    pci: ["8086:56A0", "00000000:03:00.0", "04:00.0"]
    indexes: [0, 1]
    product: Tesla T4
  deviceMemory: 16Gi
  offer:
  - name: nvidia.com/{product}
  - name: nvidia.com/sharedgpu
    replicas: 4
    replicasLabel: share-proxy.io/replicas
    policy: packed
    maxPerContainer: 2
    requireDistinct: true
  - name: nvidia.com/gpu-memory
    memoryUnit: 1Gi
    env: {FRACTION: "{memoryFraction}", JSON: '{"a": 1}', SHELL_STYLE: "${HOME}", EMPTY: "", VERSION: 1.10}
- from: "*"
  offer: []
node:
  facts: false
  vramCounters: true
`

func TestEveryKeyReachesTheConfig(t *testing.T) {
	selector, _ := labels.Parse("pool in (ci,notebooks)")
	want := &Config{
		Rules: []Rule{{
			From: []string{"nvidia.com/gpu", "nvidia.com/mig-*"}, Nodes: selector, DeviceMemoryMiB: 16384,
			Devices: Devices{
				IDs: []string{"GPU-8f6c*"}, PCI: []string{"8086:56a0", "0000:03:00.0", "0000:04:00.0"},
				Indexes: []int{0, 1}, Product: "Tesla T4",
			},
			Offers: []Offer{
				{Name: "nvidia.com/{product}", Replicas: 1},
				{Name: "nvidia.com/sharedgpu", Replicas: 4, ReplicasLabel: "share-proxy.io/replicas", Packed: true, MaxPerContainer: 2, RequireDistinct: true},
				{Name: "nvidia.com/gpu-memory", MemoryUnitMiB: 1024, Env: map[string]string{
					"FRACTION": "{memoryFraction}", "JSON": `{"a": 1}`, "SHELL_STYLE": "${HOME}", "EMPTY": "", "VERSION": "1.10",
				}},
			},
		}, {From: []string{"*"}}},
		Node: Node{Allocatable: true, VRAMCounters: true},
	}
	if diff := cmp.Diff(want, mustParse(t, everyKey), bySelectorText); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestAConfigAsPeopleSaveItMeansTheSame(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(everyKey)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(everyKey) }
	for name, text := range map[string]string{
		"byte order mark":    "\ufeff" + everyKey,
		"Windows line ends":  replace("\n", "\r\n"),
		"UTF-16":             string(wide),
		"document markers":   "---\n# nothing\n---\n" + everyKey + "---\n",
		"end marker":         everyKey + "...\n",
		"no final line end":  strings.TrimSpace(everyKey),
		"trailing space":     replace("\n", "  \n"),
		"indented whole":     "  " + replace("\n", "\n  "),
		"quoted numbers":     replace("replicas: 4", `replicas: "4"`, "[0, 1]", `["0", '1']`, "true", `"true"`),
		"leading zero":       replace("replicas: 4", "replicas: 04"),
		"number from a tool": replace("replicas: 4", "replicas: 4.0"),
		"old booleans":       replace("true", "Yes", "false", "off"),
		"sizes as spoken":    replace("16Gi", "16 GiB", "1Gi", "1024Mi"),
		"size in bytes":      replace("16Gi", "17179869184"),
		"one item, no list":  replace(`["GPU-8f6c*"]`, "GPU-8f6c*"),
		"a merge key":        replace("    policy: packed\n", "    <<: {policy: packed, replicas: 9}\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(mustParse(t, everyKey), mustParse(t, text), bySelectorText); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
		})
	}
}

func TestEachMistakeIsOneMessageWithItsPlaceAndFix(t *testing.T) {
	rule := func(text string) string { return "version: v1\nrules:\n- {" + text + "}" }
	offer := func(text string) string { return rule("from: a.com/b, offer: [" + text + "]") }
	for text, want := range map[string]string{
		"":                                           `the config is empty; to pass every device through, write "version: v1"`,
		"# only a comment":                           "the config is empty",
		"```yaml\nversion: v1\n```":                  "remove the lines with ```",
		"version:\u00a0v1\nrules: []":                "line 1 has a no-break space",
		"{}":                                         "version is missing",
		"version: v1\nrules:":                        "rules: has no value",
		"resources: [{name: gpu, replicas: 2}]":      "belongs under sharing.timeSlicing",
		"sharing: {timeSlicing: {}}":                 "resources is missing",
		offer("{name: share-proxy.io/vram}"):         "is kept for node.vramCounters",
		"version: v2":                                `line 1: version: "v2" is not a version that this release reads; write v1`,
		"rules: []":                                  `line 1: version is missing; add "version: v1"`,
		"version: v1\n---\nrules: []":                "line 2: a second document starts here",
		"version: v1\nrules:\n\t- from: a":           "indent with spaces, not tabs",
		"version: v1\nrules:\n- from: *":             `put a value that starts with * in quotes`,
		"version: v1\nversion: v1":                   "line 2: version: repeats the key of line 1",
		"version: v1\nrule: []":                      "line 2: rule: unknown key; did you mean rules?",
		"version: v1\nrules: []\nsharing: {}":        "sharing: NVIDIA's format cannot be mixed with rules",
		"version: v1\nrules: []\nflags: {}":          "flags: unknown key; the keys here are node, rules, sharing, version",
		"apiVersion: v1\nkind: ConfigMap":            "this is a Kubernetes object",
		"- a list":                                   "line 1: must be a map",
		"version: v1\nnode: {facts: maybe}":          `node.facts: "maybe" is not valid here; write true or false`,
		"version: v1\n\"\\e[2J\": 1":                 `line 2: "\x1b[2J": unknown key`,
		rule("form: a.com/b, offer: []"):             "line 3: rules[0].form: unknown key; did you mean from?",
		rule("offer: []"):                            "rules[0]: from is missing",
		rule("from: a.com/b"):                        "rules[0]: offer is missing",
		rule("from: a.com/b, offer: "):               `rules[0].offer: has no value; list the offers, or write "offer: []"`,
		rule("from: [], offer: []"):                  "rules[0].from: is empty, so it would match nothing",
		rule("from: gpu, offer: []"):                 `"gpu" has no domain`,
		rule("from: “a.com/b”, offer: []"):           "has a character outside plain ASCII",
		rule("from: 'a.com/*, b', offer: []"):        "cannot match a resource name",
		offer("") + "\n- {from: a.com/b, offer: []}": "rules[1]: can never match, because rules[0] takes all its devices first",

		"map: {default: 'version: v1'}":                   "the values of NVIDIA's Helm charts",
		"{image: {tag: v1}, config: {version: v1}}":       "from share-proxy's chart, give the part under config",
		"config: {name: time-slicing}":                    "give the text of one such file",
		"devicePlugin: {config: {data: {any: 'flags:'}}}": "the values of NVIDIA's Helm charts",

		rule("from: a.com/b, offer: [], replicas: 2"):              "rules[0].replicas: misplaced key; it belongs in an item of a rule's offer",
		rule("from: a.com/b, offer: [], replica: 2"):               "did you mean replicas, which belongs in an item of a rule's offer?",
		rule("from: a.com/b, offer: [], nodes: {pool: a}"):         "rules[0].nodes: is a map; write one line as for kubectl -l",
		rule("from: a.com/b, offer: [], nodes: pool in a"):         "is not a selector",
		rule("from: a.com/b, offer: [], nodes: ''"):                "rules[0].nodes: is empty",
		rule("from: a.com/b, offer: [], devices: {}"):              "rules[0].devices: is empty",
		rule("from: a.com/b, offer: [], devices: {pci: [8086]}"):   "devices.pci[0]: \"8086\" is neither a PCI model nor an address",
		rule("from: a.com/b, offer: [], devices: {indexes: [-1]}"): "write a whole number from 0",
		rule("from: a.com/b, offer: [], devices: {ids: 'a, b'}"):   "looks like several IDs",
		rule("from: a.com/b, offer: [], deviceMemory: 16"):         `"16" is not a size from 1Mi to 1024Ti; write it with a unit`,
		rule("from: a.com/b, offer: [], deviceMemory: 1e999999"):   "is not a size",

		offer("{replicas: 0}"):                                    `offer[0].replicas: "0" is not valid here; write a whole number from 1`,
		offer("{replicas: 2.5}"):                                  "write a whole number",
		offer("{replicas: 99999999999}"):                          "write a whole number",
		offer("{Replicas: 2}"):                                    "did you mean replicas?",
		offer("{replicas: 2, overuse: evict}"):                    "write report or kill",
		offer("{overuse: kill}"):                                  "has no meaning for whole devices",
		offer("{policy: spread}"):                                 "write least-used or packed",
		offer("{name: kubernetes.io/gpu}"):                        "a domain that Kubernetes reserves",
		offer("{name: a.com/" + strings.Repeat("x", 64) + "}"):    "more than 63 characters",
		offer("{name: 'a.com/{model}'}"):                          "a name may use only {product}",
		offer("{replicasLabel: 'a b'}"):                           "not a label key",
		offer("{memoryUnit: 1G}"):                                 "is not a whole number of MiB",
		offer("{memoryUnit: 1Gi, replicas: 2}"):                   "replicas has no meaning beside memoryUnit",
		offer("{env: {SHARE_PROXY_X: a}}"):                        "is set by share-proxy or the vendor's plugin",
		offer("{env: {A=B: a}}"):                                  "is not a variable name",
		offer("{env: {A: {memoryMiB}}}"):                          "put a value that starts with { in quotes",
		offer("{env: {A: '{memoryGiB}'}}"):                        "{memoryGiB} is not a placeholder",
		offer("{replicas: 2}, {name: a.com/c, replicasLabel: n}"): "is a second replicas offer",
		rule("from: '*', offer: [{}, {replicas: 2}]"):             "offer[1]: has the same name as rules[0].offer[0]",
		offer("{name: a.com/x}") + "\n- {from: c.com/d, offer: [{name: a.com/x, policy: packed}]}": "rules[1].offer[0]: offers a.com/x with a different policy than rules[0].offer[0]",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("Parse(%q) = %v\nwant one line with: %s", text, err, want)
		}
	}
}

func TestAllMistakesAreReportedInTheOrderOfTheirLines(t *testing.T) {
	_, err := Parse([]byte("version: v1\nrules:\n- from: gpu\n  offer:\n  - replicas: many\n    polcy: packed\n"))
	want := `line 3: rules[0].from: "gpu" has no domain; write it like nvidia.com/sharedgpu
line 5: rules[0].offer[0].replicas: "many" is not valid here; write a whole number from 1 to 2147483647
line 6: rules[0].offer[0].polcy: unknown key; did you mean policy?`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestOneNameMayHaveDifferentCounts(t *testing.T) {
	c := mustParse(t, `{version: v1, rules: [
		{from: a.com/b, offer: [{name: a.com/x, replicas: 2}]},
		{from: a.com/c, offer: [{name: a.com/x, replicasLabel: n}]}]}`)
	if len(c.Rules) != 2 {
		t.Errorf("got %d rules, want 2", len(c.Rules))
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return text
}

func TestHugeInputIsRefused(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"an alias bomb":            {aliasBomb(), "too many values once its aliases are expanded"},
		"an alias in itself":       {"rules: &r [*r]", "nests too deeply"},
		"deep nesting":             {"rules: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nests too deeply"},
		"one byte over the limit":  {"version: v1\n#" + strings.Repeat("x", 1<<20-12), "larger than 1 MiB"},
		"more mistakes than shown": {"version: v1\nrules: [" + strings.Repeat("x,", 500) + "]", "and 400 more"},
	} {
		if _, err := Parse([]byte(tc.text)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %.200v, want %q", name, err, tc.want)
		}
	}
	mustParse(t, "version: v1\n#"+strings.Repeat("x", 1<<20-13))
}

func BenchmarkHostileFiles(b *testing.B) {
	for name, text := range map[string]string{
		"alias bomb": aliasBomb(),
		"oversized":  strings.Repeat("x", 64<<20),
		"tiny items": "version: v1\nrules: [" + strings.Repeat("x,", 1<<19-20) + "]",
	} {
		b.Run(name, func(b *testing.B) {
			data := []byte(text)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(data); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add(timeSlicing)
	f.Add("Sharing: {mps: ~, timeSlicing: {a: y, resources: [&a {name: gpu, replicas: 010, devices: []}, {replicas: 0x2, <<: *a}]}}\n---\nb: 1")
	f.Add(string(defaultYAML))
	f.Add("a: &a {b: 1}\nrules: [{<<: [*a, *a]}]")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse([]byte(text))
		if err != nil {
			return
		}
		for _, warning := range c.Warnings {
			if strings.ContainsFunc(warning, unicode.IsControl) {
				t.Errorf("the warning %q has a control character", warning)
			}
		}
		for _, r := range c.Rules {
			for _, o := range r.Offers {
				if len(r.From) == 0 || (o.Replicas > 0) == (o.MemoryUnitMiB > 0) {
					t.Errorf("accepted the rule %+v", r)
				}
			}
		}
	})
}
