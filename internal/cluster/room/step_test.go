package room

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// begin stores the plan for the pod named waiting.
func (s *scene) begin(t *testing.T) {
	t.Helper()
	plan, o := planIn(s.World, "uid-waiting", s.rules)
	if o != nil {
		t.Fatalf("there is no plan: %+v", o)
	}
	reserve(s.Node(plan.Node.Name), plan.Reservation)
}

// expect checks the next step on the node a, as in "evict victim" or "release placed".
func (s *scene) expect(t *testing.T, want string) Step {
	t.Helper()
	step := New(s.Inventory(), s.Now).Step("a")
	got := strings.TrimSpace(fmt.Sprint(step.Action, " ", step.Outcome))
	if step.Action == Evict {
		got += " " + step.Victim.Pod.Name
	}
	if got != want {
		t.Fatalf("the step is %q (%s), want %q", got, step.Detail, want)
	}
	return step
}

func onBothFrontEnds(t *testing.T, test func(*testing.T, *scene)) {
	for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
		t.Run(string(frontEnd), func(t *testing.T) { test(t, newScene(frontEnd)) })
	}
}

func TestPodsMoveOneAtATimeAndThePodIsLetInLast(t *testing.T) {
	onBothFrontEnds(t, func(t *testing.T, s *scene) {
		first, b := s.scattered(rt.Movable)
		second := s.Running("second", s.a, 1, rt.GiB(2), rt.Movable)
		waiting := s.Pod("uid-waiting")
		s.begin(t)
		s.expect(t, "evict victim")
		s.Terminate(first)
		replacement := s.Replace(first)
		s.expect(t, "wait")
		s.Bind(replacement, b)
		s.expect(t, "evict second")
		s.Terminate(second)
		s.Remove(first)
		s.expect(t, "wait")
		s.Remove(second)
		s.expect(t, "tolerate")
		waiting.Spec.Tolerations = []corev1.Toleration{reservation.Toleration(waiting.UID)}
		s.expect(t, "wait")
		s.Bind(waiting, s.a)
		started := waiting.Status.StartTime
		waiting.Status.StartTime = nil
		s.expect(t, "wait")
		waiting.Status.StartTime = started
		history := s.expect(t, "release placed").History
		want := []reservation.Ended{{For: waiting.UID, At: noon, Evicted: 2, Owners: []types.UID{"uid-second-set"}}}
		if reservation.HistoryText(history) != reservation.HistoryText(want) {
			t.Errorf("the history is %+v, want %+v", history, want)
		}
	})
}

func TestWhatStopsAnEviction(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(s *scene)
		want   string
	}{
		"nothing":                     {func(*scene) {}, "evict victim"},
		"the waiting pod is gone":     {func(s *scene) { s.Remove(s.Pod("uid-waiting")) }, "release abandoned"},
		"it is being deleted":         {func(s *scene) { s.Terminate(s.Pod("uid-waiting")) }, "release abandoned"},
		"it has found another node":   {func(s *scene) { s.Bind(s.Pod("uid-waiting"), s.addNode("c", 24)) }, "release placed"},
		"another node has room":       {func(s *scene) { s.addNode("c", 24) }, "wait"},
		"another pod has left":        {func(s *scene) { s.Remove(s.Pod("uid-fixed")) }, "tolerate"},
		"another pod is leaving":      {func(s *scene) { s.Terminate(s.Pod("uid-fixed")) }, "wait"},
		"the deadline has passed":     {func(s *scene) { s.Now = noon.Add(time.Hour) }, "release overdue"},
		"the opt-in is gone":          {func(s *scene) { delete(s.Pod("uid-victim").Annotations, api.MovableKey) }, "release abandoned"},
		"the node is cordoned":        {func(s *scene) { s.a.Spec.Unschedulable = true }, "release abandoned"},
		"the taint was removed":       {func(s *scene) { s.a.Spec.Taints = nil }, "release abandoned"},
		"the annotation is damaged":   {func(s *scene) { s.a.Annotations[reservation.Annotation] = "{" }, "release abandoned"},
		"the destination has filled":  {func(s *scene) { s.Running("late", s.Node("b"), 0, rt.GiB(6)) }, "wait"},
		"a pod came before the taint": {func(s *scene) { s.Running("late", s.a, 1, rt.GiB(1)) }, "wait"},
		"a budget has no room":        {func(s *scene) { s.addBudget("all", 0, nil) }, "wait"},
		"a newer release wrote it": {func(s *scene) {
			s.a.Annotations[reservation.Annotation] = strings.Replace(s.a.Annotations[reservation.Annotation], `"version":1`, `"version":2`, 1)
		}, "wait"},
		"another plan is for the same pod": {func(s *scene) {
			reserve(s.addNode("c", 1), reservation.Reservation{For: "uid-waiting", Deadline: noon.Add(time.Hour)})
		}, "release abandoned"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothFrontEnds(t, func(t *testing.T, s *scene) {
				s.scattered(rt.Movable)
				s.begin(t)
				tc.change(s)
				s.expect(t, tc.want)
			})
		})
	}
}

func TestAPodThatResumesWorkIsSpared(t *testing.T) {
	onBothFrontEnds(t, func(t *testing.T, s *scene) {
		victim, _ := s.blocked(rt.Annotated(api.EvictIdleAfterKey, "1h"), rt.IdleSince(noon.Add(-time.Hour)), rt.WarnedAt(noon.Add(-time.Hour)))
		s.begin(t)
		s.expect(t, "evict victim")
		victim.IdleSince = time.Time{}
		if history := s.expect(t, "release abandoned").History; len(history) > 0 {
			t.Errorf("a plan that evicted nobody has left the history %+v", history)
		}
	})
}

func TestAReturningPodLeavesRoomForThoseBeforeIt(t *testing.T) {
	onBothFrontEnds(t, func(t *testing.T, s *scene) {
		s.Running("stays", s.a, 0, rt.GiB(16))
		first := s.Running("first", s.a, 1, rt.GiB(4), rt.Movable)
		s.Running("second", s.a, 1, rt.GiB(4), rt.Movable)
		s.Pending("waiting", rt.Cards(1))
		s.begin(t)
		s.Remove(first)
		s.Replace(first)
		s.expect(t, "evict second")
		s.Running("late", s.a, 0, rt.GiB(1))
		s.expect(t, "wait")
	})
}
