package drain

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheReportOfADrain(t *testing.T) {
	const unlisted = "default/c may have a card that the proxy does not list"
	claimant := corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{{ResourceClaimName: new("mine")}}}
	for name, tc := range map[string]struct {
		given func(*node, *Options)
		// want has the cards, and then the outcomes of the pods.
		want, evicted, err string
	}{
		"all pods that have a card go, and no other": {
			want: "GPU-0 GPU-1 a:evicted b:evicted c:evicted", evicted: "A B C"},
		"one card": {
			given: func(_ *node, o *Options) { o.Card = "GPU-0" },
			want:  "GPU-0 a:evicted b:evicted", evicted: "A B"},
		"a bare pod on the last card stops the first eviction": {
			given: func(n *node, _ *Options) { n.pods[2].OwnerReferences = nil },
			want:  "GPU-0 GPU-1 a:not_tried b:not_tried c:needs_flag", err: "they stay cordoned until kubectl share-proxy uncordon n"},
		"the way back spares an earlier entry of the cordon": {
			given: func(n *node, _ *Options) { n.pods[2].OwnerReferences, n.earlierCordon = nil, "GPU-in-repair" },
			want:  "GPU-0 GPU-1 a:not_tried b:not_tried c:needs_flag", err: "stays cordoned until kubectl share-proxy uncordon n CARD"},
		"one card on each front end": {
			given: func(n *node, _ *Options) {
				n.holders, n.allocated = []string{"default/a"}, map[string]string{"mine": "GPU-0"}
				n.pods[1].Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: new("mine")}}
			}, want: "GPU-0 GPU-1 a:evicted b:evicted c:evicted", evicted: "A B C"},
		"a pod without a hold may have a card that is not listed": {
			given: func(n *node, _ *Options) { n.elsewhere = nil },
			want:  "GPU-0 GPU-1 a:evicted b:evicted c:unproven", evicted: "A B", err: unlisted},
		"also under a former name": {
			given: func(n *node, _ *Options) {
				n.elsewhere, n.formerNames, n.pods[2].Spec = nil, []string{"amd.com/gpu"}, fake.Pod("c", "amd.com/gpu", "1").Spec
			}, want: "GPU-0 GPU-1 a:evicted b:evicted c:unproven", evicted: "A B", err: unlisted},
		"or through a claim": {
			given: func(n *node, _ *Options) { n.elsewhere, n.unpublished, n.pods[2].Spec = nil, "mine", claimant },
			want:  "GPU-0 GPU-1 a:evicted b:evicted c:unproven", evicted: "A B", err: unlisted},
		"but not through another driver's": {
			given: func(n *node, _ *Options) { n.elsewhere, n.pods[2].Spec = nil, claimant },
			want:  "GPU-0 GPU-1 a:evicted b:evicted", evicted: "A B"},
		"nor under another plugin's name": {
			given: func(n *node, _ *Options) { n.elsewhere, n.pods[2].Spec = nil, fake.Pod("c", "amd.com/gpu", "1").Spec },
			want:  "GPU-0 GPU-1 a:evicted b:evicted", evicted: "A B"},
		"nor before it is admitted": {
			given: func(n *node, _ *Options) { n.elsewhere, n.pods[2].Status.Phase = nil, corev1.PodPending },
			want:  "GPU-0 GPU-1 a:evicted b:evicted", evicted: "A B"},
		"nor after it has ended": {
			given: func(n *node, _ *Options) { n.elsewhere, n.pods[2].Status.Phase = nil, corev1.PodSucceeded },
			want:  "GPU-0 GPU-1 a:evicted b:evicted", evicted: "A B"},
		"a DaemonSet's pod stays": {
			given: func(n *node, o *Options) { n.pods[0].OwnerReferences[0].Kind, o.IgnoreDaemonSets = "DaemonSet", true },
			want:  "GPU-0 GPU-1 a:stays b:evicted c:evicted", evicted: "B C"},
		"a budget outlasts the timeout": {
			given: func(n *node, _ *Options) { n.budgetUntil = time.Now().Add(time.Hour) },
			want:  "GPU-0 GPU-1 a:blocked b:blocked c:blocked", err: "--timeout"},
		"a pod does not end": {
			given: func(n *node, _ *Options) { n.pods[0].DeletionTimestamp = new(metav1.Now()) },
			want:  "GPU-0 GPU-1 a:terminating b:evicted c:evicted", evicted: "B C", err: "waiting for default/a"},
		"a pod in doubt is spared": {
			given: func(n *node, o *Options) { n.holders, o.Card = []string{"default/c"}, "GPU-0" },
			want:  "GPU-0 c:unproven", err: "an earlier pod"},
		"a dry run": {
			given: func(_ *node, o *Options) { o.DryRun = kube.DryRunServer },
			want:  "GPU-0 GPU-1 a:would_evict b:would_evict c:would_evict"},
		"a failure before the cordon": {
			given: func(_ *node, o *Options) { o.Node = "typo" }, err: "no such node"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode()
				withoutCard := podCalled("cpu")
				withoutCard.Spec, withoutCard.OwnerReferences = corev1.PodSpec{}, nil
				n.pods = append(n.pods, withoutCard)
				o := Options{Target: cordoning.Target{Node: "n", DryRun: kube.DryRunNone}, Timeout: time.Minute, Format: term.FormatJSON}
				if tc.given != nil {
					tc.given(n, &o)
				}
				var out, progress strings.Builder
				err := Run(t.Context(), n, o, &out, &progress)
				var report Report
				testkit.Must(t, json.Unmarshal([]byte(out.String()), &report))
				if got, evicted := brief(report), strings.Join(n.evicted, " "); got != tc.want || evicted != tc.evicted {
					t.Errorf("got %q and evicted %q, want %q and %q", got, evicted, tc.want, tc.evicted)
				}
				fails := tc.err != ""
				if (err != nil) != fails || report.Drained == fails || !strings.Contains(report.Error, tc.err) || strings.Contains(out.String(), "null") {
					t.Errorf("want the error %q; got %v and:\n%s", tc.err, err, &out)
				}
				if strings.Contains(progress.String(), "drained") == fails {
					t.Errorf("the progress is:\n%s", &progress)
				}
			})
		})
	}
}

func brief(r Report) string {
	var words []string
	for _, card := range r.Cards {
		words = append(words, card.ID)
	}
	for _, pod := range r.Pods {
		words = append(words, fmt.Sprintf("%s:%s", strings.TrimPrefix(pod.Name, "default/"), pod.Outcome))
	}
	return strings.Join(words, " ")
}

func TestOutcomesFollowThePods(t *testing.T) {
	a, b, c := new(podCalled("a")), new(podCalled("b")), new(podCalled("c"))
	o := outcomes{}
	o.update([]*corev1.Pod{a}, []*corev1.Pod{b, c})
	o.set(a, outcomeBlocked, "the budget")
	// The blocked pod has finished, one of those in doubt has the card, and the other has not.
	o.update([]*corev1.Pod{b}, nil)
	if got, want := brief(Report{Pods: o.sorted()}), "a:ended b:not_tried"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
