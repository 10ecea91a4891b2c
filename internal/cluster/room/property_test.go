package room

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// These tests judge plans by roomtest's rules, on random clusters. A failure names its seed.

const seeds = 150

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomAsk(random *rand.Rand) rt.Ask {
	return pick(random, rt.Ask{}, rt.Replica(), rt.Replica(), rt.GiB(2), rt.GiB(4), rt.GiB(6), rt.GiB(10), rt.GiB(18), rt.Cards(1))
}

// randomScene fills a few nodes at random, ends some pods, and adds pods that fit nowhere. Traits chooses each running pod's options.
func randomScene(random *rand.Rand, traits func() []rt.Option) *scene {
	s := newScene(pick(random, rt.Plugin, rt.DRA))
	for i := range random.IntN(3) {
		s.addNode(fmt.Sprint("n", i), pick(random, []int64{16}, []int64{24, 24}, []int64{16, 24})...)
	}
	for i := range 6 * len(s.Nodes) {
		p := s.Pending(fmt.Sprint("p", i), randomAsk(random), append(traits(), rt.CPU(pick[int64](random, 1, 1, 2, 5)))...)
		p.CreationTimestamp = metav1.NewTime(noon.Add(-time.Hour))
		if feasible := s.Feasible(p); len(feasible) > 0 {
			s.Bind(p, pick(random, feasible...))
		}
	}
	s.Pods = slices.DeleteFunc(s.Pods, func(p *rt.Pod) bool { return p.Spec.NodeName == "" || random.IntN(6) == 0 })
	for i := range 3 {
		ask := pick(random, rt.Cards(1), rt.Cards(1), rt.Cards(2), rt.GiB(14), rt.GiB(22), rt.Replica())
		p := s.Pending(fmt.Sprint("w", i), ask, rt.Deployed, rt.Priority(random.Int32N(4)), rt.CPU(pick[int64](random, 1, 4, 9)))
		if len(s.Feasible(p)) > 0 {
			s.Remove(p)
		}
	}
	return s
}

func TestNoSmallerSetOfVictimsWouldDo(t *testing.T) {
	var plans int
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := randomScene(random, func() []rt.Option { return []rt.Option{rt.Priority(random.Int32N(3))} })
		for _, waiting := range s.Pods {
			if waiting.Spec.NodeName != "" {
				continue
			}
			plan, _ := planIn(s.World, waiting.UID, s.rules)
			var got price
			for _, v := range plan.Victims {
				got.add(s.World, s.Pod(v.Pod.UID))
			}
			if want := cheapestByTryingAll(s.World, waiting); got != want {
				t.Errorf("seed %d: the plan for %s evicts %+v, want %+v", seed, waiting.Name, got, want)
			}
			plans += min(got.pods, 1)
		}
	}
	if plans < seeds/2 {
		t.Errorf("only %d pods had a plan", plans)
	}
}

type price struct {
	pods int
	gib  int64
}

func (p *price) add(w *rt.World, pod *rt.Pod) {
	p.pods++
	for _, card := range pod.OnCards {
		size := w.Node(pod.Spec.NodeName).CardGiB[card]
		p.gib += map[string]int64{rt.Whole: size, rt.Shared: size / rt.Replicas, rt.Memory: pod.Ask.Count}[pod.Ask.Name]
	}
}

// cheapestByTryingAll returns the zero value if no pods of lower priority are enough.
func cheapestByTryingAll(w *rt.World, waiting *rt.Pod) (best price) {
	for _, n := range w.Nodes {
		pods := w.PodsOn(n)
		for set := 1; set < 1<<len(pods); set++ {
			var p price
			var others []*rt.Pod
			for i, pod := range pods {
				if set>>i&1 == 1 && *pod.Spec.Priority < *waiting.Spec.Priority {
					p.add(w, pod)
				} else {
					others = append(others, pod)
				}
			}
			if best.pods > 0 && (p.pods > best.pods || (p.pods == best.pods && p.gib >= best.gib)) {
				continue
			}
			if _, fits := n.RoomBeside(others, waiting); fits {
				best = p
			}
		}
	}
	return best
}

// simulation plays the controller and the cluster in a random order, with a scheduler that picks any node that fits.
type simulation struct {
	*scene
	t      *testing.T
	random *rand.Rand
	budget *policyv1.PodDisruptionBudget
	// replacements are the pods that have taken the place of evicted ones. Winners had room made, and planned had pods evicted.
	replacements, winners, planned sets.Set[types.UID]
	// moved are the replacements of moved pods.
	moved sets.Set[types.UID]
	// seen counts grounds and outcomes over all the seeds.
	seen map[string]int
}

func inMovableSet(p *rt.Pod) {
	rt.Movable(p)
	rt.OwnedBy("StatefulSet", "web")(p)
}

func TestPlansDoNoHarm(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			s := randomScene(random, func() []rt.Option {
				return []rt.Option{
					rt.Priority(random.Int32N(3)),
					pick(random, rt.NeverPreempts, func(*rt.Pod) {}),
					pick(random, rt.Movable, rt.Movable, rt.Movable, inMovableSet, rt.Deployed, rt.OwnedBy("DaemonSet", "d"), rt.Annotated(corev1.MirrorPodAnnotationKey, "x")),
					rt.Labelled("budget", pick(random, "yes", "no", "no")),
					rt.IdleSince(pick(random, time.Time{}, time.Time{}, noon.Add(-time.Hour))),
					rt.WarnedAt(noon.Add(-time.Hour)),
				}
			})
			s.Namespace("default").Labels[api.EvictIdleAfterKey] = "1h"
			sim := simulation{scene: s, t: t, random: random, seen: seen,
				replacements: sets.New[types.UID](), winners: sets.New[types.UID](), planned: sets.New[types.UID](), moved: sets.New[types.UID]()}
			sim.budget = s.addBudget("b", random.Int32N(3), map[string]string{"budget": "yes"})
			sim.run()
			sim.checkMoved()
		})
	}
	t.Log(seen)
	for _, event := range []string{"move", "idle", "priority", "placed", "two plans at once", "a replacement waits"} {
		if seen[event] == 0 {
			t.Errorf("no seed had %q", event)
		}
	}
}

// run goes on until nothing is left to do, and passes the deadlines if a plan is stuck.
func (s *simulation) run() {
	actors := []func() bool{s.beginPlan, s.takeStep, s.schedule, s.endPod}
	for range 200 {
		s.random.Shuffle(len(actors), func(i, j int) { actors[i], actors[j] = actors[j], actors[i] })
		if slices.ContainsFunc(actors, func(act func() bool) bool { return act() }) {
			continue
		}
		if len(s.reserved()) == 0 {
			return
		}
		s.Now = s.Now.Add(20 * time.Minute)
	}
	s.t.Error("the cluster does not come to rest")
}

// checkMoved excuses a moved pod only if another pod came to need room at the same time. Nothing keeps a replacement's room.
func (s *simulation) checkMoved() {
	for uid := range s.moved {
		if p := s.Pod(uid); p != nil && p.Spec.NodeName == "" && s.moved.Len() == s.replacements.Len() && s.planned.Len() == 1 {
			s.t.Errorf("%s replaces a moved pod, and has no node", p.Name)
		}
	}
}

func (s *simulation) reserved() []*rt.Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n *rt.Node) bool { return len(n.Spec.Taints) == 0 })
}

func (s *simulation) beginPlan() bool {
	cluster := s.Inventory()
	planner := New(cluster, s.Now)
	for _, pod := range Waiting(cluster.Pods) {
		plan, o := planner.Plan(pod, s.rules)
		if o != nil && o.Cause == Replacement {
			s.seen["a replacement waits"]++
		}
		if o != nil {
			continue
		}
		if s.replacements.Has(pod.UID) || s.planned.Has(pod.UID) {
			s.t.Errorf("%s gets a plan, although it replaces an evicted pod or has had pods evicted", pod.Name)
		}
		s.checkPlan(plan)
		reserve(s.Node(plan.Node.Name), plan.Reservation)
		s.seen["two plans at once"] += len(s.reserved()) - 1
		return true
	}
	return false
}

func (s *simulation) checkPlan(plan Plan) {
	node := s.Node(plan.Node.Name)
	waiting := s.Pod(plan.Pod.UID)
	others := s.PodsOn(node)
	var budgeted int32
	for _, v := range plan.Victims {
		others = slices.DeleteFunc(others, func(p *rt.Pod) bool { return p.UID == v.Pod.UID })
		if v.Pod.Labels["budget"] == "yes" {
			budgeted++
		}
	}
	if _, fits := node.RoomBeside(others, waiting); !fits || len(s.Feasible(waiting)) > 0 || len(node.Spec.Taints) > 0 {
		s.t.Errorf("the plan %q is not enough for %s, is not needed, or is on a reserved node", describe(plan, nil), waiting.Name)
	}
	if budgeted > s.budget.Status.DisruptionsAllowed {
		s.t.Errorf("the plan %q breaks the budget", describe(plan, nil))
	}
}

func (s *simulation) takeStep() bool {
	for _, node := range s.reserved() {
		step := New(s.Inventory(), s.Now).Step(node.Name)
		switch step.Action {
		case Wait:
			continue
		case Evict:
			s.evict(s.Pod(step.Victim.Pod.UID), step.Victim, s.Pod(step.Pod.UID))
		case Tolerate:
			s.Pod(step.Pod.UID).Spec.Tolerations = []corev1.Toleration{reservation.Toleration(step.Pod.UID)}
		case Release:
			s.release(node, step)
		}
		return true
	}
	return false
}

func (s *simulation) evict(victim *rt.Pod, planned Victim, waiting *rt.Pod) {
	s.seen[string(planned.Ground)]++
	s.planned.Insert(waiting.UID)
	if len(victim.OwnerReferences) == 0 || victim.OwnerReferences[0].Kind == "DaemonSet" || s.winners.Has(victim.UID) {
		s.t.Errorf("%s is evicted, although it is static, a DaemonSet's, or had room made for it", victim.Name)
	}
	if victim.Labels["budget"] == "yes" {
		s.budget.Status.DisruptionsAllowed--
	}
	if s.budget.Status.DisruptionsAllowed < 0 {
		s.t.Errorf("the eviction of %s breaks the budget", victim.Name)
	}
	s.Terminate(victim)
	replacement := s.Replace(victim)
	s.replacements.Insert(replacement.UID)
	if planned.Ground == reservation.Move {
		s.moved.Insert(replacement.UID)
	}
	if len(s.Feasible(replacement)) == 0 && s.schedulerPreemptsFor(replacement) {
		s.t.Errorf("the scheduler would preempt for the replacement of %s", victim.Name)
	}
	justified := map[reservation.Ground]bool{
		reservation.Move:     victim.Annotations[api.MovableKey] == "true" && (len(s.Feasible(replacement)) > 0 || planned.To == victim.Spec.NodeName),
		reservation.Idle:     !victim.IdleSince.IsZero(),
		reservation.Priority: *victim.Spec.Priority < *waiting.Spec.Priority,
	}
	if !justified[planned.Ground] {
		s.t.Errorf("%s is evicted on the ground %s, which does not hold", victim.Name, planned.Ground)
	}
}

// schedulerPreemptsFor knows that the scheduler can take a lower pod's CPUs, and its slots of a device plugin's same name.
func (s *simulation) schedulerPreemptsFor(pod *rt.Pod) bool {
	return pod.Spec.PreemptionPolicy == nil && slices.ContainsFunc(s.Nodes, func(n *rt.Node) bool {
		var others []*rt.Pod
		for _, p := range s.PodsOn(n) {
			switch {
			case *p.Spec.Priority >= *pod.Spec.Priority:
				others = append(others, p)
			case n.FrontEnd == rt.DRA || p.Ask.Name != pod.Ask.Name:
				onlyCards := &rt.Pod{Pod: p.DeepCopy(), Ask: p.Ask, OnCards: p.OnCards}
				rt.CPU(0)(onlyCards)
				others = append(others, onlyCards)
			}
		}
		_, fits := n.RoomBeside(others, pod)
		return fits && len(n.Spec.Taints) == 0
	})
}

func (s *simulation) release(node *rt.Node, step Step) {
	s.seen[string(step.Outcome)]++
	if step.Outcome == Placed && s.planned.Has(step.Pod.UID) {
		s.winners.Insert(step.Pod.UID)
	}
	gone := func(v reservation.Victim) bool { return s.Pod(v.UID) == nil }
	if step.Outcome != Placed && count(step.Node.Reservation.Victims, gone) == len(step.Node.Reservation.Victims) {
		s.t.Errorf("all the victims on %s have gone, and %s has no node: %s", node.Name, step.Pod.Name, step.Detail)
	}
	node.Spec.Taints = nil
	delete(node.Annotations, reservation.Annotation)
	remember(node, step.History...)
}

func (s *simulation) schedule() bool {
	for _, i := range s.random.Perm(len(s.Pods)) {
		if p := s.Pods[i]; p.Spec.NodeName == "" && len(s.Feasible(p)) > 0 {
			s.Bind(p, pick(s.random, s.Feasible(p)...))
			return true
		}
	}
	return false
}

func (s *simulation) endPod() bool {
	i := slices.IndexFunc(s.Pods, func(p *rt.Pod) bool { return p.DeletionTimestamp != nil })
	if i >= 0 {
		s.Remove(s.Pods[i])
	}
	return i >= 0
}
