package e2e

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// notebookGPU is the name of each node's cards after the first two.
const notebookGPU = "example.com/notebook"

const jobsAndNotebooksOnEachFrontEnd = `version: v1
rules:
- {from: nvidia.com/gpu, nodes: &dra "` + viaLabel + `=` + byDRA + `", via: dra, devices: {indexes: [0, 1]},
   offer: &jobs [{name: nvidia.com/gpu}, {name: nvidia.com/sharedgpu, replicas: 4}]}
- {from: nvidia.com/gpu, nodes: *dra, via: dra, offer: &notebooks [{name: ` + notebookGPU + `}]}
- {from: nvidia.com/gpu, devices: {indexes: [0, 1]}, offer: *jobs}
- {from: nvidia.com/gpu, offer: *notebooks}
`

// One test has both, since a proxy takes a minute to call a pod idle.
func TestRoomIsMadeByMovingPodsAndByEvictingIdleOnes(t *testing.T) {
	// A proxy that hangs is soon not Ready, and is not restarted.
	probes := cluster.Object{"initContainers": []cluster.Object{{
		"name": cluster.ProxyContainer, "readinessProbe": cluster.Object{"timeoutSeconds": 1}, "livenessProbe": cluster.Object{"failureThreshold": 100},
	}}}
	proxy := cluster.Proxy{Config: jobsAndNotebooksOnEachFrontEnd, Components: []string{"usage"}, Spec: probes}
	both, _ := bothFrontEnds(t, proxy, cardsOf(16, 16, 16, 16, 16), cardsOf(16, 16, 16))
	opened := openNotebooks(t, both)
	lab.Subtest(t, "scattered pods move for a whole-card job", func(t *testing.T) { checkMoves(t, both) })
	lab.Subtest(t, "only a notebook that is known to be idle goes", func(t *testing.T) { checkIdleness(t, both, opened) })
}

// podsPerNode is two for each card that jobs can use.
const podsPerNode = 4

// smallPods prefers one of the front end's nodes, and may use the other.
func (f frontEnd) smallPods(n *cluster.Node) app {
	preference := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.Name}},
	}}
	return app{
		namespace: serverNamespace, name: "small-near-" + n.Name, limits: shared.Limits, selector: map[string]string{viaLabel: f.label},
		spec: cluster.Object{"affinity": corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: preference}},
		}}},
	}
}

func (f frontEnd) awaitSmallPods() []cluster.Pod {
	return slices.Concat(f.smallPods(f.first).awaitRunning(f.first, podsPerNode), f.smallPods(f.second).awaitRunning(f.second, podsPerNode))
}

func checkMoves(t *testing.T, both []frontEnd) {
	for _, f := range both {
		for _, n := range f.nodes() {
			f.smallPods(n).deploy(t, n, podsPerNode)
		}
	}
	n := both[0].first
	before := map[frontEnd]map[string][]cluster.Pod{}
	jobs := map[frontEnd]cluster.Pod{}
	for _, f := range both {
		running := f.awaitSmallPods()
		for _, pod := range running {
			awaitAnnotation(n, pod, anyAnnotation)
		}
		before[f] = n.ByCard(running)
		if len(before[f]) != 4 {
			t.Fatalf("the small pods are not on all four cards: %v", before[f])
		}
	}
	for _, f := range both {
		// The scheduler would bind the job while a Node still counts a whole card.
		f.first.AwaitAllocatable(cluster.Counts{gpu: 0})
		f.second.AwaitAllocatable(cluster.Counts{gpu: 0})
		job := app{namespace: waiterNamespace, name: "job", limits: whole.Limits, selector: map[string]string{viaLabel: f.label}}
		jobs[f] = n.AwaitUnschedulable(job.create(t, n))
	}

	expectNoPlanSoFar(t, both)
	for _, f := range both {
		// Only the opt-in is missing.
		n.Plugin().ExpectFailure(makeRoomFor(jobs[f])+" --dry-run", "there is no plan", "there is one with --allow move,")
		for _, pods := range before[f] {
			expectNotEvicted(t, n, pods...)
		}
	}

	optIn(n, serverNamespace, api.MovableKey, "yes please")
	n.AwaitNamespaceEvent(serverNamespace, api.ReasonInvalidOptIn, api.MovableKey, `"yes please"`)
	optIn(n, serverNamespace, api.MovableKey, "true")
	for _, f := range both {
		freed := n.Card(n.AwaitRunning(jobs[f]))
		awaitUnreserved(t, f.nodes()...)
		expectEvictedFor(t, n, jobs[f], reservation.Move, before[f][freed]...)
		for card, pods := range before[f] {
			if len(pods) < len(before[f][freed]) {
				t.Errorf("%d pods were moved, and %d would have done", len(before[f][freed]), len(pods))
			}
			if card != freed {
				expectNotEvicted(t, n, pods...)
			}
		}
		if sharers := n.ByCard(f.awaitSmallPods())[freed]; len(sharers) > 0 {
			t.Errorf("the job shares its card with %v", sharers)
		}
	}
}
