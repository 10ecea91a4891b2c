package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

var roomRounds = flag.Int("room-rounds", 1, "how often to make room by priority on each node")

// claimedMemory is a name of its own, since the policies reject nodeName beside a name that DRA serves anywhere.
const claimedMemory = "example.com/claimed-memory"

const memoryOnEachFrontEnd = `version: v1
rules:
- {from: nvidia.com/gpu, nodes: "` + viaLabel + `=` + byDRA + `", via: dra, offer: [{name: ` + claimedMemory + `, memoryUnit: 1Gi}]}
- {from: nvidia.com/gpu, offer: [` + memoryOffer + `]}
`

// urgentGiB is what each urgent pod asks for.
const urgentGiB = 18

// contest is a node whose servers leave no card with room for an urgent pod.
type contest struct {
	node *cluster.Node
	// servers are in the order in which they start. That groups them in the same way under either front end.
	servers []modelServer
	urgent  app
	// running has the servers' pods as they were before the urgent one came, and waiting is that.
	running []cluster.Pod
	waiting cluster.Pod
	// card is the victims'.
	card string
}

// modelServer is a Deployment of one pod.
type modelServer struct {
	app
	// goes is set if it is in the cheapest sufficient set.
	goes bool
}

// memoryApp asks for memory in the front end's way.
func (f frontEnd) memoryApp(namespace, name string, size int, n *cluster.Node) app {
	a := app{namespace: namespace, name: name + "-on-" + n.Name, selector: onNode(n)}
	if f.label == byDRA {
		a.claimGiB = size
	} else {
		a.limits = gib(size).Limits
	}
	return a
}

func (f frontEnd) urgentApp(n *cluster.Node) app {
	a := f.memoryApp(waiterNamespace, "urgent", urgentGiB, n)
	a.class = urgentByUsClass
	if f.label == byDRA {
		a.class = urgentClass
	}
	return a
}

// oneMustGo has servers of 24, 10 and 6 GiB on one card of 40, and one of 36 on the other. The urgent pod may also use the other node.
func oneMustGo(f frontEnd) *contest {
	server := func(name string, size int) app { return f.memoryApp(serverNamespace, name, size, f.first) }
	c := &contest{node: f.first, urgent: f.urgentApp(f.first), servers: []modelServer{
		{app: server("large", 24), goes: true},
		{app: server("huge", 36)},
		{app: server("medium", 10)},
		{app: server("small", 6)},
	}}
	c.urgent.selector = map[string]string{viaLabel: f.label}
	return c
}

// twoMustGo has two cards of 44 GiB. Either large server would be cheaper, but may not be evicted. Once the first
// victim has gone, the two cards together have enough free memory, and neither has alone.
func twoMustGo(t *testing.T, f frontEnd) *contest {
	t.Helper()
	server := func(name string, size int) app { return f.memoryApp(serverNamespace, name, size, f.second) }
	fixed := server("fixed", 24)
	if f.label == byDRA {
		fixed.class = urgentClass
	} else { // its replacement would ignore the taint; under DRA, it would get no card at all
		fixed.spec = cluster.Object{"nodeName": f.second.Name}
	}
	budgeted := server("budgeted", 36)
	f.second.Send(http.MethodPost, "/apis/policy/v1/namespaces/"+serverNamespace+"/poddisruptionbudgets", cluster.Object{
		"metadata": cluster.Object{"name": budgeted.name},
		"spec":     cluster.Object{"minAvailable": 1, "selector": cluster.Object{"matchLabels": cluster.Object{"app": budgeted.name}}},
	})
	slow := server("slow", 10)
	slow.lingers = true
	return &contest{node: f.second, urgent: f.urgentApp(f.second), servers: []modelServer{
		{app: fixed},
		{app: budgeted},
		{app: server("quick", 10), goes: true},
		{app: slow, goes: true},
	}}
}

// contests go through each stage together, so that their waits overlap.
type contests []*contest

// deploy needs as many servers in each.
func (all contests) deploy(t *testing.T) {
	t.Helper()
	for turn := range all[0].servers {
		for _, c := range all {
			c.servers[turn].deploy(t, c.node, 1)
		}
		for _, c := range all {
			c.servers[turn].awaitRunning(c.node, 1)
		}
	}
}

// arrive waits until all the servers run, and then creates the urgent pods.
func (all contests) arrive(t *testing.T) {
	t.Helper()
	for _, c := range all {
		c.running = nil
		for _, s := range c.servers {
			c.running = append(c.running, s.awaitRunning(c.node, 1)...)
		}
		c.card = c.node.Card(c.victims()[0])
		// Until then the node is in doubt, and a dearer plan on another could be chosen.
		for _, pod := range c.running {
			awaitAnnotation(c.node, pod, anyAnnotation)
		}
	}
	for _, c := range all {
		c.waiting = c.urgent.create(t, c.node)
	}
}

// pods returns those of the servers that are chosen.
func (c *contest) pods(chosen func(modelServer) bool) (pods []cluster.Pod) {
	for i, s := range c.servers {
		if chosen(s) {
			pods = append(pods, c.running[i])
		}
	}
	return pods
}

func (c *contest) victims() []cluster.Pod { return c.pods(func(s modelServer) bool { return s.goes }) }

// awaitMidPlan waits until the victims have been evicted, and only those that linger are left.
func (all contests) awaitMidPlan(t *testing.T) {
	t.Helper()
	for _, c := range all {
		for _, victim := range c.victims() {
			awaitEviction(t, c.node, victim)
		}
		for _, s := range c.servers {
			if s.goes && !s.lingers {
				s.await(c.node, 0, "be terminating", func(p cluster.Pod) bool { return p.Metadata.DeletionTimestamp != "" })
			}
		}
	}
}

// expectStillKeptOut checks that no urgent pod is let onto its node while a victim lingers there.
func (all contests) expectStillKeptOut(t *testing.T) {
	t.Helper()
	for _, c := range all {
		var pod corev1.Pod
		if err := c.node.API.Get("/api/v1/namespaces/"+waiterNamespace+"/pods/"+c.waiting.Metadata.Name, &pod); err != nil {
			t.Fatal(err)
		}
		if pod.Spec.NodeName != "" || slices.Contains(pod.Spec.Tolerations, reservation.Toleration(pod.UID)) {
			t.Fatalf("%s has the node %q and the tolerations %v already", pod.Name, pod.Spec.NodeName, pod.Spec.Tolerations)
		}
	}
}

func (all contests) killLingering() {
	for _, c := range all {
		for _, pod := range c.pods(func(s modelServer) bool { return s.lingers }) {
			c.node.Signal(pod, cluster.MainContainer, "KILL")
		}
	}
}

// expectWon checks that each urgent pod gets its victims' card, while their replacements wait.
func (all contests) expectWon(t *testing.T) {
	t.Helper()
	for _, c := range all {
		expectDevices(t, c.node, c.node.AwaitRunning(c.waiting), c.card)
		awaitUnreserved(t, c.node)
		for _, s := range c.servers {
			if s.goes {
				s.await(c.node, 1, "wait", func(p cluster.Pod) bool { return p.Spec.NodeName == "" })
			}
		}
	}
	all.expectOnlyVictimsEvicted(t)
}

func (all contests) expectOnlyVictimsEvicted(t *testing.T) {
	t.Helper()
	for _, c := range all {
		expectEvictedFor(t, c.node, c.waiting, reservation.Priority, c.victims()...)
		expectNotEvicted(t, c.node, c.pods(func(s modelServer) bool { return !s.goes })...)
	}
}

// leave deletes the urgent pods, which lets the replacements in.
func (all contests) leave() {
	var waiting []cluster.Pod
	for _, c := range all {
		waiting = append(waiting, c.waiting)
	}
	all[0].node.Delete(waiting...)
}

func TestRoomGoesToThePodOfHigherPriorityWhoeverIsKilled(t *testing.T) {
	both, controller := bothFrontEnds(t, cluster.Proxy{Config: memoryOnEachFrontEnd}, cardsOf(40, 40), cardsOf(44, 44))
	var ones, twos contests
	for _, f := range both {
		ones = append(ones, oneMustGo(f))
		twos = append(twos, twoMustGo(t, f))
	}
	all := slices.Concat(ones, twos)
	all.deploy(t)

	for round := range *roomRounds {
		lab.Subtest(t, fmt.Sprint("the cheapest sufficient set goes, round ", round+1), func(t *testing.T) {
			ones.arrive(t)
			ones.awaitMidPlan(t)
			twos.arrive(t)
			twos.awaitMidPlan(t)
			ones.expectWon(t)
			ones.leave()
			twos.expectStillKeptOut(t)
			twos.killLingering()
			twos.expectWon(t)
			twos.leave()
		})
	}
	lab.Subtest(t, "the leader is killed", func(t *testing.T) { checkKilledLeader(t, twos, controller) })
	lab.Subtest(t, "the waiting pod is deleted", func(t *testing.T) { checkDeletedWaiter(t, twos) })
	lab.Subtest(t, "the deadline passes", func(t *testing.T) { checkPassedDeadline(t, twos) })
	lab.Subtest(t, "the command is killed", func(t *testing.T) { checkKilledCommand(t, twos, controller) })
}
