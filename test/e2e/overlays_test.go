package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const overlayDir = "deploy/kustomize/overlays/"

func shipped(path string) string { return filepath.Join(lab.Root, path) }

func allShipped(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(shipped(pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func tempFile(t testing.TB, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

// withComponents writes a kustomization as the install guide does, and returns its directory.
func withComponents(t *testing.T, overlay string, components ...string) string {
	t.Helper()
	dir := t.TempDir()
	relative := func(path string) string {
		path, err := filepath.Rel(dir, shipped(path))
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	text := fmt.Sprintf("resources: [%q]\ncomponents:\n", relative(overlayDir+overlay))
	for _, component := range components {
		text += fmt.Sprintf("- %q\n", relative("deploy/kustomize/components/"+component))
	}
	if err := os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

// validatingNode has what a dry run of the shipped objects needs: their namespace and kinds.
func validatingNode(t *testing.T) *cluster.Node {
	t.Helper()
	n := lab.APIServer(t)
	crds := tempFile(t, "crds.yaml", cluster.MonitoringCRDs)
	n.Run("kubectl", "apply", "-f", shipped("deploy/kustomize/base/namespace.yaml"), "-f", crds)
	n.Run("kubectl", "wait", "--for", "condition=Established", "-f", crds)
	return n
}

// validate has the API server judge objects strictly, and store nothing.
func validate(source ...string) error {
	args := append([]string{"kubectl", "apply", "--dry-run=server", "--validate=strict"}, source...)
	if out, err := lab.Command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(source, " "), err, out)
	}
	return nil
}

// needsDRA matches DRA's own objects, and a pod that has a claim.
var needsDRA = regexp.MustCompile(`(?m)^apiVersion: resource\.k8s\.io/|^  resourceClaims:`)

// knownKinds returns kubectl's source without DRA's objects, if the cluster is too old for them. It is nil if none is left.
func knownKinds(t *testing.T, n *cluster.Node, source ...string) []string {
	t.Helper()
	if lab.HasDRA() {
		return source
	}
	var text string
	switch flag, path := source[0], source[len(source)-1]; {
	case flag == "-k":
		text = n.Run("kubectl", "kustomize", path)
	case filepath.Ext(path) == ".yaml":
		text = n.Run("cat", path)
	}
	all := strings.Split(text, "\n---\n")
	known := slices.DeleteFunc(slices.Clone(all), needsDRA.MatchString)
	switch len(known) {
	case len(all):
		return source
	case 0:
		return nil
	}
	return []string{"-f", tempFile(t, "known.yaml", strings.Join(known, "\n---\n"))}
}

func TestTheAPIServerAcceptsEveryShippedManifest(t *testing.T) {
	n := validatingNode(t)
	sources := [][]string{
		{"-k", shipped("deploy/kustomize/standalone")},
		{"-k", shipped("deploy/monitoring")},
		{"-k", withComponents(t, "replicas", "labelled-nodes", "nvidia-nodes", "nvidia-runtime")},
		{"-f", shipped("deploy/policies")},
	}
	for _, overlay := range allShipped(t, overlayDir+"*") {
		sources = append(sources, []string{"-k", overlay}, []string{"-f", filepath.Join(overlay, "pod.yaml")})
	}
	sources = append(sources, []string{"-f", shipped(overlayDir + "dra/memory-pod.yaml")})
	for _, source := range sources {
		if source = knownKinds(t, n, source...); source == nil {
			continue
		}
		if err := validate(source...); err != nil {
			t.Error(err)
		}
	}

	// Without this, CRDs that accept anything would pass.
	misspelt := tempFile(t, "monitor.yaml", `
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: misspelt}
spec: {selector: {}, podMetricsEndpoints: [{prot: http}]}`)
	if err := validate("-f", misspelt); !strings.Contains(fmt.Sprint(err), "unknown field") {
		t.Errorf("a misspelt field gave %v, want it refused", err)
	}
}

func TestEachNVIDIASidecarOverlayRunsItsSamplePod(t *testing.T) {
	const visible = "NVIDIA_VISIBLE_DEVICES="
	oneCard, mig := cardsOf(16), migCard()
	for _, tc := range []struct {
		overlay        string
		cards          []fakenvml.Card
		before, during cluster.Counts
		prints         []string
	}{
		{"replicas", oneCard, cluster.Counts{sharedGPU: 3, gpu: 0}, nil, []string{visible + card0}},
		{"mig", []fakenvml.Card{mig}, cluster.Counts{"nvidia.com/gpu-small": 2}, nil, []string{visible + "MIG-"}},
		{"mixed", twoCards, cluster.Counts{sharedGPU: 8, gpu: 2}, cluster.Counts{gpu: 1}, []string{visible + "GPU-"}},
		{"memory", oneCard, cluster.Counts{gpuMemory: 16}, nil, []string{
			visible + card0, "SHARE_PROXY_MEMORY_MIB=4096\n", "GPU_MEMORY_FRACTION=0.2031\n", "GPU_MEMORY_MIB=3328\n",
		}},
		// This node's driver holds no limit.
		{"notebooks", oneCard, cluster.Counts{sharedGPU: 4, gpu: 0}, nil, []string{visible + card0, "SHARE_PROXY_LIMIT=v1:400:kill\n"}},
		{"inference", twoCards, cluster.Counts{gpuMemory: 16, gpu: 2}, cluster.Counts{gpu: 1}, []string{
			visible + "GPU-", "SHARE_PROXY_LIMIT=v1:100:kill\n", "GPU_MEMORY_MIB=3328\n",
		}},
	} {
		t.Run(tc.overlay, func(t *testing.T) {
			n := lab.Node(t, tc.cards...)
			n.Label(replicasLabel, "3")
			n.Install(cluster.Proxy{Manifests: overlayDir + tc.overlay})
			n.AwaitAllocatable(tc.before)
			n.RunSample(overlayDir+tc.overlay+"/pod.yaml", tc.prints...)
			n.AwaitAllocatable(tc.during)
			expectNoProblem(t, n)
		})
	}
}

func TestTheNodeComponentsKeepTheProxyOffOtherNodes(t *testing.T) {
	labels := []string{"share-proxy.io/enabled", "nvidia.com/gpu.present"}
	n := lab.Node(t, twoCards...)
	for _, label := range labels {
		n.Label(label, "true")
	}
	n.Install(cluster.Proxy{Manifests: withComponents(t, "replicas", "labelled-nodes", "nvidia-nodes")})
	awaitNodes := func(want int) {
		t.Helper()
		n.Await(fmt.Sprintf("the DaemonSet to want %d nodes", want), func() error {
			var set struct {
				Status struct{ DesiredNumberScheduled int }
			}
			err := n.API.Get("/apis/apps/v1/namespaces/"+cluster.ProxyNamespace+"/daemonsets/share-proxy", &set)
			if got := set.Status.DesiredNumberScheduled; err == nil && got != want {
				err = fmt.Errorf("it wants %d", got)
			}
			return err
		})
	}
	for _, label := range labels {
		n.Unlabel(label)
		awaitNodes(0)
		n.Label(label, "true")
		awaitNodes(1)
	}
}

func TestThePolicyRejectsAPodAboveMaxPerContainer(t *testing.T) {
	n := lab.APIServer(t)
	policy := shipped("deploy/policies/max-per-container.yaml")
	n.Run("kubectl", "apply", "-f", policy)
	t.Cleanup(func() { n.Run("kubectl", "delete", "-f", policy) })
	type containers = []cluster.Object
	asking := func(name string, limits cluster.Counts) cluster.Object {
		return cluster.Object{"name": name, "image": "none", "resources": cluster.Object{"limits": limits}}
	}
	submit := func(inits, mains containers) error {
		_, err := n.API.Do(http.MethodPost, "/api/v1/namespaces/default/pods?dryRun=All", cluster.Object{
			"metadata": cluster.Object{"name": "asker"}, "spec": cluster.Object{"initContainers": inits, "containers": mains},
		})
		return err
	}
	one, two := cluster.Counts{sharedGPU: 1}, cluster.Counts{sharedGPU: 2}
	expectRejected := func(err error, container string) error {
		if want := "container " + container + " may ask for at most 1 " + sharedGPU; !strings.Contains(fmt.Sprint(err), want) {
			return fmt.Errorf("want %q, got: %w", want, err)
		}
		return nil
	}
	n.Await("the policy to take effect", func() error {
		return expectRejected(submit(nil, containers{asking("a", two)}), "a")
	})

	for name, tc := range map[string]struct {
		inits, mains containers
		culprit      string
	}{
		"no resources":                 {nil, containers{asking("a", nil)}, ""},
		"one each":                     {containers{asking("i", one)}, containers{asking("a", one), asking("b", one)}, ""},
		"many of another name":         {nil, containers{asking("a", cluster.Counts{gpu: 8})}, ""},
		"a later container":            {nil, containers{asking("a", nil), asking("b", two)}, "b"},
		"an init container":            {containers{asking("i", two)}, containers{asking("a", nil)}, "i"},
		"a count that is stored as 1k": {nil, containers{asking("a", cluster.Counts{sharedGPU: 1000})}, "a"},
	} {
		err := submit(tc.inits, tc.mains)
		if tc.culprit != "" {
			err = expectRejected(err, tc.culprit)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
