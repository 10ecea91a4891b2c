package cordoning

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// oneNode is a cluster whose summary has GPU-0. Its proxy, unless it is down, has GPU-new at the index 1.
type oneNode struct {
	node      *corev1.Node
	proxyDown bool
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
	for name, tc := range map[string]struct {
		card, want, err string
		proxyDown       bool
	}{
		"a current summary is enough":                   {card: "0", proxyDown: true, want: "GPU-0"},
		"the proxy knows a card that the summary lacks": {card: "1", want: "GPU-new"},
		"unless it is down":                             {card: "1", proxyDown: true, err: "the proxy cannot be asked: it is down"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newOneNode()
			c.proxyDown = tc.proxyDown
			_, err := Cordon(t.Context(), c, Target{Node: "a", Card: tc.card}, &strings.Builder{})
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
