package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// everyPart turns on the parts of the chart that read values which the defaults leave unread.
const everyPart = `
dra: {enabled: true}
usage: {enabled: true, drm: true}
overuse: {enabled: true}
memoryLimit: {enabled: true}
podStatus: {enabled: true}
controller: {enabled: true}
gpuOperator: {waitForToolkit: true}
vendors: {nvidia: {hardenedToolkit: true, deviceListStrategy: cdi-cri}, amd: {enabled: true}, intel: {enabled: true}}
podMonitor: {enabled: true}
prometheusRule: {enabled: true}`

// pathsIn returns the path of every key of some values, and of the maps within them.
func pathsIn(values cluster.Object) (paths [][]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		paths = append(paths, []string{key})
		inner, _ := values[key].(cluster.Object)
		for _, path := range pathsIn(inner) {
			paths = append(paths, append([]string{key}, path...))
		}
	}
	return paths
}

// withValue returns values, given as YAML, with one of them replaced.
func withValue(t *testing.T, values string, path []string, value string) string {
	t.Helper()
	root := cluster.Object{}
	testkit.Must(t, yaml.Unmarshal([]byte(values), &root))
	at := root
	for _, key := range path[:len(path)-1] {
		if at[key] == nil {
			at[key] = cluster.Object{}
		}
		at = at[key].(cluster.Object)
	}
	at[path[len(path)-1]] = json.RawMessage(value)
	text, err := json.Marshal(root)
	testkit.Must(t, err)
	return string(text)
}

// renderChart returns all that helm template prints for a chart and some values, hooks included.
func renderChart(t *testing.T, chart, values string, flags ...string) (string, error) {
	t.Helper()
	helm := lab.Command(append([]string{"helm", "template", "gpus", chart, "--namespace", cluster.ProxyNamespace, "--values", "-"}, flags...)...)
	helm.Stdin = strings.NewReader(values)
	var complaints strings.Builder
	helm.Stderr = &complaints
	out, err := helm.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(out), nil
}

func TestEveryChartValueThatIsEmptyRendersOrIsNamed(t *testing.T) {
	validatingNode(t)
	chart := shipped(cluster.Chart)
	text, err := os.ReadFile(filepath.Join(chart, "values.yaml"))
	testkit.Must(t, err)
	defaults := cluster.Object{"global": nil}
	testkit.Must(t, yaml.Unmarshal(text, &defaults))

	// Most cases give the same objects, so the API server judges each distinct one once.
	objects := map[string]string{}
	for _, empty := range []string{`null`, `""`, `[]`, `{}`} {
		for _, path := range withoutRefused(t, pathsIn(defaults), empty) {
			for _, base := range []string{"{}", everyPart} {
				name := strings.Join(path, ".") + ": " + empty
				out, err := renderChart(t, chart, withValue(t, base, path, empty))
				if err != nil {
					if !namesValue(err.Error(), path) {
						t.Errorf("%s gave an error that does not name it: %v", name, err)
					}
					break
				}
				for object := range strings.SplitSeq(out, "\n---\n") {
					if _, seen := objects[object]; !seen {
						objects[object] = name
					}
				}
			}
		}
	}
	dir := t.TempDir()
	for i, object := range slices.Sorted(maps.Keys(objects)) {
		// kubectl's errors name the file, and so the case.
		file := fmt.Sprintf("%d %s.yaml", i, strings.ReplaceAll(objects[object], "/", "_"))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, file), []byte(object), 0o644))
	}
	if err := validate("-f", dir); err != nil {
		t.Error(err)
	}
}

// withoutRefused leaves out the paths at which the schema refuses a value by name. It lists all
// its complaints at once, so one run of Helm serves for all the paths of one length.
func withoutRefused(t *testing.T, paths [][]string, value string) [][]string {
	t.Helper()
	byLength := map[int]string{}
	for _, path := range paths {
		byLength[len(path)] = withValue(t, cmp.Or(byLength[len(path)], "{}"), path, value)
	}
	complaints := ""
	for _, values := range byLength {
		_, err := renderChart(t, shipped(cluster.Chart), values)
		complaints += fmt.Sprint(err)
	}
	return slices.DeleteFunc(paths, func(path []string) bool {
		return strings.Contains(complaints, "at '/"+strings.Join(path, "/")+"': got ")
	})
}

// namesValue reports whether Helm's error is the schema's or the chart's own, and is about this value.
func namesValue(message string, path []string) bool {
	deliberate := strings.Contains(message, "specifications of the schema") || strings.Contains(message, "execution error at")
	// The schema's errors give a JSON pointer, in which a key's slash is ~1.
	return deliberate && strings.Contains(strings.ReplaceAll(message, "~1", "/"), path[len(path)-1])
}

func TestTheChartWorksTwiceAsADependency(t *testing.T) {
	n := validatingNode(t)
	parent := filepath.Dir(tempFile(t, "Chart.yaml", `
apiVersion: v2
name: platform
version: 1.0.0
dependencies:
- {name: share-proxy, version: "*", alias: nvidia, condition: nvidia.enabled}
- {name: share-proxy, version: "*", alias: amd, condition: amd.enabled}
- {name: share-proxy, version: "*", alias: intel, condition: intel.enabled}`))
	testkit.Must(t, os.CopyFS(filepath.Join(parent, "charts/share-proxy"), os.DirFS(shipped(cluster.Chart))))
	out, err := renderChart(t, parent, `
global: {team: a}
nvidia: {enabled: true, fullnameOverride: cards, tolerations: [], affinity: null}
amd: {nameOverride: radeon, vendors: {nvidia: {enabled: false}, amd: {enabled: true}}}
intel: {enabled: false}`)
	testkit.Must(t, err)
	rendered := tempFile(t, "chart.yaml", out)
	testkit.Must(t, validate("-f", rendered))

	got := n.Run("kubectl", "create", "--dry-run=client", "-f", rendered, "--output",
		`go-template={{if eq .kind "DaemonSet"}}{{.metadata.name}}={{index .spec.selector.matchLabels "app.kubernetes.io/instance"}} {{end}}`)
	if got, want := slices.Sorted(strings.FieldsSeq(got)), []string{"cards=cards", "gpus-radeon=gpus-radeon"}; !slices.Equal(got, want) {
		t.Errorf("the DaemonSets and the instances that they select are %v, want %v", got, want)
	}
}

func TestTheChartsConfigCheckIsStrictWhenAsked(t *testing.T) {
	for _, tc := range []struct {
		values          string
		upgrade, strict bool
	}{
		{values: "{}"},
		{values: "{}", upgrade: true, strict: true},
		{values: "configCheck: {strict: false}", upgrade: true},
		{values: "configCheck: {strictOnInstall: true}", strict: true},
	} {
		out, err := renderChart(t, shipped(cluster.Chart), tc.values, fmt.Sprint("--is-upgrade=", tc.upgrade))
		testkit.Must(t, err)
		if strings.Contains(out, "--strict") != tc.strict {
			t.Errorf("%+v: the Job is wrong in\n%s", tc, out)
		}
	}
}
