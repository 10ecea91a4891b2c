package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const withController = "controller.enabled=true,podStatus.enabled=true"

// podOf returns the pod of a template's DaemonSet or Deployment.
func podOf(t *testing.T, chart, template string, flags ...string) corev1.PodTemplateSpec {
	t.Helper()
	out, err := renderFrom(t, chart, append(flags, "--set", withController, "--show-only", "templates/"+template)...)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var workload appsv1.Deployment
	testkit.Must(t, yaml.Unmarshal([]byte(out), &workload))
	return workload.Spec.Template
}

func TestTheControllerNeedsThePodAnnotation(t *testing.T) {
	const lacking = "controller.enabled=true,podWatch.enabled=false"
	asked := askedFor(t, "--set", lacking)
	if want := "podStatus.enabled=true,podWatch.enabled=true"; asked != want {
		t.Errorf("the chart asks for %q, want %q", asked, want)
	}
	if more := askedFor(t, "--set", lacking, "--set", asked); more != "" {
		t.Errorf("then it asks for %q", more)
	}
}

func TestTheControllersValuesReachItsPod(t *testing.T) {
	pod := podOf(t, chartDir, "controller.yaml", "--values", fileWith(t, `
imagePullSecrets: [{name: registry}]
podLabels: {team: a, app.kubernetes.io/name: other}
controller:
  dryRun: true
  wait: 1m30s
  maxEvictionsPerHour: 0
  resources: {requests: {memory: null}}
  nodeSelector: {pool: system}
  affinity: {podAntiAffinity: {}}
  priorityClassName: ""`))
	container := pod.Spec.Containers[0]
	for name, diff := range map[string]string{
		"flags":                         cmp.Diff([]string{"--dry-run=true", "--wait=1m30s", "--max-evictions-per-hour=0"}, container.Args),
		"labels":                        cmp.Diff(map[string]string{"team": "a", "app.kubernetes.io/name": "share-proxy-controller"}, pod.Labels),
		"node selector":                 cmp.Diff(map[string]string{"pool": "system", "kubernetes.io/os": "linux"}, pod.Spec.NodeSelector),
		"affinity":                      cmp.Diff(&corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}, pod.Spec.Affinity),
		"secrets":                       cmp.Diff([]corev1.LocalObjectReference{{Name: "registry"}}, pod.Spec.ImagePullSecrets),
		"priority":                      cmp.Diff("", pod.Spec.PriorityClassName),
		"GOMEMLIMIT, without a request": cmp.Diff([]corev1.EnvVar(nil), container.Env),
	} {
		if diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// helm upgrade --reuse-values takes the old chart's values in place of the new one's defaults.
func TestTheControllerKeepsItsDefaultsUnderAnEarlierReleasesValues(t *testing.T) {
	chart := t.TempDir()
	testkit.Must(t, os.CopyFS(chart, os.DirFS(chartDir)))
	testkit.Must(t, os.WriteFile(filepath.Join(chart, "values.yaml"), read(t, "../test/e2e/testdata/first-release-values.yaml"), 0o644))
	got := podOf(t, chart, "controller.yaml", "--set", "podWatch.enabled=true")
	if diff := cmp.Diff(podOf(t, chartDir, "controller.yaml"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheProxyAndTheControllerTolerateAReservedNodeBesideTheUsersTaints(t *testing.T) {
	values := fileWith(t, "{tolerations: &own [{key: pool, operator: Exists}], controller: {tolerations: *own}}")
	want := []corev1.Toleration{
		{Key: "pool", Operator: corev1.TolerationOpExists},
		{Key: reservation.TaintKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	}
	for _, template := range []string{"daemonset.yaml", "controller.yaml"} {
		if diff := cmp.Diff(want, podOf(t, chartDir, template, "--values", values).Spec.Tolerations); diff != "" {
			t.Errorf("%s (-want +got):\n%s", template, diff)
		}
	}
}

func TestTheControllersPolicyFollowsItsNamespace(t *testing.T) {
	out, err := render(t, "--set", withController, "--namespace", "accelerators")
	testkit.Must(t, err)
	if want := "== 'system:serviceaccount:accelerators:share-proxy-controller'"; !strings.Contains(out, want) {
		t.Errorf("no policy has %s", want)
	}
}

func TestTheChartNamesABadValueOfTheController(t *testing.T) {
	for _, value := range []string{"wait=30", "wait=-1s", "wait=1d", "replicas=0", "maxEvictionsPerHour=-1", "dryRun=yes", "dryrun=true"} {
		key, _, _ := strings.Cut(value, "=")
		if out, err := render(t, "--set", withController, "--set", "controller."+value); err == nil || !strings.Contains(out, key) {
			t.Errorf("controller.%s gave %v:\n%.300s", value, err, out)
		}
	}
}

func TestTheNotesSayWhatTheControllerLacks(t *testing.T) {
	const (
		usage, kubernetes = "set usage.enabled=true", "need Kubernetes 1.36"
		policies, flag    = "For those,\\nset configSync.policies=true", "manifests --controller"
		syncJob, dryRun   = "set configSync.enabled=true,configSync.policies=true", "reason=WouldEvictForRoom"
	)
	chart := withNotesAsObject(t)
	for name, tc := range map[string]struct{ version, values, want string }{
		"nothing":           {version: "1.36.0-gke.1", values: "usage.enabled=true,configSync.policies=true"},
		"usage":             {version: "1.36.0", values: "configSync.policies=true", want: usage},
		"a new Kubernetes":  {version: "1.35.9", values: "usage.enabled=true,configSync.policies=true", want: kubernetes},
		"the policies":      {version: "1.37.0", values: "usage.enabled=true", want: policies},
		"the sync Job":      {version: "1.37.0", values: "usage.enabled=true,configSync.enabled=false", want: syncJob},
		"policies from git": {version: "1.37.0", values: "usage.enabled=true,manifests=a: b", want: flag},
		"a real run":        {version: "1.37.0", values: "usage.enabled=true,configSync.policies=true,controller.dryRun=true", want: dryRun},
		"no controller":     {version: "1.30.0", values: "controller.enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := renderFrom(t, chart, "--show-only", "templates/notes.yaml", "--kube-version", tc.version, "--set", withController, "--set", tc.values)
			testkit.Must(t, err)
			for _, advice := range []string{usage, kubernetes, policies, flag, syncJob, dryRun} {
				if has := strings.Contains(out, advice); has != (advice == tc.want) {
					t.Errorf("that the notes have %q is %t:\n%s", advice, has, out)
				}
			}
		})
	}
}
