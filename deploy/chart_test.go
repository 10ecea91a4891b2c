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

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// render returns all that helm template prints for the chart. The test is skipped without Helm.
func render(t *testing.T, flags ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm to render the chart")
	}
	out, err := exec.Command("helm", append([]string{"template", "gpus", "helm/share-proxy", "--kube-version", "1.30.0"}, flags...)...).CombinedOutput()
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
		"a rule for another release":   {from: "amd.com/gpu", offer: kill},
		"a standalone plugin":          {from: "nvidia.com/gpu", offer: limit, values: "standalone=true,vendors.nvidia.enabled=false", want: "memoryLimit.enabled=true"},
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
	for _, text := range []string{"[a, b]", "rules: [", "rules:", "rules: [3, null, [a], {offer: 4}, {from: {a: b}, via: [dra], offer: [null, x, {overuse: {}}]}]"} {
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
		checksObjects         = `"--check"`
	)
	for values, want := range map[string][]string{
		"":                                {syncJob, uninstallJob, policyRight, checksObjects},
		"dra.enabled=true":                {syncJob, uninstallJob, policyRight, classRight, checksObjects},
		"dra.enabled=true,manifests=a: b": {syncJob, uninstallJob},
		"dra.enabled=true,configSync.policies=false":            {syncJob, uninstallJob, classRight, checksObjects},
		"configSync.enabled=false":                              {uninstallJob},
		"configCheck.enabled=false":                             {},
		"configCheck.enabled=false,configSync.enabled=true":     {syncJob, policyRight},
		"configCheck.enabled=false,uninstallCheck.enabled=true": {uninstallJob},
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			out, err := render(t, "--set", values)
			testkit.Must(t, err)
			for _, part := range []string{syncJob, uninstallJob, policyRight, classRight, checksObjects} {
				if has := strings.Contains(out, part); has != slices.Contains(want, part) {
					t.Errorf("that the chart has %s is %t", part, has)
				}
			}
		})
	}
}
