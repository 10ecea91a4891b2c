package reserving_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// The controller's tests carry out whole plans, and kill the executor at each write. These take single steps.

// scene has a card with three pods, each of its own namespace and on its own ground. All must go for the one that waits.
type scene struct {
	*reservingtest.API
	t                           *testing.T
	executor                    *reserving.Executor
	node                        *roomtest.Node
	movable, idle, low, waiting *roomtest.Pod
	class                       *schedulingv1.PriorityClass
}

func newScene(t *testing.T) *scene {
	w := roomtest.New(time.Now())
	s := &scene{API: reservingtest.New(w), t: t, node: w.AddNode("a", roomtest.Plugin, 24)}
	s.executor = s.Executor()
	w.AddNode("spare", roomtest.Plugin, 8)
	w.Namespace("batch").Annotations[api.MovableKey] = "true"
	w.Namespace("notebooks").Annotations[api.EvictIdleAfterKey] = "1h"
	s.class = &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent", Annotations: map[string]string{api.PreemptKey: "true"}}}
	w.Others = append(w.Others, s.class)
	equal := roomtest.Priority(10)
	s.movable = w.Running("movable", s.node, 0, roomtest.GiB(8), roomtest.In("batch"), roomtest.Deployed, equal)
	s.idle = w.Running("idle", s.node, 0, roomtest.GiB(8), roomtest.In("notebooks"), equal,
		roomtest.IdleSince(w.Now.Add(-2*time.Hour)), roomtest.WarnedAt(w.Now.Add(-time.Hour)))
	s.low = w.Running("low", s.node, 0, roomtest.GiB(8))
	s.waiting = w.Pending("waiting", roomtest.GiB(24), equal, roomtest.NeverPreempts)
	s.waiting.Spec.PriorityClassName = s.class.Name
	return s
}

func (s *scene) plan() room.Plan {
	s.t.Helper()
	cluster := s.Snapshot()
	plan, obstacle := room.New(cluster, time.Now()).Plan(room.Waiting(cluster.Pods)[0], room.Rules{})
	if obstacle != nil {
		s.t.Fatal(obstacle.Message)
	}
	return plan
}

func (s *scene) begin() {
	s.t.Helper()
	if err := s.executor.Begin(s.t.Context(), s.plan()); err != nil {
		s.t.Fatal(err)
	}
}

// next is the step that the watch suggests.
func (s *scene) next() room.Step { return room.New(s.Snapshot(), time.Now()).Step(s.node.Name) }

func (s *scene) take() (room.Step, error) { return s.executor.Take(s.t.Context(), s.next()) }

// reachIdlePod carries out the move, so that the idle pod is next.
func (s *scene) reachIdlePod() {
	s.t.Helper()
	s.begin()
	if _, err := s.take(); err != nil {
		s.t.Fatal(err)
	}
	s.Remove(s.movable)
	s.Bind(s.Pod("uid-movable-again"), s.Node("spare"))
	if step := s.next(); step.Action != room.Evict || step.Victim.Pod.UID != s.idle.UID {
		s.t.Fatalf("the next step is %+v, want the idle pod's eviction", step)
	}
}

func (s *scene) expectEvicted(want ...string) {
	s.t.Helper()
	if got := s.Written(reservingtest.Eviction); !slices.Equal(got, want) {
		s.t.Errorf("evicted %v, want %v", got, want)
	}
}

func TestAStaleWatchCausesNoEviction(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"the idle pod has resumed":                   func(s *scene) { s.idle.IdleSince = time.Time{} },
		"the proxy is no longer Ready":               func(s *scene) { s.node.Proxy.Status.Conditions = nil },
		"the first victim's namespace has opted out": func(s *scene) { delete(s.Namespace("batch").Annotations, api.MovableKey) },
		"the first victim has opted out":             func(s *scene) { s.movable.Annotations[api.MovableKey] = "false" },
		"a later victim's namespace has opted out":   func(s *scene) { delete(s.Namespace("notebooks").Annotations, api.EvictIdleAfterKey) },
		"the PriorityClass has opted out":            func(s *scene) { s.class.Annotations = nil },
		"the waiting pod has been deleted":           func(s *scene) { s.Remove(s.waiting) },
		"the waiting pod has been made again":        func(s *scene) { s.waiting.UID = "another" },
		"the waiting pod has a node":                 func(s *scene) { s.Bind(s.waiting, s.AddNode("new", roomtest.Plugin, 24)) },
		"an admin has removed the taint":             func(s *scene) { s.node.Spec.Taints = nil },
		"the node has been cordoned":                 func(s *scene) { s.node.Spec.Unschedulable = true },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.begin()
			s.FreezeWatch()
			change(s)
			if suggested := s.next(); suggested.Action != room.Evict {
				t.Fatalf("the watch suggests %+v, so the test shows nothing", suggested)
			}
			step, err := s.take()
			if err != nil || step.Action != room.Release || len(s.Reserved()) > 0 {
				t.Errorf("took %+v with the error %v, and %v are reserved; want the plan to end", step, err, s.Reserved())
			}
			s.expectEvicted()
		})
	}
}

func TestAStaleWatchEvictsNoPodTwice(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.FreezeWatch()
	for range 3 {
		if _, err := s.take(); err != nil {
			t.Fatal(err)
		}
	}
	s.expectEvicted("movable")
}

// The step that was decided says which opt-ins are read afresh.
func TestAStepThatOnlyEndsAPlanNeverTurnsIntoAnEviction(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.idle.IdleSince = time.Time{}
	ending := s.next()
	s.idle.IdleSince = s.Now.Add(-2 * time.Hour)
	step, err := s.executor.Take(t.Context(), ending)
	if ending.Action != room.Release || step.Action != room.Wait || err != nil {
		t.Errorf("given the step %s, took %s with the error %v; want it to wait", ending.Action, step.Action, err)
	}
	s.expectEvicted()
}

func TestAnIdlePodThatResumesJustBeforeItsEvictionIsSpared(t *testing.T) {
	s := newScene(t)
	s.reachIdlePod()
	s.Before = func(w reservingtest.Write) error {
		if w.Kind == reservingtest.Eviction && !w.DryRun {
			s.idle.IdleSince = time.Time{}
		}
		return nil
	}
	if _, err := s.take(); !reserving.IsPassing(err) {
		t.Errorf("got the error %v, want a conflict", err)
	}
	s.expectEvicted("movable")
}

func TestAnEvictionThatABudgetRefusesIsNotAnnounced(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.Before = func(w reservingtest.Write) error {
		if w.Kind == reservingtest.Eviction {
			return apierrors.NewTooManyRequests("it would violate the pod's disruption budget", 0)
		}
		return nil
	}
	if _, err := s.take(); !reserving.IsPassing(err) || len(s.Events) > 0 {
		t.Errorf("got the error %v and the Events %v, want one that passes and none", err, s.Events)
	}
}

func TestBeginWritesNothingIfAnyStepWouldBeRefused(t *testing.T) {
	for _, refused := range []string{"waiting", "movable", "idle", "low", "a"} {
		s := newScene(t)
		s.Before = func(w reservingtest.Write) error {
			if w.Name == refused {
				return apierrors.NewForbidden(corev1.Resource("objects"), w.Name, errors.New("a webhook says no"))
			}
			return nil
		}
		err := s.executor.Begin(t.Context(), s.plan())
		if !errors.Is(err, reserving.ErrNotBegun) || !apierrors.IsForbidden(err) || len(s.Writes) > 0 {
			t.Errorf("with %s refused, got the error %v and the writes %v", refused, err, s.Writes)
		}
	}
}

func TestBeginRefusesAPlanThatMissedAnother(t *testing.T) {
	for name, meanwhile := range map[string]func(*scene){
		"which still runs": (*scene).begin,
		"which has ended": func(s *scene) {
			s.node.Annotations[reservation.HistoryAnnotation] = reservation.HistoryText([]reservation.Ended{{For: s.waiting.UID, At: s.Now, Evicted: 1}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			stale := s.plan()
			meanwhile(s)
			s.Writes = nil
			if err := s.executor.Begin(t.Context(), stale); !reserving.IsPassing(err) || len(s.Writes) > 0 {
				t.Errorf("got the error %v and the writes %v, want a conflict", err, s.Writes)
			}
		})
	}
}

func TestAnotherWritersTaintIsNeverLost(t *testing.T) {
	s := newScene(t)
	theirs := corev1.Taint{Key: "example.com/theirs", Effect: corev1.TaintEffectPreferNoSchedule}
	s.begin()
	s.Remove(s.waiting)
	s.Before = func(reservingtest.Write) error {
		s.node.Spec.Taints = append(s.node.Spec.Taints, theirs)
		s.Before = nil
		return nil
	}
	if _, err := s.take(); !reserving.IsPassing(err) {
		t.Errorf("got the error %v, want a conflict", err)
	}
	if _, err := s.take(); err != nil || !slices.Equal(s.node.Spec.Taints, []corev1.Taint{theirs}) {
		t.Errorf("got the error %v and the taints %v, want only %v", err, s.node.Spec.Taints, theirs)
	}
}

func TestANodeIsOpenedEvenIfNoEventCanBeRaised(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.idle.IdleSince = time.Time{}
	full := errors.New("the namespace has no room for Events")
	s.Before = func(w reservingtest.Write) error {
		if w.Kind == reservingtest.Event {
			return full
		}
		return nil
	}
	if _, err := s.take(); err != nil || len(s.Reserved()) > 0 {
		t.Errorf("got the error %v, and %v are reserved", err, s.Reserved())
	}
}

func TestNoPlanBeginsIfItsEventsWouldBeRefused(t *testing.T) {
	s := newScene(t)
	s.Before = func(w reservingtest.Write) error {
		if w.Kind == reservingtest.Event {
			return apierrors.NewForbidden(corev1.Resource("events"), w.Name, errors.New("exceeded quota"))
		}
		return nil
	}
	if err := s.executor.Begin(t.Context(), s.plan()); !errors.Is(err, reserving.ErrNotBegun) || len(s.Writes) > 0 {
		t.Errorf("got the error %v and the writes %v", err, s.Writes)
	}
}

func TestAStepIsNotTakenForAnotherPlanOfTheSamePod(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.FreezeWatch()
	newer := reservation.Read(s.node.Node).Reservation
	newer.Deadline = newer.Deadline.Add(time.Minute)
	s.node.Annotations[reservation.Annotation] = newer.Text()
	if step, err := s.take(); err != nil || step.Action != room.Wait {
		t.Errorf("got the step %q and the error %v, want to wait", step.Action, err)
	}
	s.expectEvicted()
}

func TestAnEvictionThatTakesTooLongIsDecidedAgain(t *testing.T) {
	s := newScene(t)
	s.begin()
	s.Before = func(reservingtest.Write) error { return context.DeadlineExceeded }
	if _, err := s.take(); !reserving.IsPassing(err) {
		t.Errorf("got the error %v, want one after which the cluster is looked at again", err)
	}
}
