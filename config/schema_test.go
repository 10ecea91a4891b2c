package config_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/config"
)

func compileSchema(t *testing.T, pointer string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("schema.json" + pointer)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// The parser answers a key that resembles no other with all the keys of its place: in an error, or
// in NVIDIA's format in a warning.
func TestSchemaDescribesExactlyTheParsersKeys(t *testing.T) {
	for pointer, place := range map[string]string{
		"":                             "{%s}",
		"#/definitions/rule":           "{version: v1, rules: [{%s}]}",
		"#/definitions/devices":        "{version: v1, rules: [{devices: {%s}}]}",
		"#/definitions/offer":          "{version: v1, rules: [{offer: [{%s}]}]}",
		"#/definitions/node":           "{node: {%s}}",
		"#/definitions/sharing":        "{sharing: {%s}}",
		"#/definitions/timeSlicing":    "{sharing: {timeSlicing: {resources: [], %s}}}",
		"#/definitions/slicedResource": "{sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, %s}]}}}",
	} {
		c, err := config.Parse(fmt.Appendf(nil, place, "zzzzzzzz: 1"))
		answer := fmt.Sprint(err)
		if err == nil {
			answer = strings.Join(c.Warnings, "\n")
		}
		_, list, found := strings.Cut(answer, "the keys here are ")
		if !found {
			t.Fatalf("the parser does not list the keys of %s: %s", place, answer)
		}
		list, _, _ = strings.Cut(list, "\n")
		want := strings.Split(list, ", ")

		schema := compileSchema(t, pointer)
		if got := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(got, want) {
			t.Errorf("schema.json%s has the keys %v, and the parser %v", pointer, got, want)
		}
		if schema.AdditionalProperties != false {
			t.Errorf("schema.json%s allows unknown keys", pointer)
		}
		for key, property := range schema.Properties {
			if property.Description == "" {
				t.Errorf("schema.json%s does not describe %s", pointer, key)
			}
		}
	}
}

func expectVerdict(t *testing.T, schema *jsonschema.Schema, text []byte, valid bool) {
	t.Helper()
	if _, err := config.Parse(text); (err == nil) != valid {
		t.Errorf("the parser says %v, want valid = %v, of\n%s", err, valid, text)
	}
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	if err != nil {
		t.Fatal(err)
	}
	if err := schema.Validate(document); (err == nil) != valid {
		t.Errorf("the schema says %v, want valid = %v, of\n%s", err, valid, text)
	}
}

func TestSchemaAndParserAgree(t *testing.T) {
	schema := compileSchema(t, "")
	for place, samples := range map[string]struct{ good, bad []string }{
		"{%s}": {
			good: []string{
				"version: v1", "version: v1, rules: []", "flags: {migStrategy: none}", "version: v1, node: {facts: false, vramCounters: true}",
				"sharing: {}", "sharing: {mps: null, timeSlicing: {resources: [{name: gpu, replicas: 2}]}}",
			},
			bad: []string{
				"version: v2", "rules: []", "version: v1, rules: [], sharing: {}", "version: v1, rules: [], flags: {}",
				"version: v1, node: {facts: maybe}", "node: {facts: false}", "sharing: {timeSlicing: {}}", "sharing: {mps: {}}",
			},
		},
		"{version: v1, rules: [{%s}]}": {
			good: []string{"from: a.io/b, offer: []", "from: a.io/b, via: device-plugin, offer: [{replicaMemory: 4Gi, policy: packed}]",
				"from: a.io/b, via: dra, offer: [{}, {name: a.io/r, replicas: 2}, {name: a.io/s, replicaMemory: 4Gi}, {name: a.io/m, memoryUnit: 1Gi}]",
				`from: [a.io/b, "*/mig-*"], nodes: pool=ci, deviceMemory: 1.5Gi, offer: []`,
				"from: a.io/b, deviceMemory: 16 GiB, offer: []", "from: a.io/b, deviceMemory: .5Ti, offer: []"},
			bad: []string{
				"from: a.io/b, via: DRA, offer: []", "from: a.io/b, offer: [{replicaMemory: 4Gi, replicas: 2}]", "from: a.io/b, offer: [{replicaMemory: 4Gi, memoryUnit: 1Gi}]",
				"from: a.io/b, offer: [{}, {name: a.io/r, replicas: 2}, {name: a.io/s, replicaMemory: 4Gi}, {name: a.io/m, memoryUnit: 1Gi}]",
				"from: a.io/b", "offer: []", "from: gpu, offer: []", "from: [], offer: []", "from: a.io/b, offer: null",
				"from: a.io/b, nodes: {pool: ci}, offer: []", "from: a.io/b, deviceMemory: 16, offer: []",
			},
		},
		"{version: v1, rules: [{from: a.io/b, offer: [], devices: {%s}}]}": {
			good: []string{`ids: "GPU-a*"`, `pci: ["8086:56A0", "03:00.0", "00000000:03:00.0"]`, "indexes: [0, 1], product: Tesla T4"},
			bad:  []string{"", "ids: []", `ids: "a, b"`, "pci: [nvidia]", "indexes: [-1]", `product: ""`},
		},
		"{version: v1, rules: [{from: a.io/b, offer: [{%s}]}]}": {
			good: []string{
				"", `name: "a.io/{product}.shared"`, "replicas: 4, replicasLabel: a.io/n, policy: packed, requireDistinct: true, overuse: kill", "overuse: report",
				`memoryUnit: 256Mi, maxPerContainer: 8, env: {A: "{memoryMiB}", B: 1}`,
				"memoryUnit: 1Gi, policy: packed, memoryLimit: 100%, memoryOverhead: 768Mi", "replicas: 4, overuse: reclaim, memoryLimit: 400 %",
			},
			bad: []string{
				"name: gpu", "name: kubernetes.io/gpu", `name: "a.io/{model}"`, "replicas: 0", "replicas: 1.5", "replicas: 2147483648",
				"replicasLabel: a b", "replicas: 2, overuse: evict", "policy: spread", "maxPerContainer: 0", "memoryUnit: lots",
				"memoryUnit: 1Gi, replicas: 2", "memoryUnit: 1Gi, replicasLabel: a",
				"replicas: 2, memoryLimit: 99%", "replicas: 2, memoryLimit: 100", "replicas: 2, memoryLimit: 4Gi", "memoryOverhead: 768",
				"memoryUnit: 1Gi, requireDistinct: true", "env: {SHARE_PROXY_A: b}", "env: {A-B: c}", "env: {A: {memoryMiB}}",
			},
		},
		"{sharing: {timeSlicing: {resources: [{%s}]}}}": {
			good: []string{
				"name: gpu, replicas: 2, devices: all", "name: gpu, rename: a.io/b, replicas: 2, devices: 3",
				`name: nvidia.com/gpu, replicas: 2, devices: [0, "0:1", GPU-a]`,
			},
			bad: []string{"name: gpu", "replicas: 2", "name: gpu, replicas: 2, devices: some", "name: gpu, replicas: 2, devices: [first]"},
		},
	} {
		for _, sample := range samples.good {
			expectVerdict(t, schema, fmt.Appendf(nil, place, sample), true)
		}
		for _, sample := range samples.bad {
			expectVerdict(t, schema, fmt.Appendf(nil, place, sample), false)
		}
	}
}

func TestSchemaAndParserAcceptEveryShippedConfig(t *testing.T) {
	schema := compileSchema(t, "")
	for _, pattern := range []string{"default.yaml", "examples/*.yaml", "../deploy/kustomize/overlays/*/config.yaml"} {
		files, err := filepath.Glob(pattern)
		if err != nil || len(files) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			expectVerdict(t, schema, text, true)
		}
	}
}
