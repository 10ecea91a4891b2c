package overview

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fleet is a cluster whose ConfigMap has the revision "new". A command for one node gets the first.
type fleet struct {
	nodes      []*corev1.Node
	daemonSets []appsv1.DaemonSet
}

func (f fleet) EachNode(_ context.Context, _ string, visit func(*corev1.Node)) error {
	for _, node := range f.nodes {
		visit(node)
	}
	return nil
}

func (fleet) Verify(context.Context, ...*nodes.Node) error { return nil }

func (f fleet) VerifiedNode(context.Context, string) (nodes.Node, error) {
	return nodes.Read(f.nodes[0]), nil
}

func (fleet) ReadConfigs(_ context.Context, all ...*nodes.Node) error {
	for _, n := range all {
		n.ConfigSource = nodes.ConfigSource{Namespace: "gpu", Name: "proxy"}
		n.ConfigMapRevision = "new"
	}
	return nil
}

func (f fleet) ProxyDaemonSets(context.Context, string) ([]appsv1.DaemonSet, error) {
	return f.daemonSets, nil
}

func (fleet) Status(_ context.Context, _, _ string, format term.Format) ([]byte, error) {
	answers := map[term.Format]string{term.FormatText: "the proxy's own words\n", term.FormatJSON: `{"version": "v1"}`}
	return []byte(answers[format]), nil
}

// status returns both streams, as a terminal shows them.
func (f fleet) status(t *testing.T, o Options) string {
	t.Helper()
	var out strings.Builder
	testkit.Must(t, Run(t.Context(), f, o, &out, &out))
	return out.String()
}

func nodeRunning(name, revision string, problems int) *corev1.Node {
	s := fake.Summary(fake.Card(fake.Shared(0, 4)))
	s.ConfigRevision = revision
	s.Problems = problems
	return fake.Node(name, s)
}

func TestANodeWithAnOlderConfigSaysWhatToExpect(t *testing.T) {
	f := fleet{nodes: []*corev1.Node{nodeRunning("a", "old", 0), nodeRunning("b", "old", 1), nodeRunning("c", "new", 0), nodeRunning("d", "", 0)}}
	const wide = `NODE   SUMMARY                INDEX   ID      PRODUCT    STATE   RESOURCE               USED   FREE   LARGEST   CONFIG
a      current,older-config   0       GPU-0   Tesla T4   ok      nvidia.com/sharedgpu   0/4    4      -         old
b      current,older-config   0       GPU-0   Tesla T4   ok      nvidia.com/sharedgpu   0/4    4      -         old
c      current                0       GPU-0   Tesla T4   ok      nvidia.com/sharedgpu   0/4    4      -         new
d      current                0       GPU-0   Tesla T4   ok      nvidia.com/sharedgpu   0/4    4      -         -

TOTAL                  USED   FREE   LARGEST
nvidia.com/sharedgpu   0/16   16     -

Needs attention:
  - a: it runs the config old, and the ConfigMap gpu/proxy has new; the kubelet takes about a minute to deliver it
  - b: it runs the config old, and the ConfigMap gpu/proxy has new; the kubelet takes about a minute to deliver it, or the proxy has refused it
  - b: the proxy reports 1 problem; see kubectl share-proxy status b
`
	if diff := cmp.Diff(wide, f.status(t, Options{Format: term.FormatWide})); diff != "" {
		t.Error(diff)
	}
	const one = `Warning: a: it runs the config old, and the ConfigMap gpu/proxy has new; the kubelet takes about a minute to deliver it
the proxy's own words

Config revision: old
`
	if diff := cmp.Diff(one, f.status(t, Options{Node: "a", Format: term.FormatText})); diff != "" {
		t.Error(diff)
	}
}

func TestYAMLHasTheFleetOrOneNodeWithItsProxysReport(t *testing.T) {
	f := fleet{nodes: []*corev1.Node{nodeRunning("a", "old", 0)}}
	const start = `nodes:
- name: "a"
  summary: "current"
  configRevision: "old"
  configMapRevision: "new"
  olderConfig: true
`
	if got := f.status(t, Options{Format: term.FormatYAML}); !strings.HasPrefix(got, start) {
		t.Errorf("the fleet is:\n%s", got)
	}
	if got := f.status(t, Options{Node: "a", Format: term.FormatYAML}); !strings.HasPrefix(got, start) || !strings.Contains(got, "  live:\n    version: \"v1\"\n") {
		t.Errorf("the node is:\n%s", got)
	}
}

func nodeWithoutGPU(name string) *corev1.Node {
	s := fake.Summary()
	s.GPU = summary.GPUNone
	s.ConfigRevision = "old"
	return fake.Node(name, s)
}

func TestNodesWithoutAGPUShareOneLine(t *testing.T) {
	f := fleet{nodes: []*corev1.Node{nodeRunning("a", "new", 0), nodeWithoutGPU("b"), nodeWithoutGPU("c")}}
	f.nodes[2].Spec.Unschedulable = true
	const text = `NODE   SUMMARY   CARDS          RESOURCE               USED   FREE   LARGEST
a      current   1 x Tesla T4   nvidia.com/sharedgpu   0/4    4      -

TOTAL                  USED   FREE   LARGEST
nvidia.com/sharedgpu   0/4    4      -

2 nodes have no GPU for this install's plugins: b, c
`
	if diff := cmp.Diff(text, f.status(t, Options{Format: term.FormatText})); diff != "" {
		t.Error(diff)
	}
	if got := f.status(t, Options{Format: term.FormatWide}); strings.Count(got, "no GPU") != 2 {
		t.Errorf("wide should have a row for each:\n%s", got)
	}
	if got := f.status(t, Options{Format: term.FormatJSON}); strings.Count(got, `"noGPU": true`) != 2 {
		t.Errorf("the JSON should mark each:\n%s", got)
	}
	f.nodes = f.nodes[1:2]
	if diff := cmp.Diff("1 node has no GPU for this install's plugins: b\n", f.status(t, Options{Format: term.FormatText})); diff != "" {
		t.Error(diff)
	}
}

func TestAContainerThatFailsForLackOfAGPUNeedsAttention(t *testing.T) {
	n := nodes.Read(nodeWithoutGPU("a"))
	n.FailingContainer = "vendor"
	r := NewReport()
	r.Add(n)
	const want = `NODE   SUMMARY   CARDS                               RESOURCE   USED   FREE   LARGEST
a      current   no GPU for this install's plugins   -          -      -      -

Needs attention:
  - a: it has no GPU for this install's plugins, and the container vendor keeps failing there, which stops a rolling update; give the install a node selector
`
	if diff := cmp.Diff(want, r.Text()); diff != "" {
		t.Error(diff)
	}
}

func TestCleanupIsMentionedOnceEveryProxyHasGone(t *testing.T) {
	s := fake.Summary(fake.Card(fake.Shared(0, 4)))
	s.Stopped = true
	gone := fake.Node("a", s)
	for name, tc := range map[string]struct {
		nodes    []*corev1.Node
		selector string
		want     bool
	}{
		"all have gone":           {nodes: []*corev1.Node{gone, fake.Bare("b")}, want: true},
		"one still runs":          {nodes: []*corev1.Node{gone, nodeRunning("b", "new", 0)}},
		"a selector may hide one": {nodes: []*corev1.Node{gone}, selector: "pool=x"},
		"there never was one":     {nodes: []*corev1.Node{fake.Bare("b")}},
	} {
		got := fleet{nodes: tc.nodes}.status(t, Options{Selector: tc.selector, Format: term.FormatText})
		if strings.Contains(got, "kubectl share-proxy cleanup") != tc.want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}
