package why

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func pendingPod(name, resource, amount, scheduler string) *corev1.Pod {
	pod := fake.Pod(name, resource, amount)
	pod.UID = types.UID(name)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: scheduler}}
	return pod
}

// brief gives each group as "a b = full".
func brief(groups []Group) (lines []string) {
	for _, g := range groups {
		line := strings.ReplaceAll(strings.Join(g.Pods, " "), "default/", "") + " ="
		for _, f := range g.Explanation.Findings {
			line += " " + string(f.Cause)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPendingPodsAreGroupedByAskAndReason(t *testing.T) {
	shared := func(name string) *corev1.Pod { return pendingPod(name, fake.SharedGPU, "1", "") }
	memory := func(name, scheduler string) *corev1.Pod { return pendingPod(name, fake.GPUMemory, "1", scheduler) }
	inPool := func(name, pool string) *corev1.Pod {
		return changed(shared(name), func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": pool} })
	}
	waiting := func(name, reason string) *corev1.Pod {
		return changed(shared(name), func(p *corev1.Pod) {
			p.Spec.NodeName = "a"
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: name}}}}
		})
	}
	node := nodeWith(fake.Card(fake.Shared(4, 0)), fake.Card(fake.Memory(0, 16)))
	node.Labels["pool"] = "x"
	for name, tc := range map[string]struct {
		pods  []*corev1.Pod
		want  []string
		shows string
	}{
		"nothing is Pending": {
			pods: []*corev1.Pod{changed(shared("a"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning })}, shows: "No pod is Pending in the namespace default."},
		"only pods without a device are": {
			pods:  []*corev1.Pod{pendingPod("a", "cpu", "1", ""), pendingPod("b", fake.GPU, "0", "")},
			shows: "No pod with an extended resource or a ResourceClaim is Pending in the namespace default.\nThat leaves out 2 Pending pods with neither."},
		"an extended resource need not be a GPU": {
			pods: []*corev1.Pod{pendingPod("a", "vpc.amazonaws.com/pod-eni", "1", "")}, want: []string{"a = unknown_name"}, shows: "Found 1 Pending pod with an extended resource"},
		"the largest group comes first": {
			pods: []*corev1.Pod{pendingPod("a", fake.SharedGPU, "2", ""), shared("b"), pendingPod("c", fake.SharedGPU, "1", "1 Insufficient cpu.")},
			want: []string{"b c = full", "a = full"}, shows: "The same explanation holds for default/c."},
		"a misspelt name": {
			pods: []*corev1.Pod{pendingPod("a", "nvidia.com/shared-gpu", "1", "")}, want: []string{"a = unknown_name"}, shows: "offers is " + fake.SharedGPU},
		"a gate": {
			pods: []*corev1.Pod{changed(shared("a"), func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }), shared("b")},
			want: []string{"a = gated", "b = full"}, shows: "from trying it: queue [gated]"},
		"each pod's selector counts": {
			pods: []*corev1.Pod{inPool("a", "x"), inPool("b", "y"), shared("c")}, want: []string{"a c = full", "b = excluded"}},
		"the scheduler's reasons part pods, and its counts do not": {
			pods: []*corev1.Pod{
				memory("a", "0/9 nodes are available: 1 Insufficient cpu, 8 Too many pods."),
				memory("b", "0/9 nodes are available: 2 Too many pods, 7 Insufficient cpu. preemption: no."),
				memory("c", "0/9 nodes are available: 9 Insufficient memory."),
			}, want: []string{"a b = has_room", "c = has_room"}},
		"nor do the names in them": {
			pods: []*corev1.Pod{memory("a", `persistentvolumeclaim "a" not found.`), memory("b", `persistentvolumeclaim "b" not found.`)}, want: []string{"a b = has_room"}},
		"the kubelet's reasons part pods too": {
			pods: []*corev1.Pod{waiting("a", "ErrImagePull"), waiting("b", "ErrImagePull"), waiting("c", "ContainerCreating")}, want: []string{"a b =", "c ="}},
		"another namespace is left out": {
			pods: []*corev1.Pod{shared("a"), changed(shared("b"), func(p *corev1.Pod) { p.Namespace = "other" })}, want: []string{"a = full"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := askAboutPending(t.Context(), &fakeCluster{pods: tc.pods, nodes: []*corev1.Node{node}}, "default")
			testkit.Must(t, err)
			if got := brief(r.Groups); !slices.Equal(got, tc.want) || !strings.Contains(r.Text(), tc.shows) {
				t.Errorf("got %q, want %q and %q in:\n%s", got, tc.want, tc.shows, r.Text())
			}
		})
	}
}

// crowd has full nodes, and pods in ten namespaces that ask for up to four slots. Every other one has a claim too.
func crowd(nodeCount, podCount int) *fakeCluster {
	c := &fakeCluster{nodes: fullNodes(nodeCount)}
	for i := range podCount {
		pod := pendingPod(fmt.Sprint("p", i), fake.SharedGPU, fmt.Sprint(1+i%4), fmt.Sprintf("%d Insufficient cpu.", i))
		pod.Namespace = fmt.Sprint("team", i%10)
		if i%2 == 0 {
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: &pod.Name}}
			c.claims = append(c.claims, &resourcev1.ResourceClaim{ObjectMeta: pod.ObjectMeta})
		}
		c.pods = append(c.pods, pod)
	}
	return c
}

func TestManyPodsTakeOneListOfEachKindAndAFewLines(t *testing.T) {
	c := crowd(100, 200)
	text := c.run(t, Options{})
	if want := []string{"pods", "nodes", "claims", "events"}; !slices.Equal(c.calls, want) {
		t.Errorf("the calls are %q, want %q", c.calls, want)
	}
	for _, want := range []string{"Found 200 Pending pods", "== 50 pods ==", "and 44 more.", "[full], on 100 nodes", "and 95 more"} {
		if !strings.Contains(text, want) || strings.Count(text, "\n") > 70 {
			t.Fatalf("want %q in a few lines; got:\n%s", want, text)
		}
	}
	if yaml := c.run(t, Options{Format: term.FormatYAML}); !strings.Contains(yaml, "omittedNodes: 95") || !strings.Contains(yaml, `"team9/p199"`) {
		t.Errorf("got:\n%s", yaml)
	}
}

func TestWhoeverFindsNoPodLearnsOfWorkloads(t *testing.T) {
	c := &fakeCluster{}
	if text := c.run(t, Options{}); !strings.HasSuffix(text, workloadHint+"\n") {
		t.Errorf("got:\n%s", text)
	}
	if _, err := askAboutPod(t.Context(), c, Options{Name: "two"}); !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), "why deploy/NAME") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkPending(b *testing.B) {
	c := crowd(5000, 10000)
	for b.Loop() {
		c.run(b, Options{})
	}
}

func TestAPodWhoseClaimDoesNotExist(t *testing.T) {
	const (
		event    = "PodResourceClaim gpu: create ResourceClaim : "
		byPolicy = event + `resourceclaims.resource.k8s.io "p-gpu-x" is forbidden: ValidatingAdmissionPolicy 'share-proxy-claims' with binding 'b' denied request: too much`
		byQuota  = event + `resourceclaims.resource.k8s.io "p-gpu-x" is forbidden: exceeded quota: q, requested: count/resourceclaims.resource.k8s.io=1`
	)
	now := time.Now()
	for name, tc := range map[string]struct {
		event       string
		given       func(*fakeCluster)
		want, shows string
	}{
		"our policy rejects it": {event: byPolicy, want: "share-proxy: policy", shows: "asks for 20Gi of " + fake.GPUMemory},
		"a quota does":          {event: byQuota, want: "other: quota", shows: "ago: resourceclaims.resource.k8s.io"},
		"the template is missing": {event: byQuota, given: func(c *fakeCluster) { c.templates = nil },
			want: "other: no_claim", shows: "The ResourceClaimTemplate big does not exist"},
		"the template is newer than the Event": {event: byPolicy,
			given: func(c *fakeCluster) { c.templates[0].CreationTimestamp.Time = now.Add(time.Second) }, want: "unknown:", shows: "Events expire"},
		"the Event is about another claim": {event: strings.Replace(byPolicy, "gpu:", "nic:", 1), want: "unknown:"},
		"Events may not be read":           {event: byPolicy, given: func(c *fakeCluster) { c.forbidden = "events" }, want: "unknown:", shows: "could not be read"},
		"templates may not be read":        {event: byPolicy, given: func(c *fakeCluster) { c.forbidden = "templates" }, want: "share-proxy: policy"},
		"it has been created since": {event: byPolicy, given: func(c *fakeCluster) {
			c.pods[0].Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: new("made")}}
			c.claims = []*resourcev1.ResourceClaim{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "made"}, Spec: c.templates[0].Spec.Spec}}
		}, want: "share-proxy: too_large"},
		"nodeName keeps it from being allocated": {given: func(c *fakeCluster) {
			c.pods[0].Spec.NodeName = "a"
			c.pods[0].Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: new("made")}}
			c.claims = []*resourcev1.ResourceClaim{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "made"}}}
		}, want: "other: no_claim", shows: "Create the pod again without nodeName"},
		"a claim that the pod names is missing": {
			given: func(c *fakeCluster) {
				c.pods[0].Spec.ResourceClaims[0] = corev1.PodResourceClaim{ResourceClaimName: new("mine")}
			},
			want: "other: no_claim", shows: "The ResourceClaim mine does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := pendingPod("p", "cpu", "1", "")
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("big")}}
			template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "big"}}
			template.Spec.Spec = claimFor("share-proxy.nvidia.com.gpu-memory", "20Gi")[0].Spec
			c := &fakeCluster{
				pods: []*corev1.Pod{pod}, templates: []*resourcev1.ResourceClaimTemplate{template},
				nodes:  []*corev1.Node{nodeWith(fake.Card(throughDRA(fake.Memory(0, 16))))},
				events: []*corev1.Event{eventOf("p", "FailedResourceClaimCreation", tc.event, now)},
			}
			if tc.given != nil {
				tc.given(c)
			}
			alone, aloneErr := askAboutPod(t.Context(), c, Options{Namespace: "default", Name: "p"})
			all, allErr := askAboutPending(t.Context(), c, "default")
			testkit.Must(t, aloneErr)
			testkit.Must(t, allErr)
			expect(t, alone, tc.want, tc.shows)
			expect(t, all.Groups[0].Explanation, tc.want, tc.shows)
		})
	}
}

func TestObjectsOfOneNameInTwoNamespacesAreTwoReasons(t *testing.T) {
	for words, want := range map[string][]string{
		"":        {"x/a x/b = no_claim", "y/c = no_claim"},
		overQuota: {"x/a x/b = quota", "y/c = quota"},
		"failed quota: gpus: must specify memory": {"x/a x/b = quota", "y/c = quota"},
		ourPolicy: {"x/a x/b y/c = policy"},
	} {
		c := &fakeCluster{}
		for _, where := range []metav1.ObjectMeta{{Namespace: "x", Name: "a"}, {Namespace: "x", Name: "b"}, {Namespace: "y", Name: "c"}} {
			pod := pendingPod(where.Name, "cpu", "1", "")
			pod.Namespace = where.Namespace
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("big")}}
			c.pods = append(c.pods, pod)
			if words != "" {
				c.templates = append(c.templates, &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "big"}})
				c.events = append(c.events, eventOf(pod.UID, reasonClaimNotCreated, "PodResourceClaim gpu: "+words, time.Now()))
			}
		}
		r, err := askAboutPending(t.Context(), c, "")
		if got := brief(r.Groups); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %q and %v, want %q", words, got, err, want)
		}
	}
}

func TestAnAPIThatIsNotServedDoesNotMakeAClaimAbsent(t *testing.T) {
	if isAbsent(apierrors.NewGenericServerResponse(404, "GET", resourcev1.Resource("resourceclaims"), "c", "404 page not found", 0, true), "c") {
		t.Error("it does")
	}
}

func eventOf(uid types.UID, reason, message string, at time.Time) *corev1.Event {
	return &corev1.Event{InvolvedObject: corev1.ObjectReference{UID: uid}, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(at)}
}
