package cordoning

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// oneNode is a cluster whose summary has GPU-0. Its proxy, unless it is down, has GPU-new at the index 1.
type oneNode struct {
	node      *corev1.Node
	proxyDown bool
	writes    int
}

func newOneNode() *oneNode {
	return &oneNode{node: fake.Node("a", fake.Summary(fake.Card(fake.Shared(0, 4))))}
}

func (c *oneNode) VerifiedNode(context.Context, string) (nodes.Node, error) {
	return nodes.Read(c.node), nil
}

func (c *oneNode) Report(context.Context, string, string) (status.Report, error) {
	if c.proxyDown {
		return status.Report{}, errors.New("it is down")
	}
	return status.Report{Devices: []status.Device{{ID: "GPU-new", Index: new(1)}}}, nil
}

func (c *oneNode) EditNode(_ context.Context, _ string, _ kube.DryRun, decide func(*corev1.Node) (kube.NodeEdit, error)) error {
	edit, err := decide(c.node)
	c.writes += len(edit.Annotations)
	for key, value := range edit.Annotations {
		if value == nil {
			delete(c.node.Annotations, key)
		} else {
			c.node.Annotations[key] = *value
		}
	}
	return err
}

func TestCordon(t *testing.T) {
	withoutGPU := func(s *summary.Node) { s.Cards, s.GPU = []summary.Card{}, summary.GPUNone }
	for name, tc := range map[string]struct {
		card, want, err string
		proxyDown       bool
		summary         func(*summary.Node)
	}{
		"a current summary is enough":                   {card: "0", proxyDown: true, want: "GPU-0"},
		"the proxy knows a card that the summary lacks": {card: "1", want: "GPU-new"},
		"unless it is down":                             {card: "1", proxyDown: true, err: "the proxy cannot be asked: it is down"},
		"for all cards, the proxy is asked first":       {want: "GPU-new"},
		"and then the summary":                          {proxyDown: true, want: "GPU-0"},
		"also a stale one":                              {proxyDown: true, summary: func(s *summary.Node) { s.Stopped = true }, want: "GPU-0"},
		"but not one that omits cards":                  {proxyDown: true, summary: func(s *summary.Node) { s.Omitted = 2 }, err: "leaves out 2 devices, and the proxy cannot be asked"},
		"or has none":                                   {proxyDown: true, summary: func(s *summary.Node) { s.Cards = []summary.Card{} }, err: "shows no card"},
		"a node without a GPU":                          {proxyDown: true, summary: withoutGPU, err: "a has no GPU"},
		"unless the proxy has found one since":          {summary: withoutGPU, want: "GPU-new"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fake.Summary(fake.Card(fake.Shared(0, 4)))
			if tc.summary != nil {
				tc.summary(&s)
			}
			c := &oneNode{node: fake.Node("a", s), proxyDown: tc.proxyDown}
			_, _, err := Cordon(t.Context(), c, Target{Node: "a", Card: tc.card}, io.Discard, io.Discard)
			expect(t, c.node.Annotations[cordon.Annotation], err, tc.want, tc.err)
		})
	}
}

func TestARepeatedCommandSaysThatNothingChanged(t *testing.T) {
	c := newOneNode()
	target := Target{Node: "a", Card: "0"}
	var out strings.Builder
	for range 2 {
		testkit.Must(t, RunCordon(t.Context(), c, target, &out, &out))
	}
	for range 2 {
		testkit.Must(t, RunUncordon(t.Context(), c, target, &out))
	}
	const want = `card GPU-0 of node/a cordoned
card GPU-0 of node/a already cordoned
card GPU-0 of node/a uncordoned
card GPU-0 of node/a already uncordoned
`
	if _, left := c.node.Annotations[cordon.Annotation]; left || out.String() != want {
		t.Errorf("the annotation is left: %v; the output is:\n%s", left, &out)
	}
}

func TestARetryForAWholeNodeDoesNotWarnOfItsOwnCordon(t *testing.T) {
	c := newOneNode()
	var warnings strings.Builder
	for range 2 {
		testkit.Must(t, RunCordon(t.Context(), c, Target{Node: "a"}, io.Discard, &warnings))
	}
	if warnings.Len() > 0 {
		t.Errorf("got %q", &warnings)
	}
}

func TestARetryForAWholeNodeStillWarnsOfWhatUncordonWouldLift(t *testing.T) {
	c := newOneNode()
	c.node.Annotations[cordon.Annotation] = "GPU-in-repair,GPU-new"
	var warnings strings.Builder
	_, _, err := Cordon(t.Context(), c, Target{Node: "a"}, io.Discard, &warnings)
	if err != nil || c.writes != 0 || !strings.Contains(warnings.String(), "already had GPU-in-repair") {
		t.Errorf("got %v after %d writes, and the warnings %q", err, c.writes, &warnings)
	}
}

func TestAWholeNodeTakesOneWriteAndNamesWhatWasCordonedBefore(t *testing.T) {
	card := fake.Card(fake.Shared(0, 4))
	c := &oneNode{node: fake.Node("a", fake.Summary(card, card, card)), proxyDown: true}
	c.node.Annotations[cordon.Annotation] = "1,GPU-removed"
	var out strings.Builder
	testkit.Must(t, RunCordon(t.Context(), c, Target{Node: "a"}, &out, &out))
	for range 2 {
		testkit.Must(t, RunUncordon(t.Context(), c, Target{Node: "a"}, &out))
	}
	const want = `card GPU-0 of node/a cordoned
card GPU-1 of node/a already cordoned
card GPU-2 of node/a cordoned
Warning: the cordon already had 1, GPU-removed, which uncordon a would lift too; if a card is to stay out, uncordon the others one by one
card 1 of node/a uncordoned
card GPU-removed of node/a uncordoned
card GPU-0 of node/a uncordoned
card GPU-1 of node/a uncordoned
card GPU-2 of node/a uncordoned
no card of node/a is cordoned
`
	if _, left := c.node.Annotations[cordon.Annotation]; left || c.writes != 2 || out.String() != want {
		t.Errorf("after %d writes the annotation is left: %v; the output is:\n%s", c.writes, left, &out)
	}
}
