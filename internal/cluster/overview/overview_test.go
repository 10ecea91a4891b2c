package overview

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

func TestTotalsCountOnlyCurrentSummaries(t *testing.T) {
	busy := fake.Summary(fake.Card(fake.Memory(10, 6), fake.Shared(0, 0)), fake.Card(fake.Memory(0, 0), fake.Shared(1, 0)))
	busy.Cards[1].Cordoned, busy.Cordon, busy.UnknownCordon, busy.Problems = true, []string{"GPU-1", "9"}, []string{"9"}, 1
	stopped := fake.Summary(fake.Card(fake.Memory(0, 16)))
	stopped.Stopped = true
	all := []*corev1.Node{fake.Node("a", busy), fake.Node("b", fake.Summary(fake.Card(fake.Memory(4, 12)))), fake.Node("c", stopped), fake.Bare("d")}
	all[0].Annotations[cordon.Annotation] = "GPU-1,9,\x1b"
	all[3].Annotations[summary.Annotation] = "{}"
	r := NewReport()
	for _, node := range all {
		r.Add(nodes.Read(node))
	}
	want := `NODE   SUMMARY   CARDS          RESOURCE                USED    FREE   LARGEST
a      current   2 x Tesla T4   nvidia.com/gpu-memory   10/32   6      6Gi
a      current   2 x Tesla T4   nvidia.com/sharedgpu    1/8     0      -
b      current   1 x Tesla T4   nvidia.com/gpu-memory   4/16    12     12Gi
c      stale     1 x Tesla T4   nvidia.com/gpu-memory   0/16    ?      -
d      damaged   -              -                       -       -      -

TOTAL                   USED    FREE   LARGEST
nvidia.com/gpu-memory   14/48   18     12Gi
nvidia.com/sharedgpu    1/8     0      -

Needs attention:
  - a: card 1 is cordoned
  - a: the cordon has \x1b, which the summary does not confirm yet
  - a: the cordon has 9, which names no card; remove it with uncordon
  - a: the proxy reports 1 problem; see kubectl share-proxy status a
  - c: the summary is stale: the proxy has stopped
  - d: the summary is damaged: it has no version
`
	if diff := cmp.Diff(want, r.Text()); diff != "" {
		t.Error(diff)
	}
}

func TestTheLargestBookingIsWhatOneContainerCanHaveOfOneCard(t *testing.T) {
	for name, tc := range map[string]struct {
		offer summary.Offer
		want  *int64
	}{
		"replicas book none":     {fake.Shared(0, 4), nil},
		"a full card has 0":      {fake.Memory(16, 0), new(int64(0))},
		"maxPerContainer bounds": {summary.Offer{Kind: "memory", UnitMiB: 100, Free: 9, MaxPerContainer: 4}, new(int64(400))},
		"slices add up":          {summary.Offer{Kind: "slices", UnitMiB: 4096, Free: 3}, new(int64(12288))},
	} {
		if diff := cmp.Diff(tc.want, loadOf(tc.offer).LargestMiB); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestEachNodeSaysWhyItsFiguresDoNotCount(t *testing.T) {
	via := func(via, movingTo string, o summary.Offer) summary.Offer {
		o.Via, o.MovingTo = via, movingTo
		return o
	}
	busy := fake.Summary(fake.Card(via(summary.ViaDRA, "", fake.Shared(4, 0))))
	busy.Cards[0].Overused = true
	moving := fake.Summary(fake.Card(via(summary.ViaMoving, summary.ViaDRA, fake.Shared(1, 0))))
	stopped := fake.Summary(fake.Card(fake.Shared(0, 4)))
	stopped.Stopped, stopped.Cards[0].Fault = true, summary.VendorAway
	drained, removed := fake.Node("c", fake.Summary(fake.Card(fake.Shared(0, 4)))), fake.Node("d", fake.Summary(fake.Card(fake.Shared(0, 4))))
	drained.Spec.Unschedulable = true
	removed.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	r := NewReport()
	for _, node := range []*corev1.Node{fake.Node("a", busy), fake.Node("b", moving), drained, removed, fake.Node("e", stopped)} {
		r.Add(nodes.Read(node))
	}
	want := `NODE   SUMMARY                 INDEX   ID      PRODUCT    STATE      RESOURCE                        USED   FREE   LARGEST
a      current                 0       GPU-0   Tesla T4   overused   nvidia.com/sharedgpu (DRA)      4/4    0      -
b      current,moving          0       GPU-0   Tesla T4   ok         nvidia.com/sharedgpu (moving)   1/4    0      -
c      current,unschedulable   0       GPU-0   Tesla T4   ok         nvidia.com/sharedgpu            0/4    -      -
d      current,unschedulable   0       GPU-0   Tesla T4   ok         nvidia.com/sharedgpu            0/4    -      -
e      stale                   0       GPU-0   Tesla T4   ?          nvidia.com/sharedgpu            0/4    ?      -

TOTAL                        USED   FREE   LARGEST
nvidia.com/sharedgpu (DRA)   4/4    0      -

Needs attention:
  - a: card 0 is overused, so its pods can run out of memory; see kubectl share-proxy status a
  - b: nvidia.com/sharedgpu is moving to DRA, and is left out of the totals until its old pods have ended; see kubectl share-proxy status b
  - c: it takes no new pod, and is left out of the totals: the whole node is cordoned
  - d: it takes no new pod, and is left out of the totals: the Cluster Autoscaler is removing the node
  - e: the summary is stale: the proxy has stopped
`
	if diff := cmp.Diff(want, r.Wide()); diff != "" {
		t.Error(diff)
	}
}

func TestLimitsOveruseAndPoliciesGetAColumnWhereAnOfferHasThem(t *testing.T) {
	limited := func(heldBy status.HeldBy) summary.Offer {
		o := fake.Shared(1, 3)
		o.LimitPercent, o.LimitHeldBy, o.Overuse = 400, heldBy, "reclaim"
		return o
	}
	mixed := fake.Summary(fake.Card(limited(status.HeldByDriver)), fake.Card(limited(status.HeldByKill)))
	mixed.Cards[0].LimitNotHeld = true
	r := NewReport()
	r.Add(nodes.Read(fake.Node("a", mixed)))
	r.Add(nodes.Read(fake.Node("b", fake.Summary(fake.Card(fake.Shared(0, 4))))))
	const footer = `
TOTAL                  USED   FREE   LARGEST
nvidia.com/sharedgpu   2/12   10     -

Needs attention:
  - a: card 0 has a pod whose memory limit nothing holds; see kubectl share-proxy status a
`
	const text = `NODE   SUMMARY   CARDS          RESOURCE               USED   FREE   LARGEST   LIMIT                       OVERUSE
a      current   2 x Tesla T4   nvidia.com/sharedgpu   2/8    6      -         400% (driver),400% (kill)   reclaim
b      current   1 x Tesla T4   nvidia.com/sharedgpu   0/4    4      -         -                           -
`
	if diff := cmp.Diff(text+footer, r.Text()); diff != "" {
		t.Error(diff)
	}
	r.Nodes[1].Cards[0].Offers[0].Policy = "packed"
	const wide = `NODE   SUMMARY   INDEX   ID      PRODUCT    STATE            RESOURCE               USED   FREE   LARGEST   LIMIT           OVERUSE   POLICY
a      current   0       GPU-0   Tesla T4   limit not held   nvidia.com/sharedgpu   1/4    3      -         400% (driver)   reclaim   -
a      current   1       GPU-1   Tesla T4   ok               nvidia.com/sharedgpu   1/4    3      -         400% (kill)     reclaim   -
b      current   0       GPU-0   Tesla T4   ok               nvidia.com/sharedgpu   0/4    4      -         -               -         packed
`
	if diff := cmp.Diff(wide+footer, r.Wide()); diff != "" {
		t.Error(diff)
	}
}
