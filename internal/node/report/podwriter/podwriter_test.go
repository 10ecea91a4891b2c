package podwriter

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
)

const (
	quarters = "replicas: 4"
	// soon is enough for one reading and the write that it causes.
	soon = usagetest.EveryHeld + time.Second
	// long is enough for any write that is to come.
	long = 5 * podGap
)

func mib(n int64) *int64 { return &n }

// expectCard compares the one card of the pod a.
func (r *rig) expectCard(want podstatus.Card) {
	r.Helper()
	want.ID = usagetest.CardA
	want.Resource = usagetest.Offered
	if diff := cmp.Diff([]podstatus.Card{want}, r.status("a").Cards); diff != "" {
		r.Errorf("(-want +got):\n%s", diff)
	}
}

// startIdle leaves the pod a, whose annotation has just been written to say that it is idle.
func (r *rig) startIdle() {
	const name = "a"
	r.Helper()
	r.start(name, 0, 1000, 0)
	r.After(podGap + soon)
	if r.card(name).IdleSince == nil {
		r.Fatalf("%s is not idle: %+v", name, r.card(name))
	}
}

func TestASteadyPodIsWrittenTwice(t *testing.T) {
	for _, busy := range []int{0, 40} {
		onNode(t, quarters, func(r *rig) {
			r.start("a", 0, 0, 0)
			r.After(time.Second)
			r.expectWrites(1)
			if got := r.card("a"); got.Share != 0.25 || *got.BookedMiB != 4096 {
				t.Errorf("the first write has %+v, want a quarter of 16 GiB", got)
			}
			for second := range int64(long.Seconds()) {
				r.work(0, 3000+second%50, busy)
				r.After(time.Second)
			}
			r.expectWrites(2)
			got := r.card("a")
			if *got.UsedMiB < 3000 || *got.PeakMiB < *got.UsedMiB || got.Active != (busy > 0) || (got.IdleSince == nil) != (busy > 0) {
				t.Errorf("at %d%% the annotation has %+v", busy, got)
			}
		})
	}
}

func TestAMaterialChangeWaitsForTheMinuteAndKeepsThePeak(t *testing.T) {
	onNode(t, quarters+", overuse: reclaim", func(r *rig) {
		r.start("a", 0, 1000, 40)
		r.After(podGap + soon)
		r.work(0, 9000, 40)
		r.After(soon)
		r.work(0, 5000, 40)
		r.After(podGap / 2)
		r.expectWrites(2)
		r.After(podGap / 2)
		r.expectWrites(3)
		r.expectCard(podstatus.Card{Share: 0.25, BookedMiB: mib(4096), UsedMiB: mib(5000), PeakMiB: mib(9000), LoanMiB: 904, Active: true})
	})
}

func TestTheEndOfIdlenessIsWrittenAtOnce(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"the pod works":         func(r *rig) { r.work(0, 1000, 1) },
		"its work is not known": func(r *rig) { r.Use(100, 1000) },
		"the driver fails":      func(r *rig) { r.Change(func() { r.Driver = func() error { return errors.New("broken") } }) },
		"the card goes":         func(r *rig) { r.SetFacts(nil, "") },
		"the readings stop": func(r *rig) {
			r.StopMonitor()
			r.After(5 * time.Second)
		},
		"the proxy stops": func(r *rig) { r.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, quarters, func(r *rig) {
				r.startIdle()
				end(r)
				r.After(soon)
				if got := r.card("a"); got.IdleSince != nil || *got.BookedMiB != 4096 || *got.PeakMiB != 1000 {
					t.Errorf("got %+v, want the booking and the peak, and no idleness", got)
				}
			})
		})
	}
}

func TestIdlenessThatAFailedWriteMayHaveLeftIsTakenBack(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.start("a", 0, 1000, 40)
		r.After(podGap + soon)
		r.setFailure(errLost)
		r.work(0, 1000, 0)
		r.After(podGap + soon)
		if r.card("a").IdleSince == nil {
			t.Fatal("the write that failed has not arrived")
		}
		r.setFailure(errors.New("down"))
		r.work(0, 1000, 40)
		r.After(soon)
		r.setFailure(nil)
		r.After(retryGap)
		if got := r.card("a"); got.IdleSince != nil {
			t.Errorf("a working pod is idle since %v", got.IdleSince)
		}
	})
}

func TestIdlenessIsTakenBackSoonAfterADenialOrALateWrite(t *testing.T) {
	for name, upset := range map[string]func(r *rig, idleText string){
		"a denial": func(r *rig, _ string) {
			r.setFailure(apierrors.NewUnauthorized("expired"))
			r.work(0, 1000, 40)
			r.After(soon)
			r.setFailure(nil)
		},
		"a late write": func(r *rig, idleText string) {
			r.work(0, 1000, 40)
			r.After(soon)
			r.edit("a", func(p *core.Pod) { p.GPUStatus = idleText })
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, quarters, func(r *rig) {
				r.startIdle()
				upset(r, r.pods["a"].GPUStatus)
				r.After(retryGap)
				if got := r.card("a"); got.IdleSince != nil {
					t.Errorf("a working pod is idle since %v", got.IdleSince)
				}
			})
		})
	}
}

func TestAPodThatMayWorkOnAnotherCardIsNotIdle(t *testing.T) {
	holding := func(name, id string, granted bool) func(*rig) {
		return func(r *rig) {
			held := core.Allocation{Name: name, IDs: []string{id}, Granted: granted}
			r.Record(core.Update{Holders: map[core.Owner]core.Holder{"more": {Pod: "ns/a", UID: "a", Allocations: []core.Allocation{held}}}})
		}
	}
	onCardB := func(busy *int) func(*rig) {
		return func(r *rig) {
			r.Change(func() { r.Lists[usagetest.CardB][100] = meter.Use{PID: 100, Bytes: 1 << 20, Busy: busy} })
		}
	}
	for name, tc := range map[string]struct {
		step func(*rig)
		idle bool
	}{
		"it holds a card that is not listed":   {step: holding(usagetest.Offered, "GPU-z::0", true)},
		"it holds a device that nothing reads": {step: holding("x.io/npu", "npu0", true)},
		"it has another plugin's network card": {holding("x.io/nic", "vf3", false), true},
		"it works where it has no booking":     {step: onCardB(new(90))},
		"it may work there":                    {step: onCardB(nil)},
		"it only has memory there":             {onCardB(new(0)), true},
		"another pod is being admitted":        {func(r *rig) { r.Grant(usagetest.CardA, 1) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, quarters, func(r *rig) {
				r.startIdle()
				tc.step(r)
				r.After(soon)
				if _, idle := r.status("a").IdleSince(); idle != tc.idle {
					t.Errorf("idle is %t", idle)
				}
			})
		})
	}
}

func TestIdlenessStartsAgainAfterWorkOnAnotherCard(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.startIdle()
		r.Change(func() { r.Lists[usagetest.CardB][100] = meter.Use{PID: 100, Busy: new(90)} })
		r.After(soon)
		r.Change(func() { clear(r.Lists[usagetest.CardB]) })
		endedAt := time.Now()
		r.After(podGap + soon)
		if since, idle := r.status("a").IdleSince(); !idle || since.Before(endedAt) {
			t.Errorf("idle is %t since %v, and the work ended at %v", idle, since, endedAt)
		}
	})
}

func TestAnOutageIsTriedTwiceASecondAndLeavesNoBacklog(t *testing.T) {
	onNode(t, "replicas: 31", func(r *rig) {
		const pods, outage = 30, 2 * time.Minute
		for i := range pods {
			r.start(fmt.Sprint("pod-", i), i, 100, 0)
		}
		r.After(2 * podGap)
		r.expectWrites(2 * pods)
		r.setFailure(errors.New("down"))
		for i := range pods {
			r.work(i, 100, 40)
		}
		r.After(outage)
		if tries := len(r.written()) - 2*pods; tries > int(outage/nodeGap) {
			t.Errorf("%d tries in %v", tries, outage)
		}
		r.setFailure(nil)
		r.start("new", pods, 100, 40)
		r.After(pods*nodeGap + 2*retryGap)
		r.status("new")
	})
}

func TestAPodWithoutRoomForTheAnnotationIsNoProblemOfTheNode(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		tooLong := field.TooLong(field.NewPath("metadata", "annotations"), "", 1<<18)
		r.setFailure(apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", field.ErrorList{tooLong}))
		r.start("a", 0, 1000, 40)
		r.After(podGap + soon)
		r.expectWrites(2)
		if got := r.Snapshot().Problems; len(got) > 0 || r.writer.Failing() {
			t.Errorf("the problems are %s", got)
		}
	})
}

func TestANewProxyKeepsThePeakAndNotTheIdleness(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.startIdle()
		before := r.status("a")
		r.setFailure(errors.New("killed"))
		r.stop()
		r.StopMonitor()
		r.setFailure(nil)
		r.work(0, 500, 0)
		r.StartMonitor()
		r.startWriter()
		r.expectCard(podstatus.Card{Share: 0.25, BookedMiB: mib(4096), UsedMiB: mib(500), PeakMiB: mib(1000)})
		if !r.status("a").ProxyStartedAt.After(before.ProxyStartedAt) {
			t.Error("the annotation still names the earlier proxy")
		}
	})
}

func TestANewProxyConfirmsAnAnnotationOnce(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.start("a", 0, 1000, 40)
		r.After(podGap + soon)
		r.stop()
		restartedAt := time.Now()
		r.startWriter()
		r.After(long)
		r.expectWrites(3)
		if got := r.status("a").ProxyStartedAt; !got.Equal(restartedAt) {
			t.Errorf("the annotation names the proxy of %v, want %v", got, restartedAt)
		}
	})
}

func TestAnAnnotationThatNoProxyWroteForThePodIsNotBelieved(t *testing.T) {
	for name, text := range map[string]string{
		"copied":  `{"version":1,"uid":"other","cards":[{"id":"GPU-a","peakMiB":9999},{"id":"GPU-z"}]}`,
		"damaged": `{"version":1,"uid":"a","cards":[{"id":"GPU-a","peakMiB":9999}`,
		"newer":   `{"version":2,"uid":"a","cards":[{"id":"GPU-a","peakMiB":9999}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, quarters, func(r *rig) {
				r.edit("a", func(p *core.Pod) { p.GPUStatus = text })
				r.edit("no-gpu", func(p *core.Pod) { p.GPUStatus = strings.Replace(text, `"a"`, `"no-gpu"`, 1) })
				r.start("a", 0, 1000, 40)
				r.After(long)
				r.expectCard(podstatus.Card{Share: 0.25, BookedMiB: mib(4096), UsedMiB: mib(1000), PeakMiB: mib(1000), Active: true})
				for _, w := range r.written() {
					if w.pod != "a" {
						t.Errorf("%s has no card, and was written", w.pod)
					}
				}
			})
		})
	}
}

func TestAnAnnotationThatWasRemovedIsWrittenAgain(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.start("a", 0, 1000, 40)
		r.After(long)
		r.edit("a", func(p *core.Pod) { p.GPUStatus = "" })
		r.After(soon)
		r.expectCard(podstatus.Card{Share: 0.25, BookedMiB: mib(4096), UsedMiB: mib(1000), PeakMiB: mib(1000), Active: true})
	})
}

func TestAPodIsWrittenOnlyOnceTheKubeletHasAdmittedAllOfIt(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.edit("a", func(p *core.Pod) { p.Reported = false })
		r.Admit("a", usagetest.CardA, []int{0})
		r.After(soon)
		r.expectWrites(0)
		r.edit("a", func(p *core.Pod) { p.Reported = true })
		r.After(soon)
		r.expectWrites(1)
	})
}

func TestAMirrorPodGetsItsOwnUIDEachTimeItIsMade(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		for i, uid := range []string{"mirror-1", "mirror-2"} {
			r.edit("a", func(p *core.Pod) {
				p.APIUID = uid
				p.GPUStatus = ""
			})
			if i == 0 {
				r.start("a", 0, 1000, 40)
			}
			r.After(soon)
			if got := r.status("a").UID; got != uid {
				t.Errorf("the UID is %q, want %q", got, uid)
			}
		}
	})
}

func TestAShortJobKeepsItsPeak(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.start("a", 0, 0, 40)
		r.After(soon)
		r.work(0, 3000, 40)
		r.After(soon)
		r.edit("a", func(p *core.Pod) { p.Finished = true })
		r.Record(core.Update{Ended: []core.Owner{"a"}})
		r.After(long)
		r.expectWrites(2)
		if got := r.card("a"); *got.PeakMiB != 3000 {
			t.Errorf("the peak is %d, want 3000", *got.PeakMiB)
		}
	})
}

func TestThePodsOfASharedClaimEachShowAllOfIt(t *testing.T) {
	onNode(t, "dra, memoryUnit: 1Gi", func(r *rig) {
		r.Prepare("claim", 8192, "a", "b")
		for _, name := range []string{"a", "b"} {
			r.edit(name, func(p *core.Pod) { p.Claims = []string{"claim"} })
		}
		r.RunProcess(100, "b", 700)
		r.After(podGap + soon)
		if a, b := r.card("a"), r.card("b"); a.SharedBy != 2 || a.Share != 0.5 || *a.BookedMiB != 8192 || *a.UsedMiB != 0 || *b.UsedMiB != 700 {
			t.Errorf("got %+v and %+v", a, b)
		}
	})
}

func TestADenialIsAProblemAndIsTriedOnceAMinute(t *testing.T) {
	onNode(t, quarters, func(r *rig) {
		r.setFailure(apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New("no")))
		r.start("a", 0, 1000, 40)
		r.After(2*podGap + soon)
		r.expectWrites(3)
		if got := fmt.Sprint(r.Snapshot().Problems); !strings.Contains(got, "share-proxy.io/gpu") || !strings.Contains(got, "RBAC") || !r.writer.Failing() {
			t.Errorf("the problems are %s", got)
		}
		r.setFailure(nil)
		r.After(podGap)
		if got := r.Snapshot().Problems; len(got) > 0 || r.writer.Failing() {
			t.Errorf("the problems are still %s", got)
		}
	})
}

func TestANodeOf100BusyPodsWritesAtMostTwiceASecond(t *testing.T) {
	for name, pauses := range map[string]bool{"always at work": false, "with pauses": true} {
		t.Run(name, func(t *testing.T) {
			onNode(t, "replicas: 100", func(r *rig) {
				const pods, minutes = 100, 3
				random := rand.New(rand.NewPCG(1, 2))
				for i := range pods {
					r.start(fmt.Sprint("pod-", i), i, 0, 1)
				}
				begun := time.Now()
				for tick := range minutes * 6 {
					for i := range pods {
						busy := 1
						if pauses && (tick+i)%5 != 0 {
							busy = 0
						}
						r.work(i, 160*random.Int64N(2), busy)
					}
					r.After(10 * time.Second)
				}
				writes := r.written()
				t.Logf("%d writes in %v", len(writes), time.Since(begun))
				// Ends of idleness come in bursts, which later writes make up for.
				slack := 1
				if pauses {
					slack = pods / 5
				}
				perPod := map[string]int{}
				for i, w := range writes {
					perPod[w.pod]++
					if allowed := int(w.at.Sub(begun)/nodeGap) + slack; i > allowed {
						t.Fatalf("write %d came after only %v", i, w.at.Sub(begun))
					}
				}
				for i := range pods {
					if got := perPod[fmt.Sprint("pod-", i)]; got < 2 {
						t.Errorf("pod %d was written %d times", i, got)
					}
				}
			})
		})
	}
}
