package room

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func podIn(cluster *inventory.Cluster, uid types.UID) *inventory.Pod {
	return cluster.Pods[slices.IndexFunc(cluster.Pods, func(p *inventory.Pod) bool { return p.UID == uid })]
}

func planIn(w *rt.World, uid types.UID, rules Rules) (Plan, *Obstacle) {
	cluster := w.Inventory()
	return New(cluster, w.Now).Plan(podIn(cluster, uid), rules)
}

// describe gives a plan as "a: small move>b, big priority", or else the obstacle's cause.
func describe(plan Plan, o *Obstacle) string {
	if o != nil {
		return string(o.Cause)
	}
	var victims []string
	for _, v := range plan.Victims {
		victims = append(victims, strings.TrimSuffix(fmt.Sprintf("%s %s>%s", v.Pod.Name, v.Ground, v.To), ">"))
	}
	return plan.Node.Name + ": " + strings.Join(victims, ", ")
}

// scene is a cluster that starts with the node a, which has two cards of 24 GiB.
type scene struct {
	*rt.World
	a     *rt.Node
	rules Rules
}

// story sets a scene up with a pod named waiting.
type story struct {
	setUp func(s *scene)
	want  string
}

func newScene(frontEnd rt.FrontEnd) *scene {
	s := &scene{World: rt.New(noon), rules: Rules{Unattended: true}}
	s.a = s.AddNode("a", frontEnd, 24, 24)
	return s
}

func (s *scene) addNode(name string, cardGiB ...int64) *rt.Node {
	return s.AddNode(name, s.a.FrontEnd, cardGiB...)
}

// blocked has a pod of priority 10 wait for a card of a, on which the only pod that may go is the victim.
func (s *scene) blocked(victim ...rt.Option) (v, waiting *rt.Pod) {
	s.Running("fixed", s.a, 0, rt.Cards(1), rt.Priority(100))
	return s.Running("victim", s.a, 1, rt.GiB(4), victim...), s.Pending("waiting", rt.Cards(1), rt.Priority(10))
}

// scattered is like blocked, without priorities, and with room for the victim on the node b.
func (s *scene) scattered(victim ...rt.Option) (v *rt.Pod, b *rt.Node) {
	v, waiting := s.blocked(victim...)
	rt.Priority(0)(waiting)
	b = s.addNode("b", 24)
	s.Running("resident", b, 0, rt.GiB(18), rt.In("other"))
	return v, b
}

func (s *scene) addBudget(name string, allowed int32, selector map[string]string) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
	s.Others = append(s.Others, budget)
	return budget
}

func (s *scene) addQuota(key corev1.ResourceName, used, hard string) {
	s.Others = append(s.Others, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "quota"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{key: resource.MustParse(hard)}},
		Status:     corev1.ResourceQuotaStatus{Used: corev1.ResourceList{key: resource.MustParse(used)}},
	})
}

func (s *scene) addJob(actions ...batchv1.PodFailurePolicyAction) rt.Option {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job", UID: "uid-job"}}
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{}
	for _, action := range actions {
		rule := batchv1.PodFailurePolicyRule{Action: action}
		if action == batchv1.PodFailurePolicyActionIgnore {
			rule.OnPodConditions = []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
		}
		job.Spec.PodFailurePolicy.Rules = append(job.Spec.PodFailurePolicy.Rules, rule)
	}
	s.Others = append(s.Others, job)
	return rt.OwnedBy("Job", "job")
}

func remember(n *rt.Node, plans ...reservation.Ended) {
	n.Annotations[reservation.HistoryAnnotation] = reservation.HistoryText(plans)
}

func reserve(n *rt.Node, r reservation.Reservation) {
	r.Version = reservation.Version
	n.Annotations[reservation.Annotation] = r.Text()
	n.Spec.Taints = append(n.Spec.Taints, reservation.Taint(r.For))
}

// tell runs each story under both front ends.
func tell(t *testing.T, stories map[string]story) {
	t.Helper()
	for name, story := range stories {
		for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
			t.Run(name+"/"+string(frontEnd), func(t *testing.T) {
				s := newScene(frontEnd)
				story.setUp(s)
				plan, o := planIn(s.World, "uid-waiting", s.rules)
				if got := describe(plan, o); got != story.want {
					t.Errorf("the plan is %q, want %q (%+v)", got, story.want, o)
				}
			})
		}
	}
}

const evictsVictim = "a: victim priority"

func TestThePlanIsTheCheapest(t *testing.T) {
	servers := func(s *scene, ask rt.Ask) {
		s.Running("24", s.a, 0, rt.GiB(24))
		s.Running("10", s.a, 1, rt.GiB(10))
		s.Running("6", s.a, 1, rt.GiB(6))
		s.Pending("waiting", ask, rt.Priority(10))
	}
	tell(t, map[string]story{
		"one pod that is just large enough": {func(s *scene) { servers(s, rt.GiB(18)) }, "a: 10 priority"},
		"the smaller of two that would do":  {func(s *scene) { servers(s, rt.GiB(14)) }, "a: 6 priority"},
		"one large pod before two small":    {func(s *scene) { servers(s, rt.GiB(20)) }, "a: 24 priority"},
		"all the pods for all the cards":    {func(s *scene) { servers(s, rt.Cards(2)) }, "a: 24 priority, 10 priority, 6 priority"},
		"none if it fits":                   {func(s *scene) { servers(s, rt.GiB(8)) }, "has_room"},
		"none if no card is large enough":   {func(s *scene) { servers(s, rt.GiB(25)) }, "no_victims"},
		"on the cheapest node": {func(s *scene) {
			servers(s, rt.GiB(18))
			s.Running("7", s.addNode("b", 24), 0, rt.GiB(7))
		}, "b: 7 priority"},
		"the lower priority among equals": {func(s *scene) {
			s.Running("high", s.a, 0, rt.Cards(1), rt.Priority(5))
			s.Running("low", s.a, 1, rt.Cards(1), rt.Priority(1))
			s.Pending("waiting", rt.Replica(), rt.Priority(10))
		}, "a: low priority"},
		"two moves before one preemption": {func(s *scene) {
			s.Running("low", s.a, 0, rt.Cards(1))
			s.Running("x", s.a, 1, rt.GiB(3), rt.Movable)
			s.Running("y", s.a, 1, rt.GiB(2), rt.Movable)
			s.Running("resident", s.addNode("b", 24), 0, rt.GiB(18), rt.Priority(100))
			s.Pending("waiting", rt.Cards(1), rt.Priority(10))
		}, "a: x move>b, y move>b"},
		"a movable pod is preempted if only one of two fits elsewhere": {func(s *scene) {
			s.blocked(rt.Movable)
			s.Running("second", s.a, 1, rt.GiB(5), rt.Movable)
			s.Running("resident", s.addNode("b", 24), 0, rt.GiB(18), rt.Priority(100))
		}, "a: second move>b, victim priority"},
		"a pod without a card goes if its CPUs are needed": {func(s *scene) {
			s.Running("hog", s.a, 0, rt.Ask{}, rt.CPU(15))
			s.Running("small", s.a, 0, rt.Ask{})
			s.Pending("waiting", rt.Cards(1), rt.CPU(2), rt.Priority(10))
		}, "a: hog priority"},
		"one pod that frees both the card and the CPUs": {func(s *scene) {
			s.Running("light", s.a, 0, rt.GiB(1))
			s.Running("heavy", s.a, 1, rt.GiB(20), rt.CPU(14))
			s.Pending("waiting", rt.Cards(1), rt.CPU(8), rt.Priority(10))
		}, "a: heavy priority"},
		"the emptiest of many crowded cards": {func(s *scene) {
			b := s.addNode("b", 24, 24, 24, 24, 24, 24, 24, 24)
			for i := range 86 {
				if card := i % 8; card != 5 || i < 16 {
					s.Running(fmt.Sprint(i), b, card, rt.GiB(1), rt.CPU(0))
				}
			}
			s.Pending("waiting", rt.Cards(1), rt.Priority(10), rt.On(b))
		}, "b: 13 priority, 5 priority"},
	})
}

func TestPriority(t *testing.T) {
	neverWith := func(value string) func(*scene) {
		return func(s *scene) {
			_, waiting := s.blocked()
			rt.NeverPreempts(waiting)
			waiting.Spec.PriorityClassName = "serving"
			class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "serving", Annotations: map[string]string{api.PreemptKey: value}}}
			s.Others = append(s.Others, class)
		}
	}
	tell(t, map[string]story{
		"a lower one goes":                    {func(s *scene) { s.blocked(rt.Priority(9)) }, evictsVictim},
		"an equal one stays":                  {func(s *scene) { s.blocked(rt.Priority(10)) }, "no_victims"},
		"a class that never preempts":         {neverWith("false"), "no_victims"},
		"such a class with the opt-in":        {neverWith("true"), evictsVictim},
		"such a class with a malformed value": {neverWith("yes please"), "no_victims"},
		"an admin's override": {func(s *scene) {
			neverWith("false")(s)
			s.rules.Overrides.Allow = []reservation.Ground{reservation.Priority}
		}, evictsVictim},
		"one whose replacement the scheduler would find CPUs for stays": {func(s *scene) {
			s.blocked(rt.Deployed, rt.Priority(5))
			s.Running("hog", s.addNode("b", 8), 0, rt.Ask{}, rt.CPU(16), rt.OwnedBy("DaemonSet", "d"))
		}, "no_victims"},
		"unless its class never preempts": {func(s *scene) {
			s.blocked(rt.Deployed, rt.Priority(5), rt.NeverPreempts)
			s.Running("hog", s.addNode("b", 8), 0, rt.Ask{}, rt.CPU(16), rt.OwnedBy("DaemonSet", "d"))
		}, evictsVictim},
		"the scheduler has found victims itself": {func(s *scene) {
			_, waiting := s.blocked()
			waiting.Status.NominatedNodeName = "a"
		}, "in_progress"},
	})
}

func TestMoves(t *testing.T) {
	const moves = "a: victim move>b"
	allowed := []reservation.Ground{reservation.Move}
	tell(t, map[string]story{
		"with the pod's opt-in": {func(s *scene) { s.scattered(rt.Movable) }, moves},
		"with it as a label":    {func(s *scene) { s.scattered(rt.Deployed, rt.Labelled(api.MovableKey, "true")) }, moves},
		"with the namespace's": {func(s *scene) {
			s.scattered(rt.Deployed)
			s.Namespace("default").Annotations[api.MovableKey] = "true"
		}, moves},
		"not without one": {func(s *scene) { s.scattered(rt.Deployed) }, "no_victims"},
		"not if the pod's is malformed, whatever its namespace says": {func(s *scene) {
			s.scattered(rt.Deployed, rt.Annotated(api.MovableKey, "maybe"))
			s.Namespace("default").Annotations[api.MovableKey] = "true"
		}, "no_victims"},
		"by an admin's override": {func(s *scene) {
			s.scattered(rt.Deployed)
			s.rules.Overrides.Allow = allowed
		}, moves},
		"not against the pod's refusal, even then": {func(s *scene) {
			s.scattered(rt.Deployed, rt.Annotated(api.MovableKey, "false"))
			s.rules.Overrides.Allow = allowed
		}, "no_victims"},
		"not without a controller":      {func(s *scene) { s.scattered(rt.Annotated(api.MovableKey, "true")) }, "no_victims"},
		"not with an unknown one":       {func(s *scene) { s.scattered(rt.Movable, rt.OwnedBy("Workflow", "w")) }, "no_victims"},
		"not a plain Job's pod":         {func(s *scene) { s.scattered(rt.Movable, s.addJob()) }, "no_victims"},
		"a Job that ignores disruption": {func(s *scene) { s.scattered(rt.Movable, s.addJob("Ignore", "FailJob")) }, moves},
		"not if an earlier rule counts": {func(s *scene) { s.scattered(rt.Movable, s.addJob("FailJob", "Ignore")) }, "no_victims"},
		"not if its selector pins it":   {func(s *scene) { s.scattered(rt.Movable, rt.On(s.a)) }, "no_victims"},
		"not to a node without CPUs": {func(s *scene) {
			_, b := s.scattered(rt.Movable)
			s.Running("hog", b, 0, rt.Ask{}, rt.CPU(15))
		}, "no_victims"},
		"not to a cordoned node": {func(s *scene) {
			_, b := s.scattered(rt.Movable)
			b.Spec.Unschedulable = true
		}, "no_victims"},
		"not to a node that another plan counts on": {func(s *scene) {
			s.scattered(rt.Movable)
			reserve(s.addNode("c", 1), reservation.Reservation{For: "uid-x", Deadline: noon.Add(time.Hour), Victims: []reservation.Victim{{To: "b"}}})
		}, "no_victims"},
		"to another card of its own node": {func(s *scene) {
			s.Running("stays", s.a, 0, rt.GiB(4))
			s.Running("victim", s.a, 1, rt.GiB(4), rt.Movable)
			s.Pending("waiting", rt.Cards(1))
		}, "a: victim move>a"},
		"not there if its replacement would preempt meanwhile": {func(s *scene) {
			s.Running("stays", s.a, 0, rt.GiB(4))
			s.Running("victim", s.a, 1, rt.GiB(4), rt.Movable, rt.Priority(5))
			s.Running("hog", s.addNode("b", 8), 0, rt.Ask{}, rt.CPU(16))
			s.Pending("waiting", rt.Cards(1), rt.On(s.a))
		}, "no_victims"},
		"not there if another victim's replacement could take that room": {func(s *scene) {
			s.Running("stays", s.a, 0, rt.GiB(16), rt.Priority(100))
			s.Running("victim", s.a, 1, rt.GiB(6), rt.Movable, rt.Priority(10), rt.NeverPreempts)
			s.Running("low", s.a, 1, rt.GiB(6), rt.Deployed)
			s.Pending("waiting", rt.Cards(1), rt.Priority(10))
		}, "no_victims"},
		"a StatefulSet's": {func(s *scene) { s.scattered(rt.Movable, rt.OwnedBy("StatefulSet", "web")) }, moves},
		"not two of its pods at once": {func(s *scene) {
			s.scattered(rt.Movable, rt.OwnedBy("StatefulSet", "web"))
			s.Running("second", s.a, 1, rt.GiB(1), rt.Movable, rt.OwnedBy("StatefulSet", "web"))
		}, "no_victims"},
		"not while another of its pods is not Ready": {func(s *scene) {
			s.scattered(rt.Movable, rt.OwnedBy("StatefulSet", "web"))
			s.Pending("web-0", rt.Cards(9), rt.OwnedBy("StatefulSet", "web"))
		}, "no_victims"},
		"within a quota of CPUs": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota("requests.cpu", "3", "4")
		}, moves},
		"not beyond it": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota("requests.cpu", "3500m", "4")
		}, "no_victims"},
		"not beyond a quota on its name": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota("requests."+rt.Memory, "4", "4")
		}, "no_victims"},
		"within a quota of GPU memory": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota(api.QuotaResource, "36Gi", "40Gi")
		}, moves},
		"not beyond that": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota(api.QuotaResource, "37Gi", "40Gi")
		}, "no_victims"},
		"not while other pods wait for that quota": {func(s *scene) {
			s.scattered(rt.Movable)
			s.addQuota(api.QuotaResource, "4Gi", "40Gi")
			s.Pending("queued", rt.GiB(1)).Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.QuotaGate}}
		}, "no_victims"},
	})
}

func TestIdleReclaim(t *testing.T) {
	const reclaims = "a: victim idle"
	ago := func(d time.Duration) time.Time { return noon.Add(-d) }
	idle := func(s *scene, options ...rt.Option) *rt.Pod {
		s.Namespace("default").Annotations[api.EvictIdleAfterKey] = "2h"
		v, _ := s.blocked(slices.Concat([]rt.Option{rt.Priority(10), rt.IdleSince(ago(2 * time.Hour)), rt.WarnedAt(ago(5 * time.Minute))}, options)...)
		return v
	}
	forAnHour := func(own string) func(*scene) {
		return func(s *scene) {
			idle(s, rt.IdleSince(ago(time.Hour)), rt.WarnedAt(ago(time.Hour)), rt.Annotated(api.EvictIdleAfterKey, own))
		}
	}
	tell(t, map[string]story{
		"after its time and its notice":           {func(s *scene) { idle(s) }, reclaims},
		"not before its notice is over":           {func(s *scene) { idle(s, rt.WarnedAt(ago(4*time.Minute))) }, "no_victims"},
		"not without a warning":                   {func(s *scene) { delete(idle(s).Annotations, reservation.WarningAnnotation) }, "no_victims"},
		"not on the warning of an earlier spell":  {func(s *scene) { idle(s, rt.IdleSince(ago(3*time.Hour))) }, "no_victims"},
		"not if it works again":                   {func(s *scene) { idle(s, rt.IdleSince(time.Time{})) }, "no_victims"},
		"after a shorter time of its own":         {forAnHour("1h"), reclaims},
		"not before the namespace's if malformed": {forAnHour("1 day"), "no_victims"},
		"its own cannot be longer":                {func(s *scene) { idle(s, rt.Annotated(api.EvictIdleAfterKey, "100h")) }, reclaims},
		"not if the namespace's is malformed": {func(s *scene) {
			idle(s)
			s.Namespace("default").Annotations[api.EvictIdleAfterKey] = "2"
		}, "no_victims"},
		"not while the proxy is not Ready": {func(s *scene) {
			idle(s)
			s.a.Proxy.Status.Conditions = nil
		}, "no_victims"},
		"not while the proxy's pod is being deleted": {func(s *scene) {
			idle(s)
			s.a.Proxy.DeletionTimestamp = new(metav1.NewTime(noon))
		}, "no_victims"},
		"not if its replacement would preempt the waiting pod": {func(s *scene) { idle(s, rt.Deployed, rt.Priority(11)) }, "no_victims"},
		"by an admin's override, without a warning": {func(s *scene) {
			s.blocked(rt.Priority(10), rt.IdleSince(ago(time.Hour)))
			s.rules.Overrides = reservation.Overrides{Allow: []reservation.Ground{reservation.Idle}, IdleSeconds: 3600}
		}, reclaims},
		"not before the admin's time": {func(s *scene) {
			s.blocked(rt.Priority(10), rt.IdleSince(ago(time.Hour)))
			s.rules.Overrides = reservation.Overrides{Allow: []reservation.Ground{reservation.Idle}, IdleSeconds: 3601}
		}, "no_victims"},
	})
}

func TestWarningsComeBeforeTheTimeIsUp(t *testing.T) {
	s := newScene(rt.Plugin)
	s.Namespace("default").Labels[api.EvictIdleAfterKey] = "2h"
	since := noon.Add(-115 * time.Minute)
	s.Running("due", s.a, 0, rt.GiB(1), rt.IdleSince(since))
	s.Running("early", s.a, 0, rt.GiB(1), rt.IdleSince(since.Add(time.Second)))
	s.Running("warned", s.a, 0, rt.GiB(1), rt.IdleSince(since), rt.WarnedAt(noon))
	s.Running("daemon", s.a, 0, rt.GiB(1), rt.IdleSince(since), rt.OwnedBy("DaemonSet", "d"))
	s.Running("without-opt-in", s.a, 0, rt.GiB(1), rt.IdleSince(since), rt.In("other"))
	due := Warnings(s.Inventory(), noon)
	if len(due) != 1 || due[0].Pod.Name != "due" || !due[0].From.Equal(noon.Add(5*time.Minute)) {
		t.Errorf("the warnings are %+v, want one for the pod due, with 5 minutes of notice", due)
	}
}

func TestPodsThatAreSpared(t *testing.T) {
	with := func(change rt.Option) func(*scene) { return func(s *scene) { s.blocked(change) } }
	tolerateAll := func(p *rt.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }
	app := map[string]string{"app": "x"}
	tell(t, map[string]story{
		"a DaemonSet's":                                  {with(rt.OwnedBy("DaemonSet", "d")), "no_victims"},
		"a static pod":                                   {with(rt.Annotated(corev1.MirrorPodAnnotationKey, "hash")), "no_victims"},
		"one with a day's grace":                         {with(func(p *rt.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(86400)) }), "no_victims"},
		"not a bare one for its taint":                   {with(tolerateAll), evictsVictim},
		"one whose replacement would tolerate the taint": {func(s *scene) { s.blocked(rt.Deployed, tolerateAll) }, "no_victims"},
		"one whose replacement would skip the scheduler": {func(s *scene) {
			v, _ := s.blocked(rt.Deployed)
			v.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)}}
		}, "no_victims"},
		"the waiting pod's sibling": {func(s *scene) {
			_, waiting := s.blocked(rt.OwnedBy("ReplicaSet", "same"))
			rt.OwnedBy("ReplicaSet", "same")(waiting)
		}, "no_victims"},
		"all, if another waiting pod tolerates the taint": {func(s *scene) {
			s.blocked()
			s.Pending("rival", rt.Cards(1), tolerateAll)
		}, "no_victims"},
		"not if that one could never run": {func(s *scene) {
			s.blocked()
			s.Pending("rival", rt.Cards(9), tolerateAll)
		}, evictsVictim},
		"all, if it would take the CPUs": {func(s *scene) {
			s.blocked()
			s.Pending("rival", rt.Ask{}, rt.CPU(15), tolerateAll)
		}, "no_victims"},
		"not for a pod that takes a day to end": {func(s *scene) {
			s.blocked()
			s.Running("slow", s.addNode("b", 24), 0, rt.Cards(1)).DeletionTimestamp = new(metav1.NewTime(noon.Add(24 * time.Hour)))
		}, evictsVictim},
		"not one whose budget has room": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.addBudget("b", 1, app)
		}, evictsVictim},
		"one whose budget has none": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.addBudget("b", 0, app)
		}, "no_victims"},
		"one whose budget is out of date": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.addBudget("b", 1, app).Generation = 2
		}, "no_victims"},
		"one with two budgets": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.addBudget("b", 1, app)
			s.addBudget("all", 9, nil)
		}, "no_victims"},
		"two that share a budget of one": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.Running("second", s.a, 1, rt.GiB(1), rt.Labelled("app", "x"))
			s.addBudget("b", 1, app)
		}, "no_victims"},
		"one whose budget another plan is about to use": {func(s *scene) {
			s.blocked(rt.Labelled("app", "x"))
			s.addBudget("b", 1, app)
			b := s.addNode("b", 24)
			doomed := s.Running("doomed", b, 0, rt.Cards(1), rt.Labelled("app", "x"))
			reserve(b, reservation.Reservation{For: "uid-x", Deadline: noon.Add(time.Hour), Victims: []reservation.Victim{{UID: doomed.UID}}})
		}, "no_victims"},
		"all, while a terminating pod is about to make room": {func(s *scene) {
			s.blocked()
			s.Terminate(s.Running("leaving", s.addNode("b", 24), 0, rt.Cards(1)))
		}, "has_room"},
		"not for one that is stuck": {func(s *scene) {
			s.blocked()
			s.Terminate(s.Running("stuck", s.addNode("b", 24), 0, rt.Cards(1)))
			s.Now = noon.Add(time.Hour)
		}, evictsVictim},
	})
}

func TestEarlierPlans(t *testing.T) {
	owners := func(uid types.UID) []types.UID { return []types.UID{uid} }
	replacement := func(s *scene, age time.Duration) {
		_, waiting := s.blocked()
		rt.Deployed(waiting)
		remember(s.a, reservation.Ended{For: "uid-x", At: noon.Add(-age), Evicted: 1, Owners: owners("uid-waiting-set")})
	}
	tell(t, map[string]story{
		"a replacement gets no plan":           {func(s *scene) { replacement(s, time.Minute) }, "replacement"},
		"a much later pod of its owner does":   {func(s *scene) { replacement(s, 2*time.Hour) }, evictsVictim},
		"an admin can make room for it anyway": {func(s *scene) { replacement(s, time.Minute); s.rules.Unattended = false }, evictsVictim},
		"a pod gets one plan": {func(s *scene) {
			s.blocked()
			remember(s.a, reservation.Ended{For: "uid-waiting", At: noon, Evicted: 1})
		}, "tried"},
		"an admin's second plan spares the first one's replacements": {func(s *scene) {
			v, _ := s.blocked(rt.Deployed)
			v.CreationTimestamp = metav1.NewTime(noon)
			remember(s.a, reservation.Ended{For: "uid-waiting", At: noon, Evicted: 1, Owners: owners("uid-victim-set")})
			s.rules.Unattended = false
		}, "no_victims"},
		"a pod keeps room that was made while the other waited": {func(s *scene) {
			s.blocked()
			remember(s.a, reservation.Ended{For: "uid-victim", At: noon, Evicted: 1})
		}, "no_victims"},
		"a later pod of higher priority can take it": {func(s *scene) {
			s.blocked()
			remember(s.a, reservation.Ended{For: "uid-victim", At: noon.Add(-10 * time.Minute), Evicted: 1})
		}, evictsVictim},
		"a reserved node has no second plan": {func(s *scene) {
			s.blocked()
			reserve(s.a, reservation.Reservation{For: "uid-x", Deadline: noon.Add(time.Hour)})
		}, "no_victims"},
		"nor has its pod": {func(s *scene) {
			s.blocked()
			reserve(s.addNode("b", 1), reservation.Reservation{For: "uid-waiting", Deadline: noon.Add(time.Hour)})
		}, "in_progress"},
	})
}

func TestHistoryIsKeptWhileItMatters(t *testing.T) {
	s := newScene(rt.Plugin)
	old := noon.Add(-2 * time.Hour)
	s.Pending("tried", rt.Cards(3))
	s.Pending("replacement", rt.Cards(3), rt.Deployed).CreationTimestamp = metav1.NewTime(old)
	s.Pending("later", rt.Cards(3), rt.Deployed)
	remember(s.a,
		reservation.Ended{For: "recent", At: noon.Add(-59 * time.Minute), Evicted: 2},
		reservation.Ended{For: "uid-tried", At: old, Evicted: 1},
		reservation.Ended{For: "replaced", At: old, Evicted: 1, Owners: []types.UID{"uid-replacement-set"}},
		reservation.Ended{For: "over", At: old, Evicted: 1, Owners: []types.UID{"uid-later-set"}})
	reserve(s.a, reservation.Reservation{For: "running", Deadline: noon, Victims: make([]reservation.Victim, 3)})
	cluster := s.Inventory()
	var kept []types.UID
	for _, plan := range StillNeeded(cluster.Nodes[0].History, cluster.Pods, noon) {
		kept = append(kept, plan.For)
	}
	if want := []types.UID{"recent", "uid-tried", "replaced"}; !slices.Equal(kept, want) {
		t.Errorf("the history keeps %v, want %v", kept, want)
	}
	if got := RecentEvictions(cluster.Nodes, noon); got != 5 {
		t.Errorf("%d evictions count against the cap, want 2 that are over and 3 that are planned", got)
	}
}
