package deploy

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const chartDir = "helm/share-proxy"

// render returns all that helm template prints for the chart. The test is skipped without Helm.
func render(t *testing.T, flags ...string) (string, error) {
	t.Helper()
	return renderFrom(t, chartDir, flags...)
}

func renderFrom(t *testing.T, chart string, flags ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm to render the chart")
	}
	out, err := exec.Command("helm", append([]string{"template", "gpus", chart, "--kube-version", "1.30.0"}, flags...)...).CombinedOutput()
	return string(out), err
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file.yaml")
	testkit.Must(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}

var refusal = regexp.MustCompile(`: set (\S+), because `)

// askedFor returns what the chart says to set, as an argument of --set, or nothing if it renders.
func askedFor(t *testing.T, flags ...string) string {
	t.Helper()
	out, err := render(t, flags...)
	if err == nil {
		return ""
	}
	match := refusal.FindStringSubmatch(out)
	if match == nil {
		t.Fatalf("helm failed without naming a value: %v\n%s", err, out)
	}
	return match[1]
}

// neededOnNVIDIA is what the chart must ask for, by the proxy's own reading of a config.
func neededOnNVIDIA(t *testing.T, text string) string {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	testkit.Must(t, err)
	values := map[string]bool{}
	for _, rule := range cfg.Rules {
		for _, o := range rule.Offers {
			if o.DRA {
				values["dra.enabled=true"] = true
			}
			if o.KillOveruse || o.ReclaimOveruse {
				values["overuse.enabled=true"] = true
				values["usage.enabled=true"] = true
			} else if o.MemoryLimitPercent > 0 {
				values["memoryLimit.enabled=true"] = true
			}
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(values)), ",")
}

const needsEverything = `version: v1
rules:
- from: nvidia.com/gpu
  via: dra
  offer:
  - {name: a.io/shared, replicas: 2, overuse: reclaim}
  - {name: a.io/memory, memoryUnit: 1Gi, memoryLimit: 100%}
`

func TestTheChartReadsAConfigAsTheProxyDoes(t *testing.T) {
	oneOffer := func(offer string) string {
		return "{version: v1, rules: [{from: nvidia.com/gpu, offer: [" + offer + "]}]}"
	}
	for name, text := range map[string]string{
		"plain":                  needsEverything,
		"a BOM and CRLF":         "\ufeff" + strings.ReplaceAll("---\n"+needsEverything, "\n", "\r\n"),
		"CR alone":               strings.ReplaceAll("---\n---\n"+needsEverything, "\n", "\r"),
		"empty documents":        "# title\n---\n# nothing\n--- # this one\n" + needsEverything + "---\n",
		"a directive and an end": "%YAML 1.1\n---\n" + needsEverything + "...\n",
		"JSON":                   `--- {"version": "v1", "rules": [{"from": ["nvidia.com/gpu"], "via": " dra ", "offer": [{}]}]}`,
		"single items":           "{version: v1, rules: {from: nvidia.com/gpu, offer: {replicas: '2', overuse: kill}}}",
		"anchors": `{version: v1, rules: [&first {from: nvidia.com/gpu, nodes: a=b, offer: [&half {replicas: 2}]},
			{<<: *first, nodes: c=d, via: dra, offer: [{<<: *half, overuse: kill}]}]}`,
		"a limit that a kill holds":    oneOffer("{replicas: 2, memoryLimit: 100%, overuse: kill}"),
		"overuse that is reported":     oneOffer("{replicas: 2, overuse: report}"),
		"the keys as variables":        oneOffer(`{env: {via: dra, overuse: kill, memoryLimit: "100%"}}`),
		"the keys in a comment":        "# via: dra\n" + oneOffer("{}") + " # overuse: kill",
		"a DRA rule that only hides":   "{version: v1, rules: [{from: nvidia.com/gpu, via: dra, offer: []}]}",
		"the device plugin API":        "{version: v1, rules: [{from: nvidia.com/gpu, via: device-plugin, offer: [{}]}]}",
		"no rules":                     "version: v1",
		"NVIDIA's format":              string(read(t, "../config/examples/nvidia-time-slicing.yaml")),
		"NVIDIA's with a skipped rule": "{version: v1, via: dra, sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, overuse: kill}]}}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got, want := askedFor(t, "--set-file", "config="+fileWith(t, text)), neededOnNVIDIA(t, text); got != want {
				t.Errorf("the chart asks for %q, want %q", got, want)
			}
		})
	}
}

func TestTheValuesThatTheChartAsksForAreEnough(t *testing.T) {
	asValues := fileWith(t, "config:\n  "+strings.ReplaceAll(needsEverything, "\n", "\n  "))
	asked := askedFor(t, "--values", asValues)
	if want := neededOnNVIDIA(t, needsEverything); asked != want {
		t.Errorf("the chart asks for %q, want %q", asked, want)
	}
	if more := askedFor(t, "--values", asValues, "--set", asked); more != "" {
		t.Errorf("then it asks for %q", more)
	}
}

func TestWhatAConfigNeedsDependsOnTheReleasesPlugins(t *testing.T) {
	const (
		kill    = "{replicas: 2, overuse: kill}"
		limit   = "{replicas: 2, memoryLimit: 100%}"
		onlyAMD = "vendors.nvidia.enabled=false,vendors.amd.enabled=true"
	)
	for name, tc := range map[string]struct{ from, offer, values, want string }{
		"a kill on AMD":                {from: "amd.com/gpu", offer: kill, values: onlyAMD, want: "overuse.enabled=true,usage.drm=true,usage.enabled=true"},
		"a limit on Intel":             {from: "gpu.intel.com/*", offer: limit, values: "vendors.intel.enabled=true", want: "memoryLimit.dmem=true,memoryLimit.enabled=true"},
		"a limit on NVIDIA beside it":  {from: "nvidia.com/gpu", offer: limit, values: "vendors.intel.enabled=true", want: "memoryLimit.enabled=true"},
		"any device of the one plugin": {from: "*", offer: limit, values: onlyAMD, want: "memoryLimit.dmem=true,memoryLimit.enabled=true"},
		"any device of two plugins":    {from: "*", offer: limit, values: "vendors.intel.enabled=true", want: "memoryLimit.dmem=true,memoryLimit.enabled=true"},
		"a sidecar that is no plugin":  {from: "amd.com/gpu", offer: limit, values: "extraContainers[0].name=logs"},
		"an added plugin": {from: "amd.com/gpu", offer: limit, values: "extraContainers[0].name=amd,extraContainers[0].volumeMounts[0].name=vendor",
			want: "memoryLimit.dmem=true,memoryLimit.enabled=true"},
		"a rule for another release": {from: "amd.com/gpu", offer: kill},
		"a standalone plugin":        {from: "nvidia.com/gpu", offer: limit, values: "standalone=true,vendors.nvidia.enabled=false", want: "memoryLimit.enabled=true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text := fmt.Sprintf("{version: v1, rules: [{from: %q, offer: [%s]}]}", tc.from, tc.offer)
			if got := askedFor(t, "--set-file", "config="+fileWith(t, text), "--set", tc.values); got != tc.want {
				t.Errorf("the chart asks for %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAConfigOfTheWrongShapeIsLeftToTheCheckJob(t *testing.T) {
	for _, text := range []string{
		"[a, b]", "rules: [", "rules:", "rules: [{from: nvidia.com/gpu, offer: [{replicas: 2, memoryLimit: }]}]",
		"rules: [3, null, [a], {offer: 4}, {from: {a: b}, via: [dra], offer: [null, x, {overuse: {}}]}]",
		"rules: [{from: nvidia.com/gpu, offer: [{replicas: 2, memoryLimit: 200%, overuse: reclam}]}]",
	} {
		if out, err := render(t, "--set-file", "config="+fileWith(t, text)); err != nil {
			t.Errorf("%s: %v\n%s", text, err, out)
		}
	}
}

func TestEachJobAndRightIsThereOnlyWhenItIsUsed(t *testing.T) {
	const (
		syncJob, uninstallJob = "post-upgrade", "post-delete"
		policyRight           = "validatingadmissionpolicies"
		classRight            = "[deviceclasses], verbs: [list, create"
	)
	for values, want := range map[string][]string{
		"":                                {syncJob, uninstallJob},
		"configSync.policies=null":        {syncJob, uninstallJob},
		"configSync.policies=true":        {syncJob, uninstallJob, policyRight},
		"dra.enabled=true":                {syncJob, uninstallJob, classRight},
		"dra.enabled=true,manifests=a: b": {syncJob, uninstallJob},
		"dra.enabled=true,configSync.policies=true":             {syncJob, uninstallJob, policyRight, classRight},
		"configSync.enabled=false":                              {uninstallJob},
		"configCheck.enabled=false":                             {},
		"configCheck.enabled=false,configSync.enabled=true":     {syncJob},
		"configCheck.enabled=false,uninstallCheck.enabled=true": {uninstallJob},
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			out, err := render(t, "--set", values)
			testkit.Must(t, err)
			for _, part := range []string{syncJob, uninstallJob, policyRight, classRight} {
				if has := strings.Contains(out, part); has != slices.Contains(want, part) {
					t.Errorf("that the chart has %s is %t", part, has)
				}
			}
		})
	}
}

func TestEachJobIsKeptLabelledAndPlacedLikeTheProxy(t *testing.T) {
	out, err := render(t, "--values", fileWith(t, `
podLabels: {team: a}
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
  {matchExpressions: [{key: pool, operator: Exists}]}, {matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}`))
	testkit.Must(t, err)
	var preferred []corev1.PreferredSchedulingTerm
	testkit.Must(t, yaml.Unmarshal([]byte(`
- {weight: 100, preference: {matchExpressions: [&linux {key: kubernetes.io/os, operator: In, values: [linux]}, {key: pool, operator: Exists}]}}
- {weight: 100, preference: {matchExpressions: [*linux], matchFields: [{key: metadata.name, operator: In, values: [a]}]}}`), &preferred))
	jobs := 0
	for document := range strings.SplitSeq(out, "\n---\n") {
		if !strings.Contains(document, "\nkind: Job\n") {
			continue
		}
		jobs++
		var job batchv1.Job
		testkit.Must(t, yaml.UnmarshalStrict([]byte(document), &job))
		if ttl := job.Spec.TTLSecondsAfterFinished; ttl == nil || *ttl != 900 || job.Annotations["helm.sh/hook-delete-policy"] != "before-hook-creation" {
			t.Errorf("%s is not kept for 15 minutes:\n%s", job.Name, document)
		}
		labels := map[string]string{"team": "a", "share-proxy.io/job": strings.TrimPrefix(job.Name, "gpus-share-proxy-")}
		if diff := cmp.Diff(labels, job.Spec.Template.Labels); diff != "" {
			t.Errorf("the labels of %s (-want +got):\n%s", job.Name, diff)
		}
		if diff := cmp.Diff(preferred, job.Spec.Template.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution); diff != "" {
			t.Errorf("the affinity of %s (-want +got):\n%s", job.Name, diff)
		}
	}
	if jobs != 3 {
		t.Errorf("found %d Jobs, want 3", jobs)
	}
}

// withNotesAsObject returns a copy of the chart that has its notes as an object, since helm template prints no notes.
func withNotesAsObject(t *testing.T) string {
	t.Helper()
	chart := t.TempDir()
	testkit.Must(t, os.CopyFS(chart, os.DirFS(chartDir)))
	asObject := fmt.Appendf(nil, `{{ define "notes" }}%s{{ end }}notes: {{ include "notes" . | toJson }}`, read(t, chartDir+"/templates/NOTES.txt"))
	testkit.Must(t, os.WriteFile(filepath.Join(chart, "templates/notes.yaml"), asObject, 0o644))
	return chart
}

func TestTheNotesAdvisePoliciesThatWouldRejectSomething(t *testing.T) {
	chart := withNotesAsObject(t)
	const capped = "rules: [{from: nvidia.com/gpu, offer: [{replicas: 2, maxPerContainer: 1}]}]"
	for name, tc := range map[string]struct {
		config, values string
		advised        bool
	}{
		"plain replicas":        {config: "rules: [{from: nvidia.com/gpu, offer: [{replicas: 2}]}]"},
		"maxPerContainer":       {config: capped, advised: true},
		"memory":                {config: "rules: [{from: nvidia.com/gpu, offer: [{memoryUnit: 1Gi}]}]", advised: true},
		"a limit":               {config: "rules: [{from: nvidia.com/gpu, offer: [{replicas: 2, memoryLimit: 100%}]}]", values: "memoryLimit.enabled=true", advised: true},
		"DRA":                   {config: "rules: [{from: nvidia.com/gpu, via: dra, offer: [{}]}]", values: "dra.enabled=true", advised: true},
		"NVIDIA's cap":          {config: "sharing: {timeSlicing: {failRequestsGreaterThanOne: true}}", advised: true},
		"that cap in a comment": {config: "sharing: {timeSlicing: {}} # failRequestsGreaterThanOne: true"},
		"policies that are on":  {config: capped, values: "configSync.policies=true"},
		"policies from git":     {config: capped, values: "manifests=a: b"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := renderFrom(t, chart, "--show-only", "templates/notes.yaml", "--set-file", "config="+fileWith(t, "version: v1\n"+tc.config), "--set", tc.values)
			testkit.Must(t, err)
			if strings.Contains(out, "set configSync.policies=true") != tc.advised || !strings.Contains(out, " job/gpus-share-proxy-sync") {
				t.Errorf("want the Job's log, and advice to be %t, in:\n%s", tc.advised, out)
			}
			if !strings.Contains(out, "spec.nodeName=NODE") || !strings.Contains(out, "app.kubernetes.io/instance=gpus)") {
				t.Errorf("want a command that finds the release's proxy on one node in:\n%s", out)
			}
		})
	}
}
