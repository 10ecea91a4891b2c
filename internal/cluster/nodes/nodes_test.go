package nodes

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

func TestASummaryIsJudgedByTheRestOfItsNode(t *testing.T) {
	type node = *corev1.Node
	for name, tc := range map[string]struct {
		summary func(*summary.Node)
		node    func(node)
		want    State
		reason  string
	}{
		"all agrees":           {want: Current},
		"the proxy has left":   {summary: func(s *summary.Node) { s.Stopped = true }, want: Stale, reason: "stopped"},
		"another boot":         {node: func(n node) { n.Status.NodeInfo.BootID = "later" }, want: Stale, reason: "rebooted"},
		"not Ready":            {node: func(n node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }, want: Stale, reason: "not Ready"},
		"the proxy was killed": {node: func(n node) { fake.SetCounts(n, fake.SharedGPU, 4, 0) }, want: Stale, reason: "none allocatable"},
		"also on a full node": {summary: func(s *summary.Node) { s.Cards[0].Offers[0] = fake.Shared(4, 0) },
			node: func(n node) { fake.SetCounts(n, fake.SharedGPU, 0, 0) }, want: Stale, reason: "none allocatable"},
		"DRA needs no count":     {summary: func(s *summary.Node) { s.Cards[0].Offers[0].Via = "dra" }, want: Current},
		"cut short":              {node: func(n node) { n.Annotations[summary.Annotation] = "{" }, want: Damaged, reason: "JSON"},
		"no key at all":          {node: func(n node) { clear(n.Annotations) }, want: Absent},
		"a label but no summary": {node: func(n node) { clear(n.Annotations); n.Labels[api.Prefix+"sharing"] = "true" }, want: Missing, reason: "admission policy"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fake.Summary(fake.Card(fake.Shared(1, 3)))
			if s.BootID = "first"; tc.summary != nil {
				tc.summary(&s)
			}
			n := fake.Node("a", s)
			if n.Status.NodeInfo.BootID = "first"; tc.node != nil {
				tc.node(n)
			}
			if got := Read(n); got.State != tc.want || !strings.Contains(got.Reason, tc.reason) {
				t.Errorf("got %s (%s), want %s (%s)", got.State, got.Reason, tc.want, tc.reason)
			}
		})
	}
}

func TestASummaryWithoutCardsIsCompleteOnlyOnANodeWithoutAGPU(t *testing.T) {
	for gpu, want := range map[string]bool{"": true, summary.GPUExpected: true, summary.GPUNone: false} {
		s := fake.Summary()
		s.GPU = gpu
		if got := Read(fake.Node("a", s)).Incomplete(); got != want {
			t.Errorf("with gpu %q, incomplete = %v, want %v", gpu, got, want)
		}
	}
}
