// Package deploy holds the manifests. Its tests need only Go, and use Helm if it is there; test/e2e and test/release have the rest.
package deploy

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/report/preview"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

func read(t *testing.T, file string) []byte {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func decode(t *testing.T, file string, out any) {
	t.Helper()
	if err := yaml.Unmarshal(read(t, file), out); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	return files
}

func parse(t *testing.T, file string) *config.Config {
	t.Helper()
	cfg, err := config.Parse(read(t, file))
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return cfg
}

// exampleNode is the node that config/examples describes.
func exampleNode(t *testing.T) preview.Node {
	t.Helper()
	node := preview.Node{Labels: map[string]string{}}
	if err := node.Read(bytes.NewReader(read(t, "../config/examples/nodes/mixed-cards.yaml"))); err != nil {
		t.Fatal(err)
	}
	return node
}

func planFor(cfg *config.Config, node preview.Node) *replicas.Plan {
	return replicas.New(rename.Assign(cfg.Rules, node.Labels, node.Devices))
}

// Neither kustomize nor Helm reads a file outside its own directory.
func TestCopiesEqualTheirOriginals(t *testing.T) {
	for name, original := range map[string]string{
		"kustomize/base/config.yaml":                 "../config/default.yaml",
		"helm/share-proxy/files/prometheusrule.yaml": "monitoring/prometheusrule.yaml",
	} {
		if diff := cmp.Diff(string(read(t, original)), string(read(t, name))); diff != "" {
			t.Errorf("%s differs from %s:\n%s", name, original, diff)
		}
	}
}

func TestTheChartsDefaultConfigIsTheBuiltInOne(t *testing.T) {
	var values struct{ Config string }
	decode(t, "helm/share-proxy/values.yaml", &values)
	if diff := cmp.Diff(string(read(t, "../config/default.yaml")), values.Config); diff != "" {
		t.Error(diff)
	}
}

func TestEachExampleDoesWhatItsCommentSays(t *testing.T) {
	const intel = "gpu.intel.com/i915"
	want := map[string]map[string]int{
		"nvidia-time-slicing.yaml": {"nvidia.com/gpu.shared": 12, intel: 1},
		"by-product.yaml":          {"nvidia.com/tesla-t4": 8, "nvidia.com/nvidia-a100-sxm4-40gb": 1, intel: 1},
		"by-pci.yaml":              {"nvidia.com/gpu": 2, "gpu.intel.com/memory": 16},
		"whole-shared-memory.yaml": {"nvidia.com/gpu": 3, "nvidia.com/sharedgpu": 12, "nvidia.com/gpu-memory": 70, intel: 1},
	}
	got := map[string]map[string]int{}
	for _, file := range glob(t, "../config/examples/*.yaml") {
		plan, counts := planFor(parse(t, file), exampleNode(t)), map[string]int{}
		for _, name := range plan.Names() {
			counts[name], _ = plan.Count(name)
		}
		got[filepath.Base(file)] = counts
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("capacities on the example node (-want +got):\n%s", diff)
	}
}

func TestEachOverlayThatPassesAPlaceholderLeavesRoomForTheContext(t *testing.T) {
	for _, file := range glob(t, "kustomize/overlays/*/config.yaml") {
		cfg := parse(t, file)
		if len(cfg.Warnings) > 0 {
			t.Errorf("%s: %q", file, cfg.Warnings)
		}
		for _, rule := range cfg.Rules {
			for _, o := range rule.Offers {
				tells := api.UsesPlaceholder(o.Env, api.PlaceholderMemoryMiB) || api.UsesPlaceholder(o.Env, api.PlaceholderMemoryFraction)
				if tells && o.MemoryOverheadMiB == 0 {
					t.Errorf("%s: %s has no memoryOverhead", file, o.Name)
				}
			}
		}
	}
}

func TestEachOverlayOffersWhatItsSamplePodAsksFor(t *testing.T) {
	node := exampleNode(t)
	for _, device := range []string{"resource=amd.com/gpu", "resource=example.com/render", "resource=nvidia.com/mig-1g.10gb"} {
		if err := node.AddDevice(device); err != nil {
			t.Fatal(err)
		}
	}
	for _, overlay := range glob(t, "kustomize/overlays/*") {
		file := filepath.Join(overlay, "config.yaml")
		if !strings.Contains(string(read(t, filepath.Join(overlay, "kustomization.yaml"))), "config.yaml") {
			file = "kustomize/base/config.yaml"
		}
		offered := preview.Plan(parse(t, file), node).Resources
		var pod struct {
			Spec struct {
				Containers [1]struct {
					Resources struct{ Limits map[string]int }
				}
			}
		}
		decode(t, filepath.Join(overlay, "pod.yaml"), &pod)
		limits := pod.Spec.Containers[0].Resources.Limits
		if len(limits) != 1 {
			t.Errorf("%s: the sample pod asks for %v, want one name", overlay, limits)
		}
		for name, count := range limits {
			if !slices.ContainsFunc(offered, func(r status.Resource) bool { return r.Name == name && r.Allocatable >= count }) {
				t.Errorf("%s: the sample pod asks for %d %s, but the node offers %v", overlay, count, name, offered)
			}
		}
	}
}
