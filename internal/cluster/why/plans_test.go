package why

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	fake "github.com/share-proxy/share-proxy/test/fake-fleet"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// scattered has the pod job wait for a whole card. That of node a has two pods, for which node b has room.
func scattered(small ...rt.Option) *rt.World {
	w := rt.New(time.Now())
	a := w.AddNode("a", rt.Plugin, 24)
	w.Running("victim-1", a, 0, rt.GiB(4), small...)
	w.Running("victim-2", a, 0, rt.GiB(4), small...)
	w.Running("victim-3", w.AddNode("b", rt.Plugin, 24), 0, rt.GiB(8))
	w.Pending("job", rt.Cards(1))
	return w
}

func clusterOf(w *rt.World) *fakeCluster {
	c := &fakeCluster{inventory: w.Inventory()}
	w.Each(func(object runtime.Object) {
		switch object := object.(type) {
		case *corev1.Pod:
			c.pods = append(c.pods, object)
		case *corev1.Node:
			object.Status.Capacity = object.Status.Allocatable
			c.nodes = append(c.nodes, object)
		}
	})
	return c
}

func keep(node *corev1.Node, pod types.UID, left time.Duration) *corev1.Node {
	node.Spec.Taints = append(node.Spec.Taints, reservation.Taint(pod))
	node.Annotations[reservation.Annotation] = reservation.Reservation{
		Version: reservation.Version, For: pod, Deadline: time.Now().Add(left),
		Victims: []reservation.Victim{{UID: "uid-victim-1", Ground: reservation.Priority}, {UID: "uid-victim-2", Ground: reservation.Move}},
	}.Text()
	return node
}

func TestItSaysWhenAPlanExistsAndNamesNoOtherPod(t *testing.T) {
	const command = "kubectl share-proxy make-room -n default job"
	move := []reservation.Ground{reservation.Move}
	asUser := func(reason, message string) func(*fakeCluster) {
		return func(c *fakeCluster) {
			c.forbidden = "inventory"
			c.events = []*corev1.Event{
				eventOf("uid-job", reason, message, time.Now().Add(-20*time.Minute)),
				eventOf("uid-job", api.ReasonMakingRoom, "Evicting the pod victim-0", time.Now().Add(-time.Hour)),
			}
		}
	}
	for name, tc := range map[string]struct {
		small rt.Option
		given func(*fakeCluster)
		want  *Room
		calls string
		shows string
	}{
		"by the opt-ins": {small: rt.Movable, calls: "inventory", shows: "(move) [possible]\n  An admin can run: " + command + "\n", want: &Room{
			State: roomPossible, Message: "Room can be made for it on a, by 2 evictions (move)", Node: "a", Evictions: 2, Grounds: move, Command: command}},
		"only with --allow": {small: rt.Deployed, calls: "inventory", want: &Room{
			State: roomNeedsAllow, Message: "Room can be made for it on a, by 2 evictions (move), but only if an admin overrides the opt-ins",
			Node: "a", Evictions: 2, Grounds: move, Allow: move, Command: command + " --allow move"}},
		"there is none":                         {small: rt.CPU(1), calls: "inventory"},
		"a user without Events is told nothing": {small: rt.Movable, given: func(c *fakeCluster) { c.forbidden = "inventory" }, calls: "inventory events"},
		"another failure is noted": {small: rt.Movable, given: func(c *fakeCluster) { c.inventoryErr = errors.New("timeout") },
			calls: "inventory events", shows: "is not known: timeout"},
		"the Node has the plan": {small: rt.Movable, given: func(c *fakeCluster) { keep(c.nodes[0], "uid-job", time.Minute) }, shows: "kept for this pod", want: &Room{
			State: roomInProgress, Message: "Room is being made for it on a, by 2 evictions (move, priority)",
			Node: "a", Evictions: 2, Grounds: []reservation.Ground{reservation.Move, reservation.Priority}}},
		"the controller's dry run": {small: rt.Movable, given: asUser(api.ReasonWouldMakeRoom, "Dry run: would evict the pod victim-1"), calls: "inventory events",
			want: &Room{State: roomPossible, Message: "share-proxy's controller found a plan for it 20m ago, but runs with --dry-run", Command: command}},
		"an eviction in vain": {small: rt.Movable, given: asUser(api.ReasonMakingRoom, "Evicting the pod victim-1"), calls: "inventory events",
			want: &Room{State: roomTried, Message: "A pod was evicted for it 20m ago, and no node is kept for it now"}},
		"a failed plan": {small: rt.Movable, given: asUser(api.ReasonRoomNotMade, "Stopped \x1b"), calls: "inventory events", shows: `Stopped \x1b`,
			want: &Room{State: roomNotMade, Message: "No room was made for it, as an Event said 20m ago: Stopped \x1b"}},
		"the cards are not the cause": {small: rt.Movable, given: func(c *fakeCluster) { c.nodes = append(c.nodes, nodeWith(fake.Card(fake.Whole(0, 1)))) }},
		"the scheduler has not tried it": {small: rt.Movable, given: func(c *fakeCluster) {
			c.pods[slices.IndexFunc(c.pods, func(p *corev1.Pod) bool { return p.Name == "job" })].Status.Conditions = nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := clusterOf(scattered(tc.small))
			if tc.given != nil {
				tc.given(c)
			}
			o := Options{Namespace: "default", Name: "job"}
			r, err := askAboutPod(t.Context(), c, o)
			testkit.Must(t, err)
			if diff := cmp.Diff(tc.want, r.Room); diff != "" {
				t.Errorf("%s\n%s", diff, r.Text())
			}
			if calls := strings.Join(c.calls[2:], " "); calls != tc.calls {
				t.Errorf("after the pod and the Nodes it reads %q, want %q", calls, tc.calls)
			}
			if !strings.Contains(r.Text(), tc.shows) || (len(r.Notes) > 0) != (c.inventoryErr != nil) {
				t.Errorf("want %q, and a note only on a failure, in:\n%s", tc.shows, r.Text())
			}
			o.Format = term.FormatJSON
			if all := r.Text() + c.run(t, o) + c.run(t, Options{}); strings.Contains(all, "victim") {
				t.Errorf("another pod is named in:\n%s", all)
			}
		})
	}
}

func TestAListOfPodsReadsTheInventoryOnceAndOnlyOnASmallCluster(t *testing.T) {
	for nodes, want := range map[int]int{0: 1, mostNodesForGroups: 0} {
		w := scattered(rt.Movable)
		w.Pending("job-2", rt.Cards(1))
		w.Pending("large", rt.GiB(22))
		c := clusterOf(w)
		c.nodes = append(c.nodes, fullNodes(nodes)...)
		text := c.run(t, Options{})
		planned := strings.Contains(text, "default/job: Room can be made for it on a")
		if got := strings.Count(strings.Join(c.calls, " "), "inventory"); got != want || planned != (want == 1) || planned == strings.Contains(text, "only why POD") {
			t.Errorf("with %d more nodes it reads the inventory %d times, want %d:\n%s", nodes, got, want, text)
		}
	}
}

func TestANodeThatIsKeptForAWaitingPod(t *testing.T) {
	free := func() *corev1.Node { return nodeWith(fake.Card(fake.Shared(0, 4))) }
	asking := func(name, amount string) *corev1.Pod { return pendingPod("p", name, amount, "") }
	for name, tc := range map[string]struct {
		pod         *corev1.Pod
		node        *corev1.Node
		want, shows string
	}{
		"for another":  {asking(fake.SharedGPU, "1"), keep(free(), "other", time.Minute), "share-proxy: reserved", "kept for another waiting pod"},
		"for this one": {asking(fake.SharedGPU, "1"), keep(free(), "p", time.Minute), "share-proxy: making_room", "kept for this pod"},
		"overdue":      {asking(fake.SharedGPU, "1"), keep(free(), "p", -time.Minute), "share-proxy: left_taint", "kubectl share-proxy make-room"},
		"damaged": {asking(fake.SharedGPU, "1"), changed(free(), func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{reservation.Taint("x")} }),
			"share-proxy: left_taint", "overdue or damaged"},
		"a lasting cause comes first": {asking(fake.SharedGPU, "5"), keep(free(), "other", time.Minute), "share-proxy: too_large", ""},
		"so does another taint": {asking(fake.SharedGPU, "1"),
			changed(keep(free(), "other", time.Minute), func(n *corev1.Node) { n.Spec.Unschedulable = true }), "other: excluded", "cordoned"},
		"a pod that tolerates it": {
			changed(asking(fake.SharedGPU, "1"), func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }),
			keep(free(), "other", time.Minute), "other: has_room", ""},
		"a pod without a card": {asking("cpu", "1"), keep(free(), "other", time.Minute), "unknown: reserved", "keeps it off a node"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, explain(input{Pod: tc.pod, Fleet: fleetOf(tc.pod, tc.node)}), tc.want, tc.shows)
		})
	}
	c := &fakeCluster{nodes: []*corev1.Node{keep(free(), "b", time.Minute)}}
	for _, name := range []string{"a", "b", "c"} {
		c.pods = append(c.pods, pendingPod(name, fake.SharedGPU, "1", ""))
	}
	r, err := askAboutPending(t.Context(), c, "")
	if got, want := brief(r.Groups), []string{"a c = reserved", "b = making_room"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("pods that are otherwise alike give %q and %v, want %q", got, err, want)
	}
}

func gatedPod(name string, gates ...string) *corev1.Pod {
	pod := pendingPod(name, fake.SharedGPU, "1", "")
	for _, gate := range gates {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
	}
	return pod
}

func TestAPodThatWaitsForTheController(t *testing.T) {
	const down = "be down"
	byName := changed(pendingPod("p", "cpu", "1", ""), func(p *corev1.Pod) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new(api.ClassName(fake.GPUMemory) + ".10240" + claimtemplate.Suffix)}}
	})
	for name, tc := range map[string]struct {
		pod               *corev1.Pod
		reason, forbidden string
		want, shows       string
		blames            bool
	}{
		"over quota":             {pod: gatedPod("p", api.QuotaGate), reason: api.ReasonWaitsForQuota, want: "share-proxy: quota_gate", shows: "share-proxy says: its words"},
		"no Event of the quota":  {pod: gatedPod("p", api.QuotaGate), want: "share-proxy: quota_gate", shows: "kubectl describe quota --namespace default", blames: true},
		"Events may not be read": {pod: gatedPod("p", api.QuotaGate), forbidden: "events", want: "share-proxy: quota_gate"},
		"nor Nodes":              {pod: gatedPod("p", api.QuotaGate), forbidden: "nodes", want: "share-proxy: quota_gate", blames: true},
		"another gate too":       {pod: gatedPod("p", "queue", api.QuotaGate), want: "other: quota_gate gated", shows: "from trying it: queue [gated]"},
		"no template":            {pod: byName, want: "share-proxy: no_template", shows: "gpu-memory.10240mib.v1 does not exist", blames: true},
		"it cannot make one":     {pod: byName, reason: claimtemplate.ReasonNotMade, want: "share-proxy: no_template", shows: "share-proxy says: its words"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &fakeCluster{pods: []*corev1.Pod{tc.pod}, nodes: fullNodes(1), forbidden: tc.forbidden}
			c.events = []*corev1.Event{eventOf("p", tc.reason, "its words", time.Now())}
			alone, aloneErr := askAboutPod(t.Context(), c, Options{Namespace: "default", Name: "p"})
			all, allErr := askAboutPending(t.Context(), c, "")
			testkit.Must(t, errors.Join(aloneErr, allErr))
			for _, r := range []Report{alone, all.Groups[0].Explanation} {
				expect(t, r, tc.want, tc.shows)
				if strings.Contains(r.Text(), down) != tc.blames {
					t.Errorf("that it says %q should be %t:\n%s", down, tc.blames, r.Text())
				}
			}
		})
	}
}

func TestManyGroupsTakeOnlyAFewCalls(t *testing.T) {
	c := &fakeCluster{nodes: fullNodes(1)}
	for i := range 3 * mostAdvised {
		c.pods = append(c.pods, changed(gatedPod(fmt.Sprint("p", i), api.QuotaGate), func(p *corev1.Pod) { p.Namespace = fmt.Sprint("team", i) }))
	}
	text := c.run(t, Options{})
	if groups := strings.Count(text, "== 1 pod =="); groups != len(c.pods) || len(c.calls) != 2+mostAdvised {
		t.Errorf("%d groups take %d calls", groups, len(c.calls))
	}
}
