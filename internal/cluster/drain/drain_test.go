package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/cordoning"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
)

// node has the pods a and b on the card to drain, and c on another. A pod's UID is its name in capitals.
type node struct {
	pods            []corev1.Pod
	holders, claims []string
	cordonedAt      time.Time
	// earlierCordon is the annotation before the drain.
	earlierCordon string
	// otherCordoned is set if the other card is cordoned too.
	otherCordoned bool
	// uids has those that the proxy gives for the holders of the card.
	uids map[string]string
	// elsewhere are the holders of the other card.
	elsewhere []status.Pod
	// allocated has the card that the scheduler gave a claim, if the slices show it.
	allocated map[string]string
	// unpublished is a claim of share-proxy whose device no slice has.
	unpublished string
	// formerNames are those of the Node's summary.
	formerNames []string
	// The proxy lists no device from awayFrom until awayUntil.
	awayFrom, awayUntil time.Time
	// budgetUntil is when evictions begin to succeed.
	budgetUntil time.Time
	// ended is called when a pod has been evicted, and by default releases its hold.
	ended   func(name string)
	evicted []string
}

func podCalled(name string) corev1.Pod {
	pod := fake.Pod(name, fake.SharedGPU, "1")
	pod.UID, pod.Status.Phase = types.UID(strings.ToUpper(name)), corev1.PodRunning
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
	return *pod
}

func newNode() *node {
	n := &node{pods: []corev1.Pod{podCalled("a"), podCalled("b"), podCalled("c")}, holders: []string{"default/a", "default/b"}}
	n.elsewhere = []status.Pod{{Name: "default/c", Slots: 1}}
	n.ended = func(name string) {
		n.holders = slices.DeleteFunc(n.holders, func(h string) bool { return h == "default/"+name })
		n.elsewhere = slices.DeleteFunc(n.elsewhere, func(h status.Pod) bool { return h.Name == "default/"+name })
	}
	return n
}

func (n *node) VerifiedNode(_ context.Context, name string) (nodes.Node, error) {
	if name != "n" {
		return nodes.Node{}, errors.New("no such node")
	}
	return nodes.Node{Summary: summary.Node{FormerNames: n.formerNames}}, nil
}

func (n *node) EditNode(_ context.Context, name string, _ kube.DryRun, decide func(*corev1.Node) (kube.NodeEdit, error)) error {
	object := fake.Bare(name)
	object.Annotations[cordon.Annotation] = n.earlierCordon
	edit, err := decide(object)
	n.otherCordoned = strings.Contains(*edit.Annotations[cordon.Annotation], "GPU-1")
	return err
}

func (n *node) Report(context.Context, string, string) (status.Report, error) {
	if time.Now().After(n.awayFrom) && time.Now().Before(n.awayUntil) {
		return status.Report{}, nil
	}
	var holders []status.Pod
	for _, name := range n.holders {
		holders = append(holders, status.Pod{Name: name, UID: n.uids[name], Slots: 1})
	}
	return status.Report{Resources: []status.Resource{{Name: fake.SharedGPU}}, Devices: []status.Device{
		{ID: "GPU-0", Cordoned: !time.Now().Before(n.cordonedAt), Claims: n.claims, Offers: []status.Offer{{Name: fake.SharedGPU, Pods: holders}}},
		{ID: "GPU-1", Cordoned: n.otherCordoned, Offers: []status.Offer{{Name: fake.SharedGPU, Pods: n.elsewhere}}},
	}}, nil
}

func (n *node) PodsOn(context.Context, string) ([]corev1.Pod, error) {
	return slices.Clone(n.pods), nil
}

func (n *node) ClaimedDevices(_ context.Context, _, _, claim string) (sets.Set[string], error) {
	if claim == n.unpublished {
		return sets.New("lost"), nil
	}
	return sets.New(strings.Fields(n.allocated[claim])...), nil
}

func (n *node) AllocatedTo(_ context.Context, _, _, claim string) ([]string, error) {
	return strings.Fields(n.allocated[claim]), nil
}

func (n *node) Evict(_ context.Context, pod *corev1.Pod, _ int64, dryRun kube.DryRun) error {
	switch {
	case dryRun == kube.DryRunClient:
	case time.Now().Before(n.budgetUntil):
		return apierrors.NewTooManyRequests("the budget", 0)
	case dryRun == kube.DryRunServer:
	case time.Now().Before(n.cordonedAt):
		return errors.New("the card is not cordoned yet")
	default:
		n.evicted = append(n.evicted, string(pod.UID))
		n.pods = slices.DeleteFunc(n.pods, func(p corev1.Pod) bool { return p.UID == pod.UID })
		n.ended(pod.Name)
	}
	return nil
}

func TestDrain(t *testing.T) {
	after := func(d time.Duration) time.Time { return time.Now().Add(d) }
	claim := []corev1.PodResourceClaim{{ResourceClaimName: new("both")}}
	for name, tc := range map[string]struct {
		given          func(*node, *Options)
		evicted, shows string
		fails          bool
	}{
		"only the card's pods go": {evicted: "A B", shows: "card GPU-0 of node/n drained"},
		"a bare pod on another card does not matter": {
			given: func(n *node, _ *Options) { n.pods[2].OwnerReferences = nil }, evicted: "A B"},
		"a bare pod on the card stops all": {
			given: func(n *node, _ *Options) { n.pods[1].OwnerReferences = nil }, fails: true, shows: "(--force evicts them): default/b"},
		"unless it is forced": {
			given: func(n *node, o *Options) { n.pods[1].OwnerReferences, o.Force = nil, true }, evicted: "A B"},
		"an emptyDir needs its flag": {
			given: func(n *node, _ *Options) {
				n.pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			}, fails: true, shows: "--delete-emptydir-data"},
		"a DaemonSet's pod needs its flag": {
			given: func(n *node, _ *Options) { n.pods[0].OwnerReferences[0].Kind = "DaemonSet" }, fails: true, shows: "--ignore-daemonsets"},
		"and then stays": {
			given:   func(n *node, o *Options) { n.pods[0].OwnerReferences[0].Kind, o.IgnoreDaemonSets = "DaemonSet", true },
			evicted: "B", shows: "stay on the card: default/a"},
		"the cordon comes first": {
			given: func(n *node, _ *Options) { n.cordonedAt = after(3 * time.Second) }, evicted: "A B"},
		"a proxy that ignores the cordon": {
			given: func(n *node, _ *Options) { n.cordonedAt = after(time.Hour) }, fails: true, shows: "has not taken in the cordon"},
		"a budget is waited for": {
			given: func(n *node, _ *Options) { n.budgetUntil = after(time.Minute) }, evicted: "A B", shows: "cannot be evicted yet"},
		"until the timeout": {
			given: func(n *node, _ *Options) { n.budgetUntil = after(time.Hour) }, fails: true, shows: "gave up waiting for default/a, default/b: "},
		"a holder known by its UID": {
			given: func(n *node, _ *Options) { n.holders = []string{"uid:B"} }, evicted: "B"},
		"a pod that is being admitted is waited for": {
			given: func(n *node, _ *Options) { n.holders, n.pods[0].Status.Phase = []string{""}, corev1.PodPending },
			fails: true, shows: "gave up waiting for default/a to be admitted"},
		"a hold whose pod is not known fails it": {
			given: func(n *node, _ *Options) { n.holders = []string{""} }, fails: true, shows: "cannot name a holder"},
		"one whose pod has gone is only reported": {
			given: func(n *node, _ *Options) { n.holders = []string{"default/gone"} }, shows: "still holds the card for default/gone"},
		"a successor of the same name is spared": {
			given: func(n *node, _ *Options) {
				n.ended = func(name string) {
					n.pods = append(n.pods, podCalled(name))
					n.pods[len(n.pods)-1].UID += "2"
					n.elsewhere = append(n.elsewhere, status.Pod{Name: "default/" + name, Slots: 1})
				}
			}, evicted: "A B"},
		"so is one that came before the drain, by its UID": {
			given: func(n *node, _ *Options) {
				n.holders, n.uids = []string{"default/a", "default/c"}, map[string]string{"default/a": "A", "default/c": "earlier"}
			}, evicted: "A", shows: "still holds the card for default/c"},
		"without a UID it is spared in doubt": {
			given:   func(n *node, _ *Options) { n.holders = []string{"default/a", "default/c"} },
			evicted: "A", fails: true, shows: "whether default/c or an earlier pod"},
		"also while its own hold has no name": {
			given: func(n *node, _ *Options) { n.holders, n.elsewhere[0].Name = []string{"default/c"}, "" },
			fails: true, shows: "whether default/c or an earlier pod"},
		"or it is not admitted yet": {
			given: func(n *node, _ *Options) {
				n.holders, n.elsewhere, n.pods[2].Status.Phase = []string{"default/c"}, nil, corev1.PodPending
			}, fails: true, shows: "gave up waiting for default/c to be admitted"},
		"or it asks for another name": {
			given:   func(n *node, _ *Options) { n.pods[0].Spec = fake.Pod("a", "example.com/fpga", "1").Spec },
			evicted: "B", shows: "still holds the card for default/a"},
		"a pod that has the card only in an init container goes": {
			given: func(n *node, _ *Options) {
				n.pods[0].Spec = corev1.PodSpec{InitContainers: n.pods[0].Spec.Containers}
			}, evicted: "A B"},
		"a pod on two cards goes, with no UID either": {
			given: func(n *node, _ *Options) {
				n.holders, n.pods[2].Spec = []string{"default/c"}, fake.Pod("c", fake.SharedGPU, "2").Spec
			}, evicted: "C"},
		"a claim whose namesake is still prepared on the card is spared": {
			given: func(n *node, _ *Options) {
				n.claims, n.allocated, n.pods[2].Spec.ResourceClaims = []string{"default/both"}, map[string]string{"both": "GPU-1"}, claim
			}, shows: "still holds the card for the claim default/both"},
		"a prepared claim without a pod is reported": {
			given: func(n *node, _ *Options) { n.claims = []string{"default/left"} }, shows: "Warning: the proxy still holds the card for the claim default/left"},
		"also by a dry run": {
			given: func(n *node, o *Options) { n.claims, o.DryRun = []string{"default/left"}, kube.DryRunClient }, shows: "the claim default/left"},
		"a dry run on the server meets the budget": {
			given: func(n *node, o *Options) { n.budgetUntil, o.DryRun = after(time.Hour), kube.DryRunServer },
			fails: true, shows: "pod default/a would be blocked: the budget"},
		"a pod without devices is spared, whatever the proxy says": {
			given: func(n *node, _ *Options) { n.pods[0].Spec.Containers = nil }, evicted: "B"},
		"every pod of a claim goes": {
			given: func(n *node, _ *Options) {
				n.holders, n.claims = []string{"default/a"}, []string{"default/both"}
				n.pods[0].Spec.ResourceClaims, n.pods[1].Spec.ResourceClaims = claim, claim
			}, evicted: "A B"},
		"replacements that share the claim are not chased": {
			given: func(n *node, _ *Options) {
				n.holders, n.claims, n.pods[0].Spec.ResourceClaims = nil, []string{"default/both"}, claim
				n.ended = func(string) {
					n.pods = append(n.pods, podCalled("d"))
					n.pods[len(n.pods)-1].Spec.ResourceClaims = claim
				}
			}, evicted: "A", fails: true, shows: "the new pod default/d has a claim"},
		"a new pod that holds the card fails it": {
			given: func(n *node, _ *Options) {
				n.holders, n.uids = []string{"default/a"}, map[string]string{"default/d": "D"}
				n.ended = func(string) { n.pods, n.holders = append(n.pods, podCalled("d")), []string{"default/d"} }
			}, evicted: "A", fails: true, shows: "the new pod default/d has got the card"},
		"also if only its name shows that": {
			given: func(n *node, _ *Options) {
				n.holders = []string{"default/a"}
				n.ended = func(string) { n.pods, n.holders = append(n.pods, podCalled("d")), []string{"default/d"} }
			}, evicted: "A", fails: true, shows: "the new pod default/d has got the card"},
		"a pod whose claim is not prepared yet goes too": {
			given: func(n *node, _ *Options) {
				n.holders, n.allocated = nil, map[string]string{"both": "GPU-0", "other": "GPU-1"}
				n.pods[1].Spec.ResourceClaims, n.pods[2].Spec.ResourceClaims = claim, []corev1.PodResourceClaim{{ResourceClaimName: new("other")}}
			}, evicted: "B"},
		"a pod with the name that a claim is shown with is spared": {
			given: func(n *node, _ *Options) {
				n.holders, n.claims, n.pods[1].Spec.ResourceClaims = []string{"default/a"}, []string{"default/both"}, claim
			}, evicted: "B"},
		"a restart of the proxy is waited for": {
			given: func(n *node, _ *Options) {
				n.budgetUntil, n.awayFrom, n.awayUntil = after(time.Minute), after(10*time.Second), after(20*time.Second)
			}, evicted: "A B"},
		"but a card that stays away is not drained": {
			given: func(n *node, _ *Options) {
				n.budgetUntil, n.awayFrom, n.awayUntil = after(time.Minute), after(10*time.Second), after(time.Hour)
			}, fails: true, shows: "does not list GPU-0"},
		"a dry run needs no cordon": {
			given: func(n *node, o *Options) { n.cordonedAt, o.DryRun = after(time.Hour), kube.DryRunClient }, shows: "evicting pod default/b (dry run)"},
		"no pod of a whole node goes while one card is in service": {
			given: func(_ *node, o *Options) { o.Card = "" }, fails: true, shows: "has not taken in the cordon"},
		"a card that the proxy lacks": {
			given: func(_ *node, o *Options) { o.Card = "GPU-9" }, fails: true, shows: "does not list GPU-9"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode()
				o := Options{Target: cordoning.Target{Node: "n", Card: "GPU-0", DryRun: kube.DryRunNone}}
				if tc.given != nil {
					tc.given(n, &o)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				var out strings.Builder
				err := newDrainer(n, o, &out, &out).evictAll(ctx)
				if got, said := strings.Join(n.evicted, " "), fmt.Sprint(&out, err); got != tc.evicted || (err != nil) != tc.fails || !strings.Contains(said, tc.shows) {
					t.Errorf("evicted %q, want %q; want a failure: %v, and %q in:\n%s", got, tc.evicted, tc.fails, tc.shows, said)
				}
			})
		})
	}
}
