package why

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func nodeWith(cards ...summary.Card) *corev1.Node { return fake.Node("a", fake.Summary(cards...)) }

func fullNodes(count int) (all []*corev1.Node) {
	for i := range count {
		all = append(all, fake.Node(fmt.Sprint("n", i), fake.Summary(fake.Card(fake.Shared(4, 0)))))
	}
	return all
}

func fleetOf(pod *corev1.Pod, all ...*corev1.Node) *fleet {
	var hosts []host
	for _, node := range all {
		hosts = append(hosts, hostOf(node, labelsAskedBy(pod)))
	}
	return newFleet(hosts)
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func changed[T any](value *T, change func(*T)) *T {
	change(value)
	return value
}

func throughDRA(o summary.Offer) summary.Offer {
	return with(o, func(o *summary.Offer) { o.Via = summary.ViaDRA })
}

func claimFor(class, memory string) []resourcev1.ResourceClaim {
	var claim resourcev1.ResourceClaim
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: class,
		Capacity:        &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse(memory)}},
	}}}
	return []resourcev1.ResourceClaim{claim}
}

// expect compares the verdict and the findings' causes, as in "other: has_room excluded".
func expect(t *testing.T, r Report, want, shows string) {
	t.Helper()
	got := string(r.Verdict) + ":"
	for _, f := range r.Findings {
		got += " " + cmp.Or(f.Code, string(f.Cause))
	}
	if got != want || !strings.Contains(r.Text(), shows) {
		t.Errorf("got %q, want %q and %q in:\n%s", got, want, shows, r.Text())
	}
}

func TestAPendingPod(t *testing.T) {
	type nodes = []*corev1.Node
	const memoryClass = "share-proxy.nvidia.com.gpu-memory"
	card, shared, memory, whole := fake.Card, fake.Shared, fake.Memory, fake.Whole
	asks := func(name string, amounts ...string) *corev1.Pod { return fake.Pod("p", name, amounts...) }
	cordonedCard := func(o ...summary.Offer) summary.Card {
		return with(card(o...), func(c *summary.Card) { c.Cordoned = true })
	}
	faultyCard := func(o summary.Offer) summary.Card {
		return with(card(o), func(c *summary.Card) { c.Fault = "unhealthy" })
	}
	distinct := func(o summary.Offer) summary.Offer {
		return with(o, func(o *summary.Offer) { o.RequireDistinct = true })
	}
	movingTo := func(to string, o summary.Offer) summary.Offer {
		o.Via, o.MovingTo = summary.ViaMoving, to
		return o
	}
	movingNode := func() *corev1.Node {
		return nodeWith(card(movingTo(summary.ViaDRA, shared(4, 0)), movingTo(summary.ViaDRA, whole(0, 0))))
	}
	alsoAsks := func(name, amount string) *corev1.Pod {
		return changed(asks(fake.SharedGPU, "1"), func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, asks(name, amount).Spec.Containers...)
		})
	}
	summarized := func(change func(*summary.Node)) *corev1.Node {
		return fake.Node("a", with(fake.Summary(card(shared(4, 0))), change))
	}
	noSummary := changed(nodeWith(card(shared(4, 0))), func(n *corev1.Node) { n.Annotations = map[string]string{"share-proxy.io/sum.memory.total": "1"} })
	withholding := summarized(func(s *summary.Node) { s.Problems, s.Cards[0].Withheld, s.Cards[0].Offers = 1, true, nil })
	vendors := changed(fake.Bare("v"), func(n *corev1.Node) { fake.SetCounts(n, fake.GPU, 8, 8) })
	tainted := changed(nodeWith(card(shared(0, 4))), func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}
	})
	for name, tc := range map[string]struct {
		pod                    *corev1.Pod
		claims                 []resourcev1.ResourceClaim
		nodes                  nodes
		scheduler, want, shows string
	}{
		"all slots taken": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(card(shared(4, 0))), fake.Bare("b")},
			want: "share-proxy: full not_offered", shows: "a: free: 0 on card 0"},
		"memory on no one card": {pod: asks(fake.GPUMemory, "8"), nodes: nodes{nodeWith(card(memory(10, 6)), card(memory(10, 6)))},
			want: "share-proxy: fragmented", shows: "6 (6Gi) on card 1"},
		"containers add up on one card": {pod: asks(fake.GPUMemory, "4", "4"), nodes: nodes{nodeWith(card(memory(10, 6)), card(memory(10, 6)))},
			want: "share-proxy: fragmented"},
		"an init container counts if it is larger": {
			pod:   changed(asks(fake.GPUMemory, "1"), func(p *corev1.Pod) { p.Spec.InitContainers = asks(fake.GPUMemory, "9").Spec.Containers }),
			nodes: nodes{nodeWith(card(memory(10, 6)))}, want: "share-proxy: full", shows: "asks for 9 of"},
		"more than any card has": {pod: asks(fake.GPUMemory, "20"), nodes: nodes{nodeWith(card(memory(0, 16)), card(memory(0, 16)))},
			want: "share-proxy: too_large"},
		"another kind of use": {pod: asks(fake.GPU, "1"), nodes: nodes{nodeWith(card(whole(1, 0), shared(0, 0)), card(whole(0, 0), shared(1, 3)))},
			want: "share-proxy: held_otherwise", shows: "a: card 1 is used as nvidia.com/sharedgpu"},
		"a cordoned card has room": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(card(shared(4, 0)), cordonedCard(shared(1, 0)))},
			want: "share-proxy: cordoned", shows: "card 1 is cordoned"},
		"a cordoned card is full too": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(card(shared(4, 0)), cordonedCard(shared(4, 0)))},
			want: "share-proxy: full"},
		"the only card is cordoned and full": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(cordonedCard(shared(4, 0)))},
			want: "share-proxy: cordoned"},
		"a faulty card": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(faultyCard(shared(0, 0)))},
			want: "share-proxy: faulty", shows: "card 0 is faulty (unhealthy)"},
		"a faulty card's pods hide free slots": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(faultyCard(shared(2, 0)), card(shared(2, 2)))},
			want: "share-proxy: faulty", shows: "counts its pods against the other cards"},
		"too few distinct cards": {pod: asks(fake.SharedGPU, "2"), nodes: nodes{nodeWith(card(distinct(shared(4, 0))), card(distinct(shared(0, 4))))},
			want: "share-proxy: not_distinct"},
		"above maxPerContainer": {pod: asks(fake.SharedGPU, "2"),
			nodes: nodes{nodeWith(card(with(shared(0, 4), func(o *summary.Offer) { o.MaxPerContainer = 1 })))}, want: "share-proxy: too_many"},
		"a moving name": {pod: asks(fake.SharedGPU, "1"),
			nodes: nodes{nodeWith(card(with(shared(1, 0), func(o *summary.Offer) { o.Via = summary.ViaMoving })))}, want: "share-proxy: moving"},
		"a moving name that is full": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{movingNode()}, want: "share-proxy: moving", shows: "Before you end one"},
		"a limit for memory that moves to DRA": {pod: asks(fake.GPUMemory, "4"), nodes: nodes{nodeWith(card(movingTo(summary.ViaDRA, memory(4, 0))))},
			want: "share-proxy: needs_claim", shows: "ending its old pods does not help"},
		"or away from it": {pod: asks(fake.GPUMemory, "4"), nodes: nodes{nodeWith(card(movingTo(summary.DevicePlugin, memory(4, 0))))}, want: "share-proxy: moving"},
		"or nobody says where": {pod: asks(fake.GPUMemory, "4"), nodes: nodes{nodeWith(card(movingTo("", memory(4, 0))))},
			want: "share-proxy: moving", shows: "if it is moving to DRA, this pod can never run there"},
		"a claim for a name that leaves DRA": {pod: asks(""), claims: claimFor(memoryClass, "1Gi"),
			nodes: nodes{nodeWith(card(movingTo(summary.DevicePlugin, memory(4, 0))))}, want: "share-proxy: not_offered", shows: "a claim needs a rule with via: dra"},
		"more devices than a claim can have": {pod: asks(fake.SharedGPU, "33"),
			nodes: nodes{nodeWith(card(with(movingTo(summary.ViaDRA, shared(1, 0)), func(o *summary.Offer) { o.Slots = 40 })))}, want: "share-proxy: too_large", shows: "at most 32"},
		"one name moves, and the other is too large": {
			pod: changed(asks(fake.GPU, "1"), func(p *corev1.Pod) {
				p.Spec.Containers = append(p.Spec.Containers, asks(fake.SharedGPU, "5").Spec.Containers...)
			}),
			nodes: nodes{movingNode()}, want: "share-proxy: too_large"},
		"a move, and more CPU than the node has": {pod: alsoAsks("cpu", "9"),
			nodes: nodes{changed(movingNode(), func(n *corev1.Node) { fake.SetCounts(n, "cpu", 8, 8) })}, want: "other: excluded", shows: "9 of cpu, and the whole node has 8"},
		"a move, and a device that the node lacks": {pod: alsoAsks("example.com/nic", "1"),
			nodes: nodes{movingNode(), changed(fake.Bare("b"), func(n *corev1.Node) { fake.SetCounts(n, "example.com/nic", 1, 1) })},
			want:  "other: excluded not_offered", shows: "1 of example.com/nic, and the whole node has 0"},
		"HAMi's memory": {pod: asks("nvidia.com/gpumem", "3000"), nodes: nodes{nodeWith(card(whole(0, 1), memory(0, 16)))},
			want: "share-proxy: unknown_name", shows: "For 3000Mi, write nvidia.com/gpu-memory: 3,"},
		"under DRA": {pod: asks("nvidia.com/gpumem", "3000"), nodes: nodes{nodeWith(card(throughDRA(whole(0, 1)), throughDRA(memory(0, 16))))},
			want: "share-proxy: unknown_name", shows: "use a claim of the class " + memoryClass},
		"where no name books memory": {pod: asks("nvidia.com/gpumem", "3000"), nodes: nodes{nodeWith(card(whole(0, 1)))},
			want: "share-proxy: unknown_name", shows: "No name of share-proxy books GPU memory"},
		"another project's memory": {pod: asks("volcano.sh/vgpu-memory", "3000"), nodes: nodes{nodeWith(card(whole(0, 1), memory(0, 16)))},
			want: "other: unknown_name", shows: "ask for nvidia.com/gpu-memory, in place of"},
		"a share of the compute": {pod: asks("nvidia.com/gpucores", "30"), nodes: nodes{nodeWith(card(whole(0, 1)))},
			want: "share-proxy: unknown_name", shows: "remove this limit"},
		"NVIDIA's name for a share": {pod: asks("nvidia.com/gpu.shared", "1"), nodes: nodes{nodeWith(card(whole(0, 1), shared(0, 4)))},
			want: "share-proxy: unknown_name", shows: "offers is nvidia.com/sharedgpu;"},
		"a typo": {pod: asks("nvidia.com/gpu-memroy", "1"), nodes: nodes{nodeWith(card(whole(0, 1), memory(0, 16)))},
			want: "share-proxy: unknown_name", shows: "offers is nvidia.com/gpu-memory;"},
		"another vendor's name": {pod: asks("example.com/fpga", "1"), nodes: nodes{nodeWith(card(whole(0, 1)))}, want: "other: unknown_name"},
		"bytes for a count": {pod: asks(fake.GPUMemory, "1500Mi"), nodes: nodes{nodeWith(card(memory(0, 16)))},
			want: "share-proxy: not_a_count", shows: "Write nvidia.com/gpu-memory: 2, since each books 1Gi"},
		"a claim for memory": {pod: asks(""), claims: claimFor(memoryClass, "6200Mi"),
			nodes: nodes{nodeWith(card(throughDRA(memory(10, 6))), card(throughDRA(memory(10, 6))))}, want: "share-proxy: fragmented"},
		"a claim on a node without DRA": {pod: asks(""), claims: claimFor(memoryClass, "1Gi"), nodes: nodes{nodeWith(card(memory(0, 16)))},
			want: "share-proxy: not_offered"},
		"a misspelt class": {pod: asks(""), claims: claimFor(memoryClass+"y", "1Gi"), nodes: nodes{nodeWith(card(throughDRA(memory(0, 16))))},
			want: "share-proxy: unknown_name", shows: "offers is " + memoryClass + ";"},
		"another driver's claim": {pod: asks(""), claims: claimFor("gpu.example.com", "1Gi"), nodes: nodes{nodeWith(card(shared(4, 0)))}, want: "other:"},
		"DRA's memory by name":   {pod: asks(fake.GPUMemory, "4"), nodes: nodes{nodeWith(card(throughDRA(memory(0, 16))))}, want: "share-proxy: needs_claim"},
		"too much CPU": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(card(shared(4, 0))), nodeWith(card(shared(0, 4)))},
			scheduler: "1 Insufficient cpu, 1 Insufficient nvidia.com/sharedgpu.", want: "other: has_room full", shows: "The scheduler says: 1 Insufficient cpu"},
		"no device at all":         {pod: asks("cpu", "1"), nodes: nodes{nodeWith(card(shared(4, 0)))}, want: "other:", shows: "asks for nothing that share-proxy offers"},
		"a taint":                  {pod: asks(fake.SharedGPU, "1"), nodes: nodes{tainted}, want: "other: excluded", shows: "taint team:NoSchedule"},
		"room only behind a taint": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{tainted, nodeWith(card(shared(4, 0)))}, want: "share-proxy: full excluded"},
		"the vendor's own plugin":  {pod: asks(fake.GPU, "1"), nodes: nodes{vendors, nodeWith(card(shared(4, 0)))}, want: "other:"},
		"the same name on two kinds": {pod: asks(fake.GPU, "1"), nodes: nodes{vendors, nodeWith(card(whole(1, 0)))},
			scheduler: "2 Insufficient nvidia.com/gpu.", want: "share-proxy: full other_plugin"},
		"the other kind lacks only CPU": {pod: asks(fake.GPU, "1"), nodes: nodes{vendors, nodeWith(card(whole(1, 0)))},
			scheduler: "1 Insufficient cpu, 1 Insufficient nvidia.com/gpu.", want: "unknown: full other_plugin"},
		"a missing class, beside a node without cards": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{fake.Bare("b"), nodeWith(card(throughDRA(shared(0, 4))))},
			scheduler: "2 Insufficient nvidia.com/sharedgpu. preemption: 2 No victims.", want: "unknown: has_room not_offered", shows: "missing DeviceClass"},
		"a claim that fails, beside such a node": {pod: asks(""), claims: claimFor(memoryClass, "1Gi"), nodes: nodes{fake.Bare("b"), nodeWith(card(throughDRA(memory(0, 16))))},
			scheduler: "2 cannot allocate all claims.", want: "unknown: has_room not_offered"},
		"the only node withholds the name":  {pod: asks(fake.GPUMemory, "1"), nodes: nodes{withholding}, want: "unknown: withheld unknown_name", shows: "status a has the cause"},
		"one is full, and one withholds it": {pod: asks(fake.GPUMemory, "1"), nodes: nodes{withholding, nodeWith(card(memory(16, 0)))}, want: "share-proxy: full withheld"},
		"it withholds a name that an old pod still has": {pod: asks(fake.SharedGPU, "1"), want: "share-proxy: full withheld",
			nodes: nodes{nodeWith(card(shared(4, 0))), changed(summarized(func(s *summary.Node) {
				s.Problems, s.Cards[0].Withheld = 1, true
				s.Cards[0].Offers[0] = with(shared(1, 0), func(o *summary.Offer) { o.Kind = summary.Retired })
			}), func(n *corev1.Node) { fake.SetCounts(n, fake.SharedGPU, 1, 0) })}},
		"a problem closes unused slots": {pod: asks(fake.SharedGPU, "1"), want: "share-proxy: withheld", shows: "enough slots are unused",
			nodes: nodes{summarized(func(s *summary.Node) { s.Problems, s.Cards[0].Offers[0] = 1, throughDRA(shared(1, 0)) })}},
		"more distinct cards than there are": {pod: asks(fake.SharedGPU, "2"), nodes: nodes{nodeWith(card(distinct(shared(0, 4))))},
			want: "share-proxy: too_large", shows: "it has 1 card, and each slot must be on another"},
		"a selector that no node meets": {
			pod:   changed(asks(fake.SharedGPU, "1"), func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": "x"} }),
			nodes: nodes{nodeWith(card(shared(4, 0)))}, want: "other: excluded", shows: "Fix: If it should, change the pod's nodeSelector"},
		"a node without a GPU is left out, though the scheduler counts it": {pod: asks(fake.SharedGPU, "1"),
			nodes:     nodes{nodeWith(card(shared(0, 4))), fake.Node("b", with(fake.Summary(), func(s *summary.Node) { s.GPU = summary.GPUNone }))},
			scheduler: "1 Insufficient cpu, 1 Insufficient nvidia.com/sharedgpu.", want: "other: has_room"},
		"the scheduler and the summary disagree": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{nodeWith(card(shared(3, 1)))},
			scheduler: "1 Insufficient nvidia.com/sharedgpu.", want: "unknown: has_room"},
		"a stopped proxy": {pod: asks(fake.SharedGPU, "1"),
			nodes: nodes{changed(summarized(func(s *summary.Node) { s.Stopped = true }), func(n *corev1.Node) { fake.SetCounts(n, fake.SharedGPU, 4, 0) })},
			want:  "share-proxy: stale"},
		"unread holds":                             {pod: asks(fake.SharedGPU, "1"), nodes: nodes{summarized(func(s *summary.Node) { s.HoldsUnknown = true })}, want: "share-proxy: holds_unknown"},
		"an incomplete summary":                    {pod: asks(fake.SharedGPU, "1"), nodes: nodes{summarized(func(s *summary.Node) { s.Omitted = 9 })}, want: "other: no_summary"},
		"no summary, and a name that DRA may have": {pod: asks(fake.GPUMemory, "1"), nodes: nodes{noSummary}, want: "unknown: unknown_name"},
		"no summary, and the scheduler lacks slots": {pod: asks(fake.SharedGPU, "1"), nodes: nodes{noSummary},
			scheduler: "1 Insufficient nvidia.com/sharedgpu.", want: "unknown: no_summary", shows: "4 of 4 are allocatable"},
	} {
		t.Run(name, func(t *testing.T) {
			in := input{Pod: tc.pod, Claims: tc.claims, Fleet: fleetOf(tc.pod, tc.nodes...)}
			tc.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: tc.scheduler}}
			expect(t, explain(in), tc.want, tc.shows)
		})
	}
}

func TestEveryCauseIsInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/kubectl.md")
	testkit.Must(t, err)
	causes := []Cause{
		refused, killed, terminating, notACount, unknownName, gated, noClaim, policy, quota, limitRange, notCreated,
		scaledToZero, noNodes, paused, suspended, inOrder, backingOff, finished, jobFailed, notDue,
	}
	for _, m := range meanings {
		causes = append(causes, m.cause)
	}
	for _, cause := range causes {
		if !strings.Contains(string(page), "`"+string(cause)+"`") {
			t.Errorf("%s is missing", cause)
		}
	}
}

func TestManyNodesWithOneCauseTakeAFewLines(t *testing.T) {
	in := input{Pod: fake.Pod("p", fake.SharedGPU, "1")}
	in.Fleet = fleetOf(in.Pod, fullNodes(1000)...)
	if r := explain(in); strings.Count(r.Text(), "\n") > 12 || !strings.Contains(r.Text(), "and 995 more") || len(r.Findings[0].Nodes) != 1000 {
		t.Errorf("got:\n%s", r.Text())
	}
}

func TestAPodThatHasANode(t *testing.T) {
	rejected := func(reason, message string) corev1.PodStatus {
		return corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: "Pod was rejected: " + message}
	}
	waiting := func(reason string) corev1.PodStatus {
		return corev1.PodStatus{
			Phase: corev1.PodPending, ExtendedResourceClaimStatus: &corev1.PodExtendedResourceClaimStatus{},
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}},
		}
	}
	const admission, claimRefused = "UnexpectedAdmissionError", "share-proxy refused the claim default/c [unhealthy]: a fault on GPU-0"
	const noDriverNamed = "NodePrepareResources: rpc error: get resource claims: forbidden"
	for name, tc := range map[string]struct {
		status             corev1.PodStatus
		event, want, shows string
		eventsUnread       bool
		claimsUnread       bool
		drivers            []string
	}{
		"running":           {status: corev1.PodStatus{Phase: corev1.PodRunning}, want: "none:"},
		"refused":           {status: rejected(admission, "share-proxy refused 4 of nvidia.com/sharedgpu [no_room]: x"), want: "share-proxy: no_room", shows: "Fix: Create the pod again"},
		"for a new limit":   {status: rejected(admission, "share-proxy [limit_not_set]: x"), want: "share-proxy: limit_not_set", shows: "Fix: Create the pod again"},
		"by the vendor":     {status: rejected(admission, "share-proxy [vendor_error]: [x]"), want: "share-proxy: vendor_error"},
		"with a newer code": {status: rejected(admission, "share-proxy refused the request [later]: x"), want: "share-proxy: later", shows: "Follow the kubelet's message"},
		"by an older proxy": {status: rejected(admission, "share-proxy refused 4 of nvidia.com/sharedgpu: [x]"), want: "share-proxy: refused"},
		"by the kubelet":    {status: rejected(admission, "requested number of devices unavailable for nvidia.com/sharedgpu"), want: "share-proxy: refused", shows: "too few healthy devices"},
		"for lack of CPU":   {status: rejected("OutOfcpu", "cpu"), want: "other:", shows: "The kubelet says: Pod was rejected: cpu"},
		"a refused claim":   {status: waiting("ContainerCreating"), event: claimRefused, want: "share-proxy: unhealthy", shows: "Delete the pod"},
		"before its start": {status: with(waiting("PreStartHookError"), func(s *corev1.PodStatus) {
			s.ContainerStatuses[0].State.Waiting.Message = "share-proxy [vendor_away]: x"
		}), want: "share-proxy: vendor_away"},
		"an outdated Event":   {status: waiting("ErrImagePull"), event: claimRefused, want: "other:", shows: "ErrImagePull"},
		"no driver":           {status: waiting("ContainerCreating"), event: "DRA driver share-proxy.io is not registered", want: "share-proxy: refused", shows: "could not reach"},
		"Events are not read": {status: waiting("ContainerCreating"), eventsUnread: true, want: "unknown:"},

		"a call to our driver fails":             {status: waiting("ContainerCreating"), event: noDriverNamed, drivers: []string{api.Driver}, want: "share-proxy: refused", shows: "status a."},
		"a call to another driver fails":         {status: waiting("ContainerCreating"), event: noDriverNamed, drivers: []string{"example.com"}, want: "other:"},
		"a call to one of two drivers fails":     {status: waiting("ContainerCreating"), event: noDriverNamed, drivers: []string{api.Driver, "example.com"}, want: "unknown:"},
		"the kubelet names the other driver":     {status: waiting("ContainerCreating"), event: "DRA driver example.com is not registered", drivers: []string{api.Driver, "example.com"}, want: "other:"},
		"one claim is ours, and one is not read": {status: waiting("ContainerCreating"), event: noDriverNamed, drivers: []string{api.Driver}, claimsUnread: true, want: "unknown:"},
		"the only claim is not read":             {status: waiting("ContainerCreating"), event: noDriverNamed, claimsUnread: true, want: "unknown:"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := fake.Pod("p", fake.SharedGPU, "1")
			pod.Spec.NodeName, pod.Status = "a", tc.status
			var allocation resourcev1.AllocationResult
			for _, driver := range tc.drivers {
				allocation.Devices.Results = append(allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{Driver: driver})
			}
			expect(t, explain(input{
				Claims: []resourcev1.ResourceClaim{{Status: resourcev1.ResourceClaimStatus{Allocation: &allocation}}}, ClaimsUnread: tc.claimsUnread,
				Pod: pod, Fleet: fleetOf(pod, nodeWith(fake.Card(fake.Shared(0, 4)))), EventsUnread: tc.eventsUnread,
				Events: []corev1.Event{{Reason: "FailedPrepareDynamicResources", Message: tc.event}},
			}), tc.want, tc.shows)
		})
	}
}
