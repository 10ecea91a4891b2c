package overview

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func daemonSetOf(t *testing.T, podSpec string) []appsv1.DaemonSet {
	t.Helper()
	set := appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "gpu", Name: "proxy"}}
	testkit.Must(t, yaml.UnmarshalStrict([]byte(podSpec), &set.Spec.Template.Spec))
	return []appsv1.DaemonSet{set}
}

func TestAnInstallThatSelectsNoNodeSaysWhy(t *testing.T) {
	const (
		label   = "; for each GPU node, run: kubectl label node NODE "
		noMatch = ": none matches its nodeSelector and affinity; see kubectl get daemonset --namespace gpu proxy -o yaml"
	)
	requiring := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	plain := fake.Bare("plain")
	plain.Labels = map[string]string{corev1.LabelOSStable: "linux", "pool": "cpu"}
	plain.Spec.Taints = []corev1.Taint{
		{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule},
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute},
	}
	tainted := fake.Bare("tainted")
	tainted.Labels = map[string]string{corev1.LabelOSStable: "linux", "pool": "gpu"}
	tainted.Spec.Taints = []corev1.Taint{{Key: "team", Value: "ml", Effect: corev1.TaintEffectNoSchedule}}
	for name, tc := range map[string]struct{ spec, why string }{
		"a nodeSelector": {`nodeSelector: {kubernetes.io/os: linux, share-proxy.io/enabled: "true"}`, label + "share-proxy.io/enabled=true --overwrite"},
		"the first of several terms": {
			requiring(`{matchExpressions: [{key: a, operator: In, values: ["1", "2"]}]}, {matchExpressions: [{key: b, operator: Exists}]}`), label + "a=1 --overwrite"},
		"both together": {"nodeSelector: {b: c}\n" + requiring(`{matchExpressions: [{key: a, operator: Exists}]}`), label + "a=true b=c --overwrite"},
		"a taint": {"nodeSelector: {pool: gpu}",
			": those with its labels are tainted team=ml:NoSchedule; add that of the GPU nodes to its tolerations"},
		"a label that is the kubelet's": {"nodeSelector: {kubernetes.io/arch: amd64, a: b}", noMatch},
		"no label would help":           {requiring(`{matchExpressions: [{key: pool, operator: DoesNotExist}]}`), noMatch},
		"the taint is tolerated":        {spec: "{nodeSelector: {pool: gpu}, tolerations: [{key: team, operator: Exists}]}"},
		"it is cordoned and down":       {spec: "nodeSelector: {pool: cpu}"},
	} {
		want := "Found 2 nodes, and none with a label or annotation of share-proxy.\n"
		if tc.why != "" {
			want += "\nNeeds attention:\n  - the DaemonSet gpu/proxy selects no node" + tc.why + "\n"
		}
		f := fleet{nodes: []*corev1.Node{plain, tainted}, daemonSets: daemonSetOf(t, tc.spec)}
		if diff := cmp.Diff(want, f.status(t, Options{Format: term.FormatText})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAnEmptyInstallIsMentionedWhateverOtherInstallsDo(t *testing.T) {
	labelled := fake.Bare("a")
	labelled.Labels["share-proxy.io/replicas"] = "4"
	for _, node := range []*corev1.Node{labelled, nodeRunning("b", "new", 0), nodeWithoutGPU("c")} {
		f := fleet{nodes: []*corev1.Node{node}, daemonSets: daemonSetOf(t, "nodeSelector: {pool: gpu}")}
		for _, format := range []term.Format{term.FormatText, term.FormatWide, term.FormatJSON} {
			if got := f.status(t, Options{Format: format}); !strings.Contains(got, "kubectl label node NODE pool=gpu") {
				t.Errorf("the label is not mentioned:\n%s", got)
			}
		}
	}
}

func TestTaintsAreMentionedWhileEveryProxyIsIdle(t *testing.T) {
	const line = "the DaemonSet gpu/proxy has found no GPU, and is kept off the nodes that are tainted team=ml:NoSchedule; " +
		"if those have GPUs, add their taint to its tolerations"
	idle := nodeWithoutGPU("idle")
	tainted := fake.Bare("tainted")
	tainted.Spec.Taints = []corev1.Taint{{Key: "team", Value: "ml", Effect: corev1.TaintEffectNoSchedule}}
	for name, tc := range map[string]struct {
		nodes    []*corev1.Node
		selector string
		want     string
	}{
		"every proxy is idle":         {nodes: []*corev1.Node{idle, tainted}, want: line},
		"one has a GPU":               {nodes: []*corev1.Node{idle, tainted, nodeRunning("a", "new", 0)}},
		"none has started yet":        {nodes: []*corev1.Node{fake.Bare("a"), tainted}},
		"no node is tainted":          {nodes: []*corev1.Node{idle}},
		"only some nodes were chosen": {nodes: []*corev1.Node{idle, tainted}, selector: "pool=cpu"},
	} {
		f := fleet{nodes: tc.nodes, daemonSets: daemonSetOf(t, "{}")}
		f.daemonSets[0].Status.DesiredNumberScheduled = 1
		_, got, _ := strings.Cut(f.status(t, Options{Format: term.FormatText, Selector: tc.selector}), "Needs attention:\n  - ")
		if strings.TrimSpace(got) != tc.want {
			t.Errorf("%s: what needs attention is %q, want %q", name, got, tc.want)
		}
	}
}
