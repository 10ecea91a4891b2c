package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// roomRig is a cluster with one leader.
type roomRig struct {
	*reservingtest.API
	t       *testing.T
	options Options
	leader  *roomMaker
}

// withRoomRig runs the test on a clock of its own.
func withRoomRig(t *testing.T, test func(*roomRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &roomRig{API: reservingtest.New(roomtest.New(time.Now())), t: t, options: Options{Patience: 30 * time.Second, MaxEvictionsPerHour: 60}}
		r.changeLeader()
		test(r)
	})
}

func (r *roomRig) changeLeader() { r.leader = newRoomMaker(r.options, r.Executor()) }

// tryFor makes one pass a second.
func (r *roomRig) tryFor(seconds int) (err error) {
	for range seconds {
		err = errors.Join(err, r.leader.pass(r.t.Context()))
		r.Tick()
	}
	return err
}

func (r *roomRig) runFor(seconds int) {
	r.t.Helper()
	if err := r.tryFor(seconds); err != nil {
		r.t.Fatal(err)
	}
}

// addContest adds a full node, and a pod of higher priority that can use only that. Its name is waiting- and the node's.
func (r *roomRig) addContest(name string, priority int32) *roomtest.Pod {
	n := r.AddNode(name, roomtest.Plugin, 16)
	r.Running("low-"+name, n, 0, roomtest.GiB(16))
	return r.Pending("waiting-"+name, roomtest.GiB(16), roomtest.Priority(priority), roomtest.On(n))
}

// addIdle adds a notebook that has been idle for longer than it may.
func (r *roomRig) addIdle(n *roomtest.Node, options ...roomtest.Option) {
	r.Namespace("notebooks").Annotations[api.EvictIdleAfterKey] = "1m"
	idle := []roomtest.Option{roomtest.In("notebooks"), roomtest.IdleSince(r.Now.Add(-time.Hour))}
	r.Running("notebook", n, 0, roomtest.GiB(8), append(idle, options...)...)
}

func (r *roomRig) expectEvicted(want ...string) {
	r.t.Helper()
	if got := r.Written(reservingtest.Eviction); !slices.Equal(got, want) {
		r.t.Errorf("evicted %v, want %v", got, want)
	}
}

// expectTold checks that the object has one Event with that reason, and that it has the text.
func (r *roomRig) expectTold(name, reason, text string) {
	r.t.Helper()
	if got := r.Told(name, reason); len(got) != 1 || !strings.Contains(got[0], text) {
		r.t.Errorf("the Events %s on %s are %q, want one with %q", reason, name, got, text)
	}
}

func (r *roomRig) expectNoneReserved() {
	r.t.Helper()
	if nodes := r.Reserved(); len(nodes) > 0 {
		r.t.Errorf("%v are still reserved", nodes)
	}
}

func TestAPodGetsRoomOnlyOnceItHasWaited(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.options.Patience = 70 * time.Second
		r.changeLeader()
		r.addContest("a", 10)
		r.runFor(10)
		r.expectEvicted()
		r.runFor(2)
		r.expectEvicted("low-a")
	})
}

func TestAnIdlePodHasItsNoticeAlsoWhileAnotherWaits(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.addIdle(r.AddNode("a", roomtest.Plugin, 8))
		r.Pending("waiting", roomtest.GiB(8))
		r.runFor(15)
		r.changeLeader()
		r.runFor(15)
		r.expectTold("notebook", api.ReasonIdle, "save your work")
		r.expectEvicted()
		r.runFor(5)
		r.expectEvicted("notebook")
	})
}

func TestTheCapOnEvictionsOutlastsALeader(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.options.MaxEvictionsPerHour = 2
		for i, name := range []string{"a", "b", "c"} {
			r.addContest(name, int32(10-i))
		}
		for range 15 {
			r.changeLeader()
			r.runFor(1)
		}
		r.expectEvicted("low-a", "low-b")
		r.expectTold("waiting-c", api.ReasonRoomNotMade, "cap of 2 evictions an hour")

		time.Sleep(time.Hour)
		r.runFor(10)
		r.expectEvicted("low-a", "low-b", "low-c")
		if history, kept := r.Node("a").Annotations[reservation.HistoryAnnotation]; kept {
			r.t.Errorf("after an hour, the Node still has the history %s", history)
		}
	})
}

func TestADryRunWritesOnlyEventsAndRemovesOverdueTaints(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.addContest("begun", 10)
		r.runFor(1)
		r.addContest("new", 10)
		r.addIdle(r.AddNode("quiet", roomtest.Plugin, 8))
		r.Node("quiet").Annotations[reservation.HistoryAnnotation] = reservation.HistoryText([]reservation.Ended{{For: "gone", At: r.Now.Add(-2 * time.Hour)}})
		r.Writes = nil
		r.options.DryRun = true
		r.changeLeader()

		r.runFor(10)
		if !slices.Equal(r.Reserved(), []string{"begun"}) || len(r.Writes) != len(r.Events) {
			r.t.Errorf("%v are reserved, and the writes are %v; want the earlier plan left alone, and only Events", r.Reserved(), r.Writes)
		}
		r.expectTold("low-new", api.ReasonWouldEvict, "would be evicted")
		r.expectTold("waiting-new", api.ReasonWouldMakeRoom, "would evict the pod low-new")
		r.expectTold("notebook", api.ReasonWouldEvict, "would be warned")

		time.Sleep(time.Until(reservation.Read(r.Node("begun").Node).Deadline))
		r.runFor(10)
		r.expectNoneReserved()
		if len(r.Writes) != len(r.Events)+1 {
			r.t.Errorf("the writes are %v, want Events and the removal of the taint", r.Writes)
		}
	})
}

func TestNoCallIsMadeWhileNothingChanges(t *testing.T) {
	for _, dryRun := range []bool{false, true} {
		withRoomRig(t, func(r *roomRig) {
			r.options.DryRun = dryRun
			r.options.MaxEvictionsPerHour = 1
			r.changeLeader()
			r.addContest("served", 20)
			r.addContest("capped", 10)
			r.addContest("hopeless", 0)
			r.addContest("unjudged", 10).Spec.SchedulerName = "own"
			r.addIdle(r.AddNode("quiet", roomtest.Plugin, 8), roomtest.Annotated(api.MovableKey, "maybe"))
			r.runFor(10)
			if len(r.Events) < 5 {
				r.t.Fatalf("the writes are only %v, so the test shows little", r.Writes)
			}
			r.Calls = nil
			for range 10 {
				r.runFor(1)
				time.Sleep(time.Minute)
			}
			if len(r.Calls) > 0 {
				r.t.Errorf("with --dry-run=%v, the controller has asked for %v", dryRun, r.Calls)
			}
		})
	}
}

func TestAMalformedOptInGetsOneEventAndSpares(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		n := r.AddNode("a", roomtest.Plugin, 16)
		r.AddNode("spare", roomtest.Plugin, 8)
		r.Running("server", n, 0, roomtest.GiB(8), roomtest.Deployed, roomtest.Annotated(api.MovableKey, "yes please"))
		r.addIdle(n)
		r.Namespace("notebooks").Annotations[api.EvictIdleAfterKey] = "1d"
		r.Others = append(r.Others, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent", Labels: map[string]string{api.PreemptKey: "on"}}})
		r.Pending("waiting", roomtest.GiB(8), roomtest.On(n), roomtest.Priority(10), roomtest.NeverPreempts).Spec.PriorityClassName = "urgent"
		r.runFor(5)
		r.changeLeader()
		r.runFor(5)
		r.expectTold("server", api.ReasonInvalidOptIn, api.MovableKey+` is "yes please"`)
		r.expectTold("notebooks", api.ReasonInvalidOptIn, api.EvictIdleAfterKey+` is "1d"`)
		r.expectTold("urgent", api.ReasonInvalidOptIn, api.PreemptKey+` is "on"`)
		if len(r.Writes) != 3 {
			r.t.Errorf("the writes are %v, want only those Events", r.Writes)
		}
	})
}

func TestManyMistakesDoNotHoldUpAPlan(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		const mistakes = 2*eventsPerPass + 1
		for i := range mistakes {
			r.Namespace(fmt.Sprint("team-", i)).Labels[api.MovableKey] = "maybe"
		}
		for _, want := range []int{eventsPerPass, 2 * eventsPerPass, mistakes} {
			r.runFor(1)
			if len(r.Events) != want {
				r.t.Errorf("%d Events have been raised, want %d", len(r.Events), want)
			}
		}
	})
}

func TestPodsWhosePlansAreRefusedStarveNoOther(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "low", errors.New("a webhook says no"))
	for name, refusal := range map[string]error{"for good": forbidden, "by a budget": apierrors.NewTooManyRequests("not now", 0)} {
		t.Run(name, func(t *testing.T) {
			withRoomRig(t, func(r *roomRig) {
				for i := range 4 {
					r.addContest(fmt.Sprint("refused-", i), 20)
				}
				last := r.addContest("last", 10)
				r.Before = func(w reservingtest.Write) error {
					if w.Kind == reservingtest.Eviction && strings.Contains(w.Name, "refused") {
						return refusal
					}
					return nil
				}
				err := r.tryFor(6)
				r.expectEvicted("low-last")
				r.expectNoneReserved()
				if last.Spec.NodeName == "" {
					r.t.Error("the last pod still waits")
				}
				if apierrors.IsForbidden(err) != apierrors.IsForbidden(refusal) {
					r.t.Errorf("the passes have returned %v", err)
				}
				if apierrors.IsForbidden(refusal) {
					r.expectTold("waiting-refused-0", api.ReasonRoomNotMade, "a call to the API server has failed")
				}

				r.Before = nil
				time.Sleep(retryRefused)
				r.runFor(15)
				if got := r.Written(reservingtest.Eviction); len(got) != 5 {
					r.t.Errorf("once the refusals have ended, only %v are evicted", got)
				}
			})
		})
	}
}

func TestAPlanThatMissesItsDeadlineEndsAndIsNotRepeated(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.addContest("a", 10)
		roomtest.Deployed(r.Pod("uid-low-a"))
		r.runFor(2)
		time.Sleep(time.Until(reservation.Read(r.Node("a").Node).Deadline))
		r.runFor(10)
		r.expectNoneReserved()
		time.Sleep(retryOverdue)
		r.runFor(3)
		r.expectEvicted("low-a")
		told := strings.Join(r.Told("waiting-a", api.ReasonRoomNotMade), "\n")
		if !strings.Contains(told, "passed its deadline") || !strings.Contains(told, "once already") {
			r.t.Errorf("the waiting pod was told:\n%s", told)
		}
	})
}

func TestAPlanThatMissesItsDeadlineWithoutAnEvictionLeavesItsNodeOpenForAWhile(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.addContest("a", 10)
		r.runFor(1)
		time.Sleep(time.Until(reservation.Read(r.Node("a").Node).Deadline))
		r.runFor(10)
		r.expectNoneReserved()
		r.expectEvicted()
		time.Sleep(retryOverdue)
		r.runFor(3)
		r.expectEvicted("low-a")
	})
}

func TestARefusedWarningOrEventIsNotRepeatedAtEachPass(t *testing.T) {
	withRoomRig(t, func(r *roomRig) {
		r.addIdle(r.AddNode("a", roomtest.Plugin, 8), roomtest.Annotated(api.MovableKey, "perhaps"))
		r.Before = func(w reservingtest.Write) error {
			return apierrors.NewForbidden(corev1.Resource("objects"), w.Name, errors.New("a webhook says no"))
		}
		if err := r.tryFor(20); err == nil || len(r.Calls) != 2 {
			r.t.Errorf("got the error %v and the calls %v, want one for the warning and one for the mistake", err, r.Calls)
		}
	})
}
