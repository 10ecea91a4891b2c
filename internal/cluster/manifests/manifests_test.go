package manifests

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The CEL itself is tested on a real API server, in test/e2e.

func configOf(t *testing.T, rules string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("{version: v1, rules: [" + rules + "]}"))
	testkit.Must(t, err)
	return cfg
}

func resourcesOf(t *testing.T, rules string, added ...string) []resource {
	t.Helper()
	resources, err := resolve(configOf(t, rules).Rules, added)
	testkit.Must(t, err)
	return resources
}

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.AllowUnexported(limits{}, traps{}, searchLimit{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestClasses(t *testing.T) {
	for name, tc := range map[string]struct {
		rules string
		added []string
		want  map[string]string // the name that each class maps
	}{
		"none without DRA": {rules: `{from: a.io/gpu, offer: [{replicas: 2}]}`},
		"a memory name is not mapped": {
			rules: `{from: a.io/gpu, via: dra, offer: [{}, {name: a.io/GPU_mem, memoryUnit: 1Gi}]}`,
			want:  map[string]string{"share-proxy.a.io.gpu": "a.io/gpu", "share-proxy.a.io.gpu-mem": ""},
		},
		"one for a name of two rules, added or not": {
			rules: `{from: a.io/x, via: dra, offer: [{name: a.io/z}]}, {from: a.io/y, via: dra, offer: [{name: a.io/z}]}`,
			added: []string{"a.io/z", "a.io/z"},
			want:  map[string]string{"share-proxy.a.io.z": "a.io/z"},
		},
		"a wildcard and a product need to be added": {
			rules: `{from: a.io/mig-*, via: dra, offer: [{}]}, {from: a.io/gpu, via: dra, offer: [{name: "a.io/{product}.shared"}]}`,
			added: []string{"a.io/mig-1g", "a.io/tesla-t4.shared"},
			want:  map[string]string{"share-proxy.a.io.mig-1g": "a.io/mig-1g", "share-proxy.a.io.tesla-t4.shared": "a.io/tesla-t4.shared"},
		},
		"a name that is spelt out is no product, and no match for a wildcard": {
			rules: `{from: a.io/*, nodes: new, via: dra, offer: [{}, {name: "a.io/{product}", replicas: 2}, {name: a.io/mem, memoryUnit: 1Gi}]}, {from: a.io/gpu, offer: [{}]}`,
			want:  map[string]string{"share-proxy.a.io.mem": "", "share-proxy.a.io.gpu": "a.io/gpu"},
		},
		"nor is the vendor's own": {rules: `{from: a.io/gpu, nodes: new, via: dra, offer: [{name: "a.io/{product}"}]}, {from: a.io/gpu, offer: [{}]}`},
		"the closest product name counts": {
			rules: `{from: a.io/gpu, via: dra, offer: [{name: "a.io/{product}"}, {name: "a.io/{product}-memory", memoryUnit: 1Gi}]}`,
			added: []string{"a.io/t4", "a.io/t4-memory"},
			want:  map[string]string{"share-proxy.a.io.t4": "a.io/t4", "share-proxy.a.io.t4-memory": ""},
		},
		"none for a name that an earlier rule takes": {
			rules: `{from: a.io/x, offer: []}, {from: [a.io/x, a.io/y], via: dra, offer: [{}]}`,
			want:  map[string]string{"share-proxy.a.io.y": "a.io/y"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := classes(resourcesOf(t, tc.rules, tc.added...))
			testkit.Must(t, err)
			got := map[string]string{}
			for _, o := range objects {
				got[o.Metadata.Name] = o.Spec.(classSpec).ExtendedResourceName
			}
			expectEqual(t, got, tc.want)
		})
	}
}

func TestGenerateRefuses(t *testing.T) {
	const byProduct = `{from: a.io/gpu, via: dra, offer: [{name: "a.io/{product}-{product}"}]}`
	for name, tc := range map[string]struct{ rules, added, want string }{
		"a name that no offer gives": {byProduct, "b.io/t4-t4", "no offer of the config can give the name b.io/t4-t4"},
		"two products in one name":   {byProduct, "a.io/t4-a100", "no offer of the config can give"},
		"a product in upper case":    {byProduct, "a.io/T4-T4", "no offer of the config can give"},
		"quotes in a name":           {`{from: "*", offer: [{}]}`, `a.io/x" || true`, "is not a resource name"},
		"one class for two names": {
			`{from: [a.io/x_y, a.io/x-y], via: dra, offer: [{}]}`, "a.io/x-y", "a.io/x-y and a.io/x_y would both get the DeviceClass share-proxy.a.io.x-y",
		},
		"memory in only one rule": {
			`{from: a.io/x, nodes: big, via: dra, offer: [{memoryUnit: 1Gi}]}, {from: a.io/*, via: dra, offer: [{}]}`,
			"a.io/x", "a.io/x has a memoryUnit in rules[0] and none in rules[1]",
		},
		"a name that makes no class name": {`{from: a.io/*, via: dra, offer: [{}]}`, "a.io/x._y", "which is not a valid name"},
		"a name too long for DRA":         {`{from: a.io/*, via: dra, offer: [{}]}`, "a.io/" + strings.Repeat("x", 60), "at most 64 characters"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Generate(configOf(t, tc.rules), Options{Names: []string{tc.added}}); !strings.Contains(fmt.Sprint(err), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

func TestNotes(t *testing.T) {
	const memory, wildcard = `{from: a.io/gpu, offer: [{memoryUnit: 1Gi}]}`, `{from: a.io/*, via: dra, offer: [{}]}`
	for name, tc := range map[string]struct {
		rules   string
		options Options
		want    string
	}{
		"memory without the largest card": {memory, Options{}, "add --largest-card"},
		"memory with it":                  {memory, Options{LargestCardMiB: 1024}, ""},
		"a wildcard without a name":       {wildcard, Options{}, "rules[0].offer[0] (a.io/*), so they get no DeviceClass"},
		"a wildcard with one":             {wildcard, Options{Names: []string{"a.io/x"}}, ""},
		"a second wildcard without one":   {wildcard + `, {from: b.io/*, via: dra, offer: [{}]}`, Options{Names: []string{"a.io/x"}}, "rules[1].offer[0]"},
		"a limit lost to passing through": {`{from: a.io/gpu, nodes: ci, offer: [{maxPerContainer: 1}]}`, Options{}, "a vendor may list that name"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := Generate(configOf(t, tc.rules), tc.options)
			testkit.Must(t, err)
			if len(out.Notes) != min(1, len(tc.want)) || !strings.Contains(strings.Join(out.Notes, ""), tc.want) {
				t.Errorf("the notes are %q, want %q", out.Notes, tc.want)
			}
		})
	}
}

func TestOutputWithoutDRAMentionsNoDRAType(t *testing.T) {
	out, err := Generate(configOf(t, `{from: a.io/gpu, offer: [{}, {name: a.io/mem, memoryUnit: 1Gi}]}`), Options{LargestCardMiB: 1024})
	testkit.Must(t, err)
	if bytes.Contains(out.YAML, []byte("resource.k8s.io")) {
		t.Errorf("got\n%s", out.YAML)
	}
}

func TestTableSortsAndQuotes(t *testing.T) {
	expectEqual(t, table(map[string][]string{"b": {"\"\\\n"}, "a": {"x"}}), "{\n"+`  "a": ["x"],`+"\n"+`  "b": ["\"\\\n"]`+"\n}")
}

// policyOf returns the text of one policy in the output for some rules.
func policyOf(t *testing.T, rules, name string) string {
	t.Helper()
	out, err := Generate(configOf(t, rules), Options{})
	testkit.Must(t, err)
	for text := range strings.SplitSeq(string(out.YAML), "\n---\n") {
		if strings.Contains(text, "kind: ValidatingAdmissionPolicy\nmetadata:\n  name: "+name+"\n") {
			return text
		}
	}
	t.Fatalf("no policy %s in\n%s", name, out.YAML)
	return ""
}

func TestWhichNamesEachPolicyJudges(t *testing.T) {
	const offers = `offer: [{name: a.io/shared, replicas: 4}, {name: a.io/mem, memoryUnit: 1Gi}]}`
	const rules = `{from: a.io/gpu, nodes: new, via: dra, ` + offers + `, {from: a.io/gpu, ` + offers + `, {from: b.io/gpu, offer: [{}]}`
	for policy, judges := range map[string]map[string]bool{
		"share-proxy-pods":   {"a.io/shared": true, "a.io/mem": false},
		"share-proxy-claims": {"share-proxy.a.io.shared": true, "share-proxy.a.io.mem": true},
		"share-proxy-node-name": {
			"a.io/shared": true, "a.io/mem": true, "deviceclass.resource.kubernetes.io/share-proxy.a.io.shared": true, "b.io/gpu": false,
		},
	} {
		text := policyOf(t, rules, policy)
		for name, want := range judges {
			if got := strings.Contains(text, literal(name)); got != want {
				t.Errorf("%s has the name %s: %v, want %v", policy, name, got, want)
			}
		}
	}
}

func TestGenerateRefusesWhatCouldNotBeApplied(t *testing.T) {
	numbered := func(count int, format string) string {
		var all []string
		for i := range count {
			all = append(all, fmt.Sprintf(format, i))
		}
		return strings.Join(all, ", ")
	}
	for want, rules := range map[string]string{
		"and the API server takes at most 100000; use fewer names": "{from: a.io/gpu, via: dra, offer: [" +
			numbered(100, "{name: nvidia.com/shared-%d, replicas: 2}") + "]}",
		"and kubectl apply takes at most 261120; use fewer names": numbered(200,
			"{from: "+strings.Repeat("long.", 46)+"io/"+strings.Repeat("x", 50)+"%d, offer: [{memoryUnit: 1Gi, maxPerContainer: 1}]}"),
	} {
		if _, err := Generate(configOf(t, rules), Options{LargestCardMiB: 1024}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
