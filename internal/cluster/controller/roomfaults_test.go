package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	"github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
)

// This file breaks into one plan, which has a victim on each ground, at each of its writes.

// planSeconds is ample for that plan, and far short of its deadline.
const planSeconds = 12

var (
	victims = []string{"mover", "notebook", "cheap"}
	// planWrites are the taint, two Events and an eviction for each victim, the toleration, and the taint's removal.
	planWrites = 1 + 3*len(victims) + 2
)

// addThreeGrounds returns the waiting pod. Only the last victim is of its namespace.
func (r *roomRig) addThreeGrounds(frontEnd roomtest.FrontEnd) *roomtest.Pod {
	n := r.AddNode("a", frontEnd, 24)
	r.AddNode("spare", frontEnd, 8)
	equal := roomtest.Priority(10)
	r.Running("mover", n, 0, roomtest.GiB(8), roomtest.In("batch"), roomtest.Movable, equal)
	r.addIdle(n, roomtest.WarnedAt(r.Now.Add(-time.Minute)), equal)
	r.Running("cheap", n, 0, roomtest.GiB(8), roomtest.Deployed, roomtest.On(n))
	return r.Pending("waiter", roomtest.GiB(24), equal)
}

// atEachWrite runs the test under each front end, for each of the plan's writes.
func atEachWrite(t *testing.T, test func(r *roomRig, waiting *roomtest.Pod, write int)) {
	for _, frontEnd := range []roomtest.FrontEnd{roomtest.Plugin, roomtest.DRA} {
		for write := 1; write <= planWrites; write++ {
			t.Run(fmt.Sprintf("%s, write %d", frontEnd, write), func(t *testing.T) {
				withRoomRig(t, func(r *roomRig) { test(r, r.addThreeGrounds(frontEnd), write) })
			})
		}
	}
}

// runUntilKilled has the next leader take over once the first has made so many writes. That dies either before it hears
// of the last one's success, or as it sends the next.
func (r *roomRig) runUntilKilled(writes int, answered bool) {
	r.t.Helper()
	killed := errors.New("killed")
	die := func(reservingtest.Write) error {
		if len(r.Writes) >= writes {
			return killed
		}
		return nil
	}
	r.Before = die
	if !answered {
		r.After = die
	}
	for second := 0; !errors.Is(r.tryFor(1), killed); second++ {
		if second == planSeconds {
			r.t.Fatalf("the leader lives on after the writes %v", r.Writes)
		}
	}
	r.Before = nil
	r.After = nil
	r.changeLeader()
}

func TestTheNextLeaderFinishesAPlan(t *testing.T) {
	finish := func(r *roomRig, waiting *roomtest.Pod) {
		r.runFor(planSeconds)
		r.expectEvicted(victims...)
		r.expectEachEvictionExplained()
		r.expectNoneReserved()
		if waiting.Spec.NodeName != "a" || len(r.Writes) != planWrites {
			r.t.Errorf("the pod has the node %q after the writes %v", waiting.Spec.NodeName, r.Writes)
		}
	}
	t.Run("killed before", func(t *testing.T) {
		atEachWrite(t, func(r *roomRig, waiting *roomtest.Pod, write int) {
			r.runUntilKilled(write-1, true)
			finish(r, waiting)
		})
	})
	t.Run("killed after", func(t *testing.T) {
		atEachWrite(t, func(r *roomRig, waiting *roomtest.Pod, write int) {
			r.runUntilKilled(write, false)
			finish(r, waiting)
		})
	})
}

func TestAPlanEndsWithItsPod(t *testing.T) {
	for name, remove := range map[string]func(*roomRig, *roomtest.Pod){
		"which has gone":       (*roomRig).Remove,
		"which is terminating": (*roomRig).Terminate,
	} {
		t.Run(name, func(t *testing.T) {
			atEachWrite(t, func(r *roomRig, waiting *roomtest.Pod, write int) {
				r.After = func(reservingtest.Write) error {
					if len(r.Writes) == write {
						remove(r, waiting)
					}
					return nil
				}
				r.runFor(planSeconds)
				// An eviction whose first Event has been raised still happens.
				r.expectEvicted(victims[:min((write+1)/3, len(victims))]...)
				r.expectEachEvictionExplained()
				r.expectNoneReserved()
			})
		})
	}
}

// expectEachEvictionExplained also checks that no Event names a pod of another namespace.
func (r *roomRig) expectEachEvictionExplained() {
	r.t.Helper()
	evicted := r.Written(reservingtest.Eviction)
	told := r.Told("waiter", api.ReasonMakingRoom)
	if len(told) != len(evicted) {
		r.t.Fatalf("%v were evicted, and the waiting pod was told %q", evicted, told)
	}
	for i, victim := range evicted {
		ground := "on the ground " + []string{"move", "idle", "priority"}[slices.Index(victims, victim)]
		r.expectTold(victim, api.ReasonEvicted, ground)
		if !strings.Contains(told[i], ground) {
			r.t.Errorf("of %s, the waiting pod was told %q", victim, told[i])
		}
	}
	namespaces := map[string]string{"mover": "batch", "notebook": "notebooks", "cheap": "default", "waiter": "default"}
	for _, event := range r.Events {
		for name, namespace := range namespaces {
			// The UID, which may be told, is made from the name.
			if namespace != event.Namespace && strings.Contains(strings.ReplaceAll(event.Message, "uid-"+name, ""), name) {
				r.t.Errorf("an Event in %s names %s: %s", event.Namespace, name, event.Message)
			}
		}
	}
}
