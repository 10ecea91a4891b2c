package makeroom

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving/reservingtest"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	rt "github.com/share-proxy/share-proxy/internal/cluster/room/roomtest"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// wholePlan is the writes that make room in a scattered cluster.
var wholePlan = []string{"node/a", "eviction/one", "eviction/two", "pod/job", "node/a"}

// scattered has the pod job wait for a whole card. That of node a has the pods one and two, for which node b has room.
func scattered(t *testing.T, frontEnd rt.FrontEnd, small ...rt.Option) *fakeCluster {
	c := &fakeCluster{API: reservingtest.New(rt.New(time.Now())), t: t}
	a := c.AddNode("a", frontEnd, 24)
	b := c.AddNode("b", frontEnd, 24)
	c.Running("one", a, 0, rt.GiB(4), small...)
	c.Running("two", a, 0, rt.GiB(4), small...)
	c.Running("fixed", b, 0, rt.GiB(8), rt.Priority(100))
	c.Pending("job", rt.Cards(1), rt.Priority(10), rt.NeverPreempts)
	return c
}

// inBubble runs a subtest on a fake clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func forJob() Options { return Options{Namespace: "default", Pod: "job", DryRun: kube.DryRunNone} }

// run returns both streams and the error, as a terminal shows them.
func (c *fakeCluster) run(ctx context.Context, o Options) (text string, _ error) {
	var out strings.Builder
	err := Run(ctx, c, o, &out, &out)
	if err != nil {
		fmt.Fprintln(&out, "error:", err)
	}
	return out.String(), err
}

// expect wants the text to have each part, and the command to fail only if one of them starts with "error:".
func (c *fakeCluster) expect(o Options, parts ...string) {
	c.t.Helper()
	text, err := c.run(c.t.Context(), o)
	fails := slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(part, "error:") })
	if lacks := slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }); lacks || fails != (err != nil) {
		c.t.Errorf("want %q in:\n%s", parts, text)
	}
}

func (c *fakeCluster) expectWrites(want ...string) {
	c.t.Helper()
	if !slices.Equal(c.writes(), want) {
		c.t.Errorf("the writes are %q, want %q", c.writes(), want)
	}
}

func (c *fakeCluster) expectNoReservation() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if reservation.Read(n.Node).Present {
			c.t.Errorf("the node %s is still reserved", n.Name)
		}
	}
}

// interruptAfter runs the command until it has made that many writes for good.
func (c *fakeCluster) interruptAfter(writes int, o Options) {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	c.afterWrite(writes, cancel)
	if text, err := c.run(ctx, o); !errors.Is(err, errInterrupted) {
		c.t.Errorf("it was not interrupted:\n%s", text)
	}
}

func TestItShowsThePlanAndEachStep(t *testing.T) {
	const want = `To make room for default/job on a, evict 2 pods.

POD           GROUND   CARDS     MEMORY   WHY
default/one   move     GPU-a-0   4Gi      its replacement fits on b
default/two   move     GPU-a-0   4Gi      its replacement fits on b

node/a tainted until 2000-01-01T00:03:30Z at the latest
pod/default/one evicted (move)
pod/default/two evicted (move)
waiting for the evicted pods to go, and their cards to be free
pod/default/job now tolerates the taint of a
node/a untainted: the pod has the node a
pod/default/job has the node a
`
	for _, frontEnd := range []rt.FrontEnd{rt.Plugin, rt.DRA} {
		inBubble(t, string(frontEnd), func(t *testing.T) {
			c := scattered(t, frontEnd, rt.Movable)
			text, _ := c.run(t.Context(), forJob())
			if diff := cmp.Diff(want, text); diff != "" {
				t.Error(diff)
			}
			c.expectWrites(wholePlan...)
			c.expect(forJob(), "has the node a, and needs no room")
			c.expectWrites(wholePlan...)
		})
	}
}

func TestAKillAtEachWriteEvictsNobodyTwice(t *testing.T) {
	killed := true
	for at := 1; killed; at++ {
		killed = false // a subtest that is not run ends the loop too
		inBubble(t, fmt.Sprint("after call ", at), func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			var calls int
			c.After = func(reservingtest.Write) error {
				calls++
				if calls == at {
					kill()
				}
				return ctx.Err() // the answer is lost
			}
			text, err := c.run(ctx, forJob())
			c.After = nil
			killed = calls >= at
			if killed != errors.Is(err, errInterrupted) || (!killed && at <= len(wholePlan)) {
				t.Errorf("after %d calls it says:\n%s", calls, text)
			}
			advised := strings.Contains(text, "make-room -n default job\n") && strings.Contains(text, "kubectl taint node a share-proxy.io/reserved-") &&
				strings.Contains(text, "unless you delete the waiting pod")
			if reservation.Read(c.Node("a").Node).Present && !advised {
				t.Errorf("it does not say that the taint stays:\n%s", text)
			}
			c.expect(forJob(), "has the node a")
			c.expectWrites(wholePlan...)
			c.expectNoReservation()
		})
	}
}

func TestAPlanThatHasBegunIsFinishedAsItWasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Deployed)
		o := forJob()
		o.Overrides.Allow = []reservation.Ground{reservation.Move}
		c.interruptAfter(2, o)
		o = forJob()
		o.Confirm = func(context.Context) error { return errors.New("no") }
		c.expect(o, "already, and has 1 eviction left", "default/two   move     GPU-a-0   4Gi      its replacement fits on b", "error: no")
		c.interruptAfter(3, forJob())
		c.expect(o, "has 0 evictions left", "has the node a") // with nobody left to evict, it does not ask
		c.expectWrites(wholePlan...)
	})
}

func TestAPodThatIsBoundMidwayOnlyHasItsNodeOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		c.interruptAfter(1, forJob())
		c.pod("job").Spec.NodeName = "a"
		admitAt := time.Now().Add(time.Second)
		c.looked = func(*inventory.Cluster) {
			if time.Now().After(admitAt) {
				c.pod("job").Status.StartTime = new(metav1.NewTime(admitAt))
			}
		}
		o := forJob()
		o.Confirm = func(context.Context) error { return errors.New("it has asked") }
		c.expect(o, "waiting for the kubelet to admit the pod", "has the node a")
		c.expectWrites("node/a", "node/a")
	})
}

func TestTheAnswerCoversOnlyTheVictimsThatWereShown(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*fakeCluster)
		shows     string
		writes    []string
	}{
		"nothing changes": {meanwhile: func(*fakeCluster) {}, shows: "has the node a", writes: wholePlan},
		"another pod comes onto the card": {
			meanwhile: func(c *fakeCluster) { c.Running("three", c.Node("a"), 0, rt.GiB(4), rt.Movable) }, shows: "error: the plan has changed"},
		"a victim is replaced": {
			meanwhile: func(c *fakeCluster) { c.pod("two").UID = "another" }, shows: "error: the plan has changed"},
		"a victim withdraws its consent": {
			meanwhile: func(c *fakeCluster) { c.pod("two").Annotations[api.MovableKey] = "false" }, shows: "error: there is no plan"},
		"the pod gets a node": {meanwhile: func(c *fakeCluster) { c.AddNode("c", rt.Plugin, 24) }, shows: "has the node c, and needs no room"},
		"the pod is replaced": {meanwhile: func(c *fakeCluster) { c.pod("job").UID = "another" }, shows: "error: the pod default/job has been deleted"},
		"someone else begins the same plan": {
			meanwhile: func(c *fakeCluster) { c.interruptAfter(2, forJob()) }, shows: "has the node a", writes: wholePlan},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			var asked int
			o := forJob()
			o.Confirm = func(context.Context) error {
				asked++
				time.Sleep(10 * time.Minute) // longer than the plan's deadline
				tc.meanwhile(c)
				return nil
			}
			c.expect(o, tc.shows)
			c.expectWrites(tc.writes...)
			if asked != 1 {
				t.Errorf("it has asked %d times", asked)
			}
		})
	}
}

func TestADryRunChangesNothing(t *testing.T) {
	for dryRun, rehearsed := range map[kube.DryRun][]string{
		kube.DryRunClient: nil,
		kube.DryRunServer: {"event/job", "event/job", "event/one", "event/two", "eviction/one", "eviction/two", "node/a", "pod/job"},
	} {
		inBubble(t, string(dryRun), func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			left := c.AddNode("c", rt.Plugin, 1)
			c.Running("full", left, 0, rt.Cards(1), rt.Priority(100))
			left.Spec.Taints = []corev1.Taint{reservation.Taint("gone")}
			o := forJob()
			o.DryRun = dryRun
			o.Confirm = func(context.Context) error { return errors.New("a dry run has asked") }
			c.expect(o, "node/c untainted"+dryRun.Suffix(), "evict 2 pods", "Nothing was changed"+dryRun.Suffix())
			c.expectWrites()
			var got []string
			for _, call := range c.Calls {
				got = append(got, nameOf(call))
			}
			slices.Sort(got)
			if !slices.Equal(got, rehearsed) {
				t.Errorf("the server has checked %q, want %q", got, rehearsed)
			}
		})
	}
}

func TestWithoutAPlanItSaysWhatWouldGiveOne(t *testing.T) {
	idleFor := func(d time.Duration) rt.Option { return func(p *rt.Pod) { p.IdleSince = time.Now().Add(-d) } }
	important := rt.Priority(50)
	for name, tc := range map[string]struct {
		small  []rt.Option
		given  func(*fakeCluster, *Options)
		allow  string
		warned bool
	}{
		"a move is the least":     {small: []rt.Option{rt.Deployed, idleFor(2 * time.Hour)}, allow: "move"},
		"idle comes next":         {small: []rt.Option{idleFor(2 * time.Hour)}, allow: "idle"},
		"but only after an hour":  {small: []rt.Option{idleFor(time.Minute)}, allow: "priority"},
		"a refusal to move holds": {small: []rt.Option{rt.Deployed, important, rt.Annotated(api.MovableKey, "false")}},
		"nothing helps":           {small: []rt.Option{important}},
		"two grounds can be needed": {
			given: func(c *fakeCluster, _ *Options) {
				rt.Deployed(c.pod("one"))
				important(c.pod("one"))
			}, allow: "move,priority"},
		"what was given is kept": {
			small: []rt.Option{important}, allow: "move,idle",
			given: func(c *fakeCluster, o *Options) {
				rt.Deployed(c.pod("one"))
				idleFor(time.Minute)(c.pod("two"))
				o.Overrides = reservation.Overrides{Allow: []reservation.Ground{reservation.Idle}, IdleSeconds: 30}
			}},
		"only the warning is missing": {
			small: []rt.Option{important, idleFor(20 * time.Minute)}, warned: true,
			given: func(c *fakeCluster, _ *Options) { c.Namespace("default").Annotations[api.EvictIdleAfterKey] = "10m" }},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, tc.small...)
			o := forJob()
			if tc.given != nil {
				tc.given(c, &o)
			}
			text, err := c.run(t.Context(), o)
			_, allow, _ := strings.Cut(text, "there is one with --allow ")
			allow, _, _ = strings.Cut(allow, ", which")
			if err == nil || allow != tc.allow || strings.Contains(text, "only share-proxy's controller warns") != tc.warned {
				t.Errorf("want --allow %q and a word on warnings: %t; got:\n%s", tc.allow, tc.warned, text)
			}
			c.expectWrites()
			if allow == "" {
				return
			}
			o.Overrides.Allow = nil
			for ground := range strings.SplitSeq(allow, ",") {
				o.Overrides.Allow = append(o.Overrides.Allow, reservation.Ground(ground))
			}
			c.expect(o, "has the node a")
		})
	}
}

func TestAPodThatGetsNoPlan(t *testing.T) {
	for name, tc := range map[string]struct {
		given func(*fakeCluster)
		shows string
	}{
		"it does not exist": {func(c *fakeCluster) { c.Remove(c.pod("job")) }, "error: there is no pod job in the namespace default"},
		"it is terminating": {func(c *fakeCluster) { c.Terminate(c.pod("job")) }, "error: the pod default/job has been deleted"},
		"it has failed":     {func(c *fakeCluster) { c.pod("job").Status.Phase = corev1.PodFailed }, "error: the pod default/job has failed"},
		"it has a gate": {func(c *fakeCluster) {
			c.pod("job").Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.QuotaGate}}
		},
			"error: there is no plan for default/job: it waits at the scheduling gate share-proxy.io/quota"},
		"it seems to fit, and is not bound": {func(c *fakeCluster) {
			c.AddNode("c", rt.Plugin, 24)
			c.halted = true
		}, "error: there is no plan for default/job: it seems to fit on c"},
		"it is bound once a terminating pod has gone": {
			func(c *fakeCluster) { c.Terminate(c.Running("old", c.AddNode("c", rt.Plugin, 24), 0, rt.Cards(1))) }, "has the node c, and needs no room"},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			tc.given(c)
			c.expect(forJob(), tc.shows)
			c.expectWrites()
		})
	}
}

func TestAPlanThatFailsLeavesNoTaint(t *testing.T) {
	for name, tc := range map[string]struct {
		afterFirstEviction func(*fakeCluster)
		shows              string
	}{
		"the pod is deleted": {func(c *fakeCluster) { c.Remove(c.pod("job")) }, "error: the pod default/job has been deleted"},
		"a victim withdraws its consent": {func(c *fakeCluster) { c.pod("two").Annotations[api.MovableKey] = "false" },
			"error: the plan has ended, and default/job has no node: a pod may no longer be evicted"},
		"the scheduler is down":      {func(c *fakeCluster) { c.halted = true }, "error: the plan has ended, and default/job has no node: the plan has passed its deadline"},
		"an admin removes the taint": {func(c *fakeCluster) { c.Node("a").Spec.Taints = nil }, "error: the plan has ended, and default/job has no node: the taint"},
		"someone else ends it": {func(c *fakeCluster) {
			c.Node("a").Spec.Taints = nil
			delete(c.Node("a").Annotations, reservation.Annotation)
		}, "error: the plan has ended, and default/job has no node: someone else has ended it"},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			c.afterWrite(2, func() { tc.afterFirstEviction(c) })
			c.expect(forJob(), tc.shows)
			c.expectNoReservation()
			if evictions := strings.Count(strings.Join(c.writes(), " "), "eviction"); evictions != 1 {
				t.Errorf("the writes are %q, want one eviction", c.writes())
			}
		})
	}
}

func TestAnErrorThatPassesIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		refused := map[string]bool{}
		c.Before = func(write reservingtest.Write) error {
			key := fmt.Sprint(write, len(c.writes()))
			if refused[key] || write.Kind == reservingtest.Event {
				return nil
			}
			refused[key] = true
			if write.Kind == reservingtest.Eviction {
				return apierrors.NewTooManyRequests("the budget has no room", 0)
			}
			return apierrors.NewConflict(corev1.Resource("nodes"), write.Name, nil)
		}
		c.expect(forJob(), "waiting for another try, after: evict default/one: the budget has no room", "has the node a")
		c.expectWrites(wholePlan...)
	})
}

func TestAnErrorThatLastsEndsTheCommand(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "two", errors.New("no role allows it"))
	for name, tc := range map[string]struct {
		failure *apierrors.StatusError
		from    int
		writes  []string
	}{
		"a missing right, before the taint": {failure: forbidden},
		"a budget, before the taint":        {failure: apierrors.NewTooManyRequests("the budget has no room", 0)},
		"a right that is lost midway":       {failure: forbidden, from: 1, writes: wholePlan[:2]},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			c.Before = func(write reservingtest.Write) error {
				if nameOf(write) == "eviction/two" && len(c.writes()) >= tc.from {
					return tc.failure
				}
				return nil
			}
			text, err := c.run(t.Context(), forJob())
			if !strings.Contains(fmt.Sprint(err), tc.failure.Error()) || strings.Contains(text, "may stay on a") != (tc.writes != nil) {
				t.Errorf("got:\n%s", text)
			}
			c.expectWrites(tc.writes...)
		})
	}
}

func TestTheControllerMayDriveTheSamePlan(t *testing.T) {
	for every := 1; every <= 5; every++ {
		inBubble(t, fmt.Sprint("a step after every ", every, " looks"), func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			c.interruptAfter(1, forJob())
			var looks int
			c.looked = func(seen *inventory.Cluster) { // so the command decides on a copy that the controller has overtaken
				looks++
				if looks%every == 0 {
					_, err := c.Executor().Take(t.Context(), room.New(seen, time.Now()).Step("a"))
					testkit.Must(t, err)
				}
			}
			c.expect(forJob(), "pod/default/job has the node a\n")
			c.expectWrites(wholePlan...)
		})
	}
}

func TestThePlanIsShownWhereTheQuestionIsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, errOut strings.Builder
		o := forJob()
		o.Confirm = func(context.Context) error {
			errOut.WriteString("Continue?")
			return nil
		}
		testkit.Must(t, Run(t.Context(), scattered(t, rt.Plugin, rt.Movable), o, &out, &errOut))
		if !strings.HasSuffix(errOut.String(), "fits on b\n\nContinue?") || !strings.HasPrefix(out.String(), "node/a tainted") {
			t.Errorf("stdout has:\n%s\nstderr has:\n%s", &out, &errOut)
		}
	})
}

func TestADryRunPlansAsIfTheLeftoversWereReleased(t *testing.T) {
	for _, dryRun := range []kube.DryRun{kube.DryRunClient, kube.DryRunServer} {
		inBubble(t, string(dryRun), func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			c.interruptAfter(2, forJob())
			time.Sleep(10 * time.Minute)
			o := forJob()
			o.DryRun = dryRun
			c.expect(o, "node/a untainted"+dryRun.Suffix(), "on a, evict 1 pod.", "Nothing was changed")
			c.expectWrites(wholePlan[:2]...)
		})
	}
}

func TestADryRunSeesTheNodeThatASweepLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		c.interruptAfter(2, forJob())
		time.Sleep(10 * time.Minute)
		afterSweep := func(dryRun kube.DryRun) *inventory.Node {
			m := maker{Options: Options{DryRun: dryRun}, cluster: c, progress: &strings.Builder{}, wouldRelease: map[string][]reservation.Ended{}}
			testkit.Must(t, m.run(t.Context()))
			cluster, err := m.snapshot(t.Context())
			testkit.Must(t, err)
			return cluster.Nodes[0]
		}
		got := afterSweep(kube.DryRunClient)
		want := afterSweep(kube.DryRunNone)
		if len(want.History) != 1 || !cmp.Equal(got.History, want.History) || got.Reservation.Present || len(got.Taints) > 0 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestAResumedPlanThatExpiresAtTheQuestionIsSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		c.interruptAfter(1, forJob())
		o := forJob()
		o.Confirm = func(context.Context) error {
			time.Sleep(10 * time.Minute)
			return nil
		}
		c.expect(o, "node/a untainted: the plan has passed its deadline", "has the node a")
		c.expectWrites(append([]string{"node/a", "node/a"}, wholePlan...)...)
	})
}

func TestAStalledWatchEndsTheCommand(t *testing.T) {
	const advice = "the taint share-proxy.io/reserved may stay on a"
	for name, tc := range map[string]struct {
		given func(*fakeCluster)
		shows string
	}{
		"at the taint":      {(*fakeCluster).stall, advice},
		"after an eviction": {func(c *fakeCluster) { c.afterWrite(2, c.stall) }, advice},
		"in a sweep": {func(c *fakeCluster) {
			c.reserve("gone", "uid-gone", time.Hour)
			c.stall()
		}, "error: remove the taint share-proxy.io/reserved from gone"},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			tc.given(c)
			start := time.Now()
			text, err := c.run(t.Context(), forJob())
			if !errors.Is(err, errStalled) || !strings.Contains(text, tc.shows) || time.Since(start) > 210*time.Second+patience {
				t.Errorf("after %v it says:\n%s", time.Since(start), text)
			}
		})
	}
}

func TestAPodThatTheWatchHasNotShownIsNotTakenForDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		c.looked = func(seen *inventory.Cluster) {
			seen.Pods = slices.DeleteFunc(seen.Pods, func(p *inventory.Pod) bool { return p.Name == "job" })
		}
		c.interruptAfter(2, forJob()) // so that the next sweep meets the plan too
		c.expect(forJob(), "has the node a")
		c.expectWrites(wholePlan...)
	})
}

// reserve gives a new node a reservation without victims.
func (c *fakeCluster) reserve(name string, pod types.UID, left time.Duration) *rt.Node {
	n := c.AddNode(name, rt.Plugin, 1)
	n.Spec.Taints = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectNoSchedule}, reservation.Taint(pod)}
	n.Annotations[reservation.Annotation] = reservation.Reservation{Version: reservation.Version, For: pod, Deadline: time.Now().Add(left)}.Text()
	return n
}

func TestItRemovesTheReservationsThatAreOver(t *testing.T) {
	for pod, shows := range map[string]string{
		"":        "node/a keeps the taint share-proxy.io/reserved until 2000-01-01T00:03:30Z; to finish its plan, run kubectl share-proxy make-room -n default job",
		"missing": "error: there is no pod missing",
	} {
		inBubble(t, "for "+pod, func(t *testing.T) {
			c := scattered(t, rt.Plugin, rt.Movable)
			c.interruptAfter(1, forJob())
			c.reserve("damaged", "x", time.Hour).Annotations[reservation.Annotation] = "{\x1b"
			c.reserve("gone", "uid-gone", time.Hour)
			c.reserve("overdue", c.Pending("late", rt.Cards(8)).UID, -time.Second)
			c.reserve("placed", c.pod("fixed").UID, time.Hour)
			o := forJob()
			o.Pod = pod
			c.expect(o, shows, "node/damaged untainted: the annotation", "node/gone untainted: the waiting pod has ended",
				"node/overdue untainted: the plan has passed its deadline", "node/placed untainted: the pod has the node b")
			c.expectWrites("node/a", "node/damaged", "node/gone", "node/overdue", "node/placed")
			if taints := c.Node("gone").Spec.Taints; len(taints) != 1 || taints[0].Key != "other" {
				t.Errorf("the taints are %v, want only the other one", taints)
			}
		})
	}
}

func TestAfterItsOwnOverduePlanThePodGetsANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scattered(t, rt.Plugin, rt.Movable)
		c.expect(Options{DryRun: kube.DryRunNone}, "No node has the taint share-proxy.io/reserved.")
		c.interruptAfter(2, forJob())
		time.Sleep(time.Hour)
		c.expect(forJob(), "node/a untainted: the plan has passed its deadline", "evict 1 pod.", "has the node a")
		c.expectWrites("node/a", "eviction/one", "node/a", "node/a", "eviction/two", "pod/job", "node/a")
	})
}

func TestADocumentIsAloneOnStdoutAlsoAfterAFailure(t *testing.T) {
	moved := func(name string) Victim {
		return Victim{Name: "default/" + name, UID: types.UID("uid-" + name), Ground: reservation.Move,
			Cards: []string{"GPU-a-0"}, MemoryMiB: 4096, Reason: "its replacement fits on b", Evicted: true}
	}
	for name, tc := range map[string]struct {
		small rt.Option
		want  Report
	}{
		"a plan": {rt.Movable, Report{
			Node:     "a",
			Plan:     &Plan{Node: "a", Deadline: time.Date(2000, 1, 1, 0, 3, 30, 0, time.UTC), Victims: []Victim{moved("one"), moved("two")}},
			Released: []Released{{Node: "a", Outcome: room.Placed, Reason: "the pod has the node a"}},
		}},
		"none": {rt.Deployed, Report{
			Obstacle: &Obstacle{Cause: room.NoVictims, Allow: []reservation.Ground{reservation.Move}},
			Released: []Released{},
		}},
	} {
		inBubble(t, name, func(t *testing.T) {
			o := forJob()
			o.Format = term.FormatJSON
			var out strings.Builder
			err := Run(t.Context(), scattered(t, rt.Plugin, tc.small), o, &out, &strings.Builder{})
			var got Report
			testkit.Must(t, json.Unmarshal([]byte(out.String()), &got))
			tc.want.Pod, tc.want.DryRun = "default/job", kube.DryRunNone
			if tc.want.Obstacle != nil {
				tc.want.Error = fmt.Sprint(err)
			}
			if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreUnexported(Plan{}), cmpopts.IgnoreFields(Obstacle{}, "Message")); diff != "" {
				t.Error(diff)
			}
		})
	}
}
