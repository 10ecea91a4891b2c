package enforce

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	killing = "memoryUnit: 1Gi, overuse: kill"
	// soon is the longest that a kill may take.
	soon = everyHeld + confirmAfter
)

func TestAPodAboveItsBookingLosesOnlyItsLargestProcess(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0, 1})
		n.Admit("neighbour", cardA, []int{2, 3, 4, 5, 6})
		n.RunProcess(1, "a", 548)
		n.RunProcess(2, "a", 1500)
		n.RunProcess(3, "neighbour", 5000)
		n.RunProcess(4, "", 6000)
		n.expectKilled(time.Minute)
		n.Use(2, 2524)
		n.expectKilled(soon, 2)
		n.expectKilled(time.Minute, 2)
		const want = `ns/a GPUMemoryKilled: This pod used 3072 MiB of GPU-a and has booked 2048 MiB, so share-proxy killed the largest process there, "python" (PID 2`
		if r := n.Monitor.Latest(); len(n.events) != 1 || !strings.HasPrefix(n.events[0], want) || r.KillCount != 1 || r.Kills[0].UsedMiB != 3072 {
			t.Errorf("the Events are %q, and the kills %+v", n.events, r.Kills)
		}
	})
}

func TestAProcessThatIsSlowToEndIsKilledOnceEvenIfAReadingFails(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0})
		n.RunProcess(1, "a", 3000)
		n.expectKilled(soon+settle, 1)
		n.Change(func() { n.Driver = func() error { return errors.New("unknown error") } })
		n.After(2 * everyHeld)
		n.Change(func() { n.Driver = func() error { return nil } })
		n.expectKilled(time.Minute, 1)
	})
}

func TestOneReadingAboveTheBookingIsNotEnough(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0})
		n.Spawn(1, "a")
		spike := false
		n.Change(func() {
			n.Driver = func() error {
				spike = !spike
				n.Use(1, map[bool]int64{true: 9000, false: 1024}[spike])
				return nil
			}
		})
		n.expectKilled(time.Hour)
	})
}

func TestAReadingThatStatusAsksForConfirmsNothing(t *testing.T) {
	onStoppedNode(t, killing, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.NewMonitor()
		n.Monitor.Measure(n.Context())
		n.Admit("a", cardA, []int{0})
		n.RunProcess(1, "a", 3000)
		for range 9 {
			n.Monitor.Measure(n.Context())
			n.expectKilled(confirmAfter / 10)
		}
		n.StartMonitor()
		n.expectKilled(soon, 1)
	})
}

func TestReportKillsNothingAndRaisesOneEventAnHour(t *testing.T) {
	for offer, events := range map[string]int{"memoryUnit: 1Gi": 2, "replicaMemory: 1Gi, overuse: report": 2, "replicas: 16": 0} {
		onNode(t, offer, func(n *node) {
			n.Admit("a", cardA, []int{0})
			n.Spawn(1, "a")
			for range 45 {
				n.Use(1, 100)
				n.After(time.Minute)
				n.Use(1, 2000)
				n.expectKilled(time.Minute)
			}
			const want = "ns/a GPUMemoryOveruse: This pod uses 2000 MiB of GPU-a and has booked 1024 MiB"
			if len(n.events) != events || events > 0 && !strings.HasPrefix(n.events[0], want) || !n.Monitor.Latest().Cards[0].Pods[0].Over {
				t.Errorf("%s: the Events of 90 minutes are %q, want %d", offer, n.events, events)
			}
		})
	}
}

func TestAPodThatIsKilledOverAndOverDoesNotFloodTheEvents(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0})
		for pid := 1; pid <= 100; pid++ {
			n.RunProcess(pid, "a", 2000)
			n.After(6 * time.Second)
			n.Change(func() { delete(n.Lists[cardA], pid) })
		}
		if r := n.Monitor.Latest(); r.KillCount != 100 || len(r.Kills) != keptKills || len(n.events) > 15 {
			t.Errorf("%d kills in 10 minutes, of which %d are kept, raised %d Events", r.KillCount, len(r.Kills), len(n.events))
		}
	})
}

// Each case ends by taking its doubt away, so that it shows that only the doubt had spared the process.
func TestWhateverIsInDoubtSparesTheProcess(t *testing.T) {
	setDriver := func(n *node, driver func() error) { n.Change(func() { n.Driver = driver }) }
	works := func() error { return nil }
	for name, test := range map[string]func(*node){
		"NVML fails": func(n *node) {
			setDriver(n, func() error { return errors.New("unknown error") })
			n.Use(1, 3000)
			if n.expectKilled(time.Minute); !strings.Contains(n.Problems(), `"overuse: kill" does not work: NVML fails`) {
				n.Errorf("the problems are %q", n.Problems())
			}
			setDriver(n, works)
		},
		"NVML fails every other time": func(n *node) {
			var err error
			setDriver(n, func() error {
				if err == nil {
					err = errors.New("unknown error")
				} else {
					err = nil
				}
				return err
			})
			n.Use(1, 3000)
			n.expectKilled(time.Minute)
			setDriver(n, works)
		},
		"NVML hangs with figures in hand": func(n *node) {
			n.Use(1, 3000)
			n.After(everyHeld)
			release := make(chan error)
			setDriver(n, func() error { return <-release })
			if n.expectKilled(time.Minute); !strings.Contains(n.Problems(), "NVML has not answered") || len(n.Monitor.Latest().Cards) > 0 {
				n.Errorf("the problems are %q, and the cards %+v", n.Problems(), n.Monitor.Latest().Cards)
			}
			n.Use(1, 100)
			close(release)
			n.expectKilled(time.Minute)
			n.Use(1, 3000)
		},
		"NVML is slow": func(n *node) {
			setDriver(n, func() error { time.Sleep(maxAge); return nil })
			n.Use(1, 3000)
			n.expectSpared("too slowly")
			setDriver(n, works)
			n.After(maxAge)
		},
		"another process of the pod has no figure": func(n *node) {
			n.Spawn(2, "a")
			n.List(meter.Use{PID: 2, NoFigure: true})
			n.Use(1, 3000)
			if n.expectSpared("ns/a ?/2048"); !strings.Contains(n.Problems(), "does not work: the driver does not say how much") {
				n.Errorf("the problems are %q", n.Problems())
			}
			n.Use(2, 1)
		},
		"its PID came while NVML failed": func(n *node) {
			setDriver(n, func() error { return errors.New("unknown error") })
			n.After(time.Minute)
			n.RunProcess(2, "a", 3000)
			setDriver(n, works)
			n.expectSpared("while the proxy was not measuring")
			n.Use(1, 3000)
		},
		"its PID was listed without a process": func(n *node) {
			n.Use(2, 3000)
			n.After(everyHeld)
			n.Spawn(2, "a")
			n.Use(2, 3001)
			n.expectSpared("unbooked() 3001")
			n.Use(1, 3000)
		},
		"its PID was another process's a moment ago": func(n *node) {
			n.RunProcess(2, "", 3000)
			n.After(everyHeld)
			n.Spawn(2, "a")
			n.expectSpared("unbooked() 3000")
			n.Use(1, 3000)
		},
		"its PID is reused between the two readings": func(n *node) {
			n.RunProcess(2, "a", 3000)
			n.After(everyHeld)
			n.Spawn(2, "a")
			n.expectSpared("unbooked() 3000")
			n.Use(1, 3000)
		},
		"another process is giving its memory back": func(n *node) {
			n.RunProcess(2, "a", 1500)
			n.Change(func() {
				n.Processes[2] = usagetest.Process{Process: proc.Process{ID: n.Processes[2].ID, Task: 2, Ending: true}, Pod: "a"}
			})
			n.Use(1, 1000)
			n.expectSpared("is ending")
			n.Use(1, 3000)
		},
		"the grant of its second container has no pod yet": func(n *node) {
			owner, _ := n.Grant(cardA, 2)
			n.Use(1, 3000)
			n.expectSpared("which may be this one")
			n.Release(owner)
		},
		"the checkpoint may lack a container of it": func(n *node) {
			holder := core.Holder{Pod: "ns/a", UID: "a", Allocations: []core.Allocation{
				{Name: offered, IDs: []string{cardA + "::0", cardA + "::1"}, Granted: true, UnitMiB: 1024},
			}}
			partial := holder
			partial.Partial = true
			n.Record(core.Update{Holders: map[core.Owner]core.Holder{"a": partial}})
			n.Use(1, 3000)
			if n.expectSpared("does not show all its slots"); len(n.events) != 1 || !strings.Contains(n.events[0], "not certain") {
				n.Errorf("a booking in doubt raises %q", n.events)
			}
			n.Record(core.Update{Holders: map[core.Owner]core.Holder{"a": holder}})
		},
		"the card's processes add up to far more than it uses": func(n *node) {
			n.Change(func() { n.ExtraMiB = -300 })
			n.Use(1, 3000)
			n.expectSpared("counted twice")
			n.Change(func() { n.ExtraMiB = -200 })
		},
		"what may be counted twice is all that it is over by": func(n *node) {
			n.Change(func() { n.ExtraMiB = -100 })
			n.Use(1, 2148)
			n.expectSpared("counted twice")
			n.Use(1, 2149)
		},
		"the offer was changed to report": func(n *node) {
			n.Reconfigure("memoryUnit: 1Gi")
			n.Use(1, 3000)
			n.expectKilled(time.Minute)
			n.Reconfigure(killing)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, killing, func(n *node) {
				n.Admit("a", cardA, []int{0, 1})
				n.RunProcess(1, "a", 100)
				n.After(everyHeld)
				test(n)
				n.expectKilled(soon+settle, 1)
			})
		})
	}
}

func TestAProcessFromBeforeTheProxyIsTrustedOnceItsFigureChanges(t *testing.T) {
	onStoppedNode(t, killing, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.Admit("a", cardA, []int{0})
		n.RunProcess(1, "a", 3000)
		n.StartMonitor()
		n.expectSpared("while the proxy was not measuring")
		n.Use(1, 3002)
		n.expectKilled(soon, 1)
	})
}

func TestNothingIsKilledUntilTheHoldsAreKnown(t *testing.T) {
	onStoppedNode(t, killing, func(n *node) {
		n.Record(core.Update{Holders: map[core.Owner]core.Holder{
			"a": {Pod: "ns/a", UID: "a", Allocations: []core.Allocation{{Name: offered, IDs: []string{cardA + "::0"}, Granted: true, UnitMiB: 1024}}},
		}})
		n.StartMonitor()
		n.RunProcess(1, "a", 3000)
		n.expectSpared("has not read from the kubelet")
		n.Record(core.Update{Complete: true})
		n.expectKilled(soon, 1)
	})
}

func TestAShareStaysAsItWasGranted(t *testing.T) {
	for _, via := range []string{"", "dra, "} {
		for name, lower := range map[string]func(*node){
			"more replicas":  func(n *node) { n.Reconfigure(via + "replicas: 8, overuse: kill") },
			"a smaller size": func(n *node) { n.Resize(cardMiB / 4) },
		} {
			t.Run(via+name, func(t *testing.T) {
				onNode(t, via+"replicas: 2, overuse: kill", func(n *node) {
					if via == "" {
						n.Admit("a", cardA, []int{0})
					} else {
						n.Prepare("claim", 0, "a")
					}
					lower(n)
					n.RunProcess(1, "a", 8192)
					n.expectSpared("ns/a 8192/8192")
					n.Use(1, 8193)
					n.expectKilled(soon, 1)
				})
			})
		}
	}
}

func TestAGrantOfAnEarlierReleaseHasNoRecordOfItsShare(t *testing.T) {
	onNode(t, "replicas: 4, overuse: kill", func(n *node) {
		booking := core.NewAllocation(offered, []string{cardA + "::0"}, map[string]string{"SHARE_PROXY_RESOURCE": offered})
		n.Record(core.Update{Holders: map[core.Owner]core.Holder{"a": {Pod: "ns/a", UID: "a", Allocations: []core.Allocation{booking}}}})
		n.RunProcess(1, "a", 9000)
		n.expectSpared("ns/a 9000/4096 its grant has no record")
	})
}

func TestPodsThatShareAClaimShareItsBooking(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("common", 2048, "a", "b")
		n.Prepare("own", 1024, "b")
		n.RunProcess(1, "a", 2500)
		n.RunProcess(2, "b", 500)
		n.expectSpared("ns/a 2500/3072; ns/b 500/3072")
		n.Use(2, 600)
		n.expectKilled(soon, 1)
		if !slices.ContainsFunc(n.events, func(e string) bool { return strings.HasPrefix(e, "ns/a GPUMemoryKilled: Together with") }) {
			t.Errorf("the Events are %q", n.events)
		}
	})
}

func TestOfPodsThatShareAClaimTheOneAboveAllItsOwnIsKilled(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("common", 1024, "a", "b")
		n.Prepare("own", 8192, "a")
		n.RunProcess(1, "a", 7000)
		n.RunProcess(2, "b", 3000)
		n.expectKilled(time.Minute, 2)
	})
}

func TestOfPodsThatShareAClaimTheOneThatHasGrownIsKilled(t *testing.T) {
	for _, steadyMiB := range []int64{3000, 7000} {
		onNode(t, "dra, "+killing, func(n *node) {
			n.Prepare("common", 8192, "a", "b")
			n.After(everyHeld)
			n.RunProcess(1, "a", steadyMiB)
			n.After(time.Hour)
			n.Change(func() { n.Driver = func() error { return errors.New("unknown error") } })
			n.After(everyHeld)
			n.Change(func() { n.Driver = func() error { return nil } })
			for pid := 10; pid < 13; pid++ {
				n.RunProcess(pid, "b", 2000)
			}
			n.expectKilled(soon, 12)
		})
	}
}

func TestPodsThatShareAClaimAndAreFoundOverAreSparedUntilOneGrows(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.RunProcess(1, "a", 3000)
		n.RunProcess(2, "b", 2000)
		n.Prepare("common", 4096, "a", "b")
		n.expectSpared("none has grown since")
		n.Use(2, 2100)
		n.expectKilled(soon, 2)
	})
}

func TestAPodWithinItsUnsharedClaimsIsNotKilledForGrowing(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("common", 1024, "a", "b", "c")
		n.Prepare("own", 8192, "a")
		n.RunProcess(2, "b", 1000)
		n.RunProcess(3, "c", 1000)
		n.After(time.Minute)
		n.RunProcess(1, "a", 8192)
		n.expectKilled(soon, 3)
	})
}

func TestAPodWithAdminAccessToACardIsNotJudgedThere(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("own", 1024, "a")
		device := n.Snapshot().Pool.Claims["own"].Uses[0].Device
		claim := pool.Claim{Name: "ns/admin", Pod: "ns/a", PodUID: "a", Uses: []pool.Use{{Request: "r", Device: device, Admin: true}}}
		if _, refusal := n.HoldClaim("admin", claim); refusal != nil {
			t.Fatal(refusal)
		}
		n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"own", "admin"}} })
		n.RunProcess(1, "a", 3000)
		if n.expectSpared("ns/a 3000/1024"); n.events != nil || n.Monitor.Latest().Cards[0].Pods[0].Over {
			t.Errorf("it is judged: %q, %+v", n.events, n.Monitor.Latest().Cards[0].Pods)
		}
	})
}

func TestSlicesOfTwoSizesUnderOneNameEachBookTheirOwn(t *testing.T) {
	onNode(t, killing, func(n *node) {
		cfg, err := config.Parse([]byte(`{version: v1, rules: [
		  {from: "nvidia.com/*", devices: {ids: [GPU-b]}, offer: [{replicaMemory: 4Gi, overuse: kill}]},
		  {from: "nvidia.com/*", offer: [{replicaMemory: 8Gi, overuse: kill}]}]}`))
		testkit.Must(t, err)
		testkit.Must(t, n.SetConfig(cfg))
		grant, refusal := n.Snapshot().Plan.Check(gpu, []string{cardB + "::0", cardA + "::0"})
		if refusal != nil {
			t.Fatal(refusal)
		}
		record := func() {
			booking := core.NewAllocation(gpu, []string{cardA + "::0", cardB + "::0"}, grant.Env)
			n.Record(core.Update{Holders: map[core.Owner]core.Holder{"a": {Pod: "ns/a", UID: "a", Allocations: []core.Allocation{booking}}}})
		}
		record()
		n.RunProcess(1, "a", 6000)
		n.expectSpared("ns/a 6000/8192")
		for _, u := range n.Snapshot().Plan.Occupancy() {
			if want := u.Offers[0].ReplicaMemoryMiB; u.Holds[0].SliceMiB != want {
				t.Errorf("the hold on %s is of %d MiB, want %d", u.ID, u.Holds[0].SliceMiB, want)
			}
		}

		delete(grant.Env, "SHARE_PROXY_SHARE_KIB") // as earlier releases made it
		record()
		n.Use(1, 9000)
		n.expectSpared("its grant has no record")
	})
}

func TestAnotherPodsSlotWithoutAUIDShieldsNobody(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0})
		listed := core.Holder{Pod: "ns/other", Allocations: []core.Allocation{{Name: offered, IDs: []string{cardA + "::2"}}}}
		n.Record(core.Update{Holders: map[core.Owner]core.Holder{"listed": listed}})
		n.RunProcess(1, "a", 9000)
		n.expectKilled(soon+settle, 1)
	})
}

func TestTheAdviceAfterAKillFitsTheOffer(t *testing.T) {
	for offer, want := range map[string]string{
		killing:                             "Ask for more of x.io/gpu, or cap",
		"dra, " + killing:                   "Ask for more of x.io/gpu, or cap",
		"replicas: 16, overuse: kill":       "More of x.io/gpu does not help",
		"replicaMemory: 1Gi, overuse: kill": "More of x.io/gpu does not help",
	} {
		onNode(t, offer, func(n *node) {
			if strings.HasPrefix(offer, "dra") {
				n.Prepare("claim", 1024, "a")
			} else {
				n.Admit("a", cardA, []int{0})
			}
			n.RunProcess(1, "a", 3000)
			if n.expectKilled(soon+settle, 1); len(n.events) != 1 || !strings.Contains(n.events[0], want) {
				t.Errorf("%s: the Events are %q, want %q", offer, n.events, want)
			}
		})
	}
}

func TestAClaimCountsOnlyIfAllOfAPodsClaimsAreKnown(t *testing.T) {
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("claim", 1024, "a")
		n.Change(func() { clear(n.Pods) })
		n.RunProcess(1, "a", 3000)
		n.expectSpared("ns/a 3000/1024 its claims are not all known")
	})
	onStoppedNode(t, "dra, "+killing, func(n *node) {
		n.RestorePool(nil, n.Snapshot().Pool.Claims, sets.New("damaged"))
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		n.Prepare("claim", 1024, "a")
		n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"claim", "damaged"}} })
		n.RunProcess(1, "a", 3000)
		n.expectSpared("a claim of which the proxy has no record")
		n.Prepare("damaged", 1024, "a")
		n.expectKilled(soon, 1)
	})
}

func TestBuffersThatAPodsProcessesShareCountOnce(t *testing.T) {
	onNode(t, "memoryUnit: 1Gi, overuse: kill", func(n *node) {
		n.Admit("a", cardA, []int{0})
		for pid := 1; pid <= 3; pid++ {
			n.Spawn(pid, "a")
			n.List(meter.Use{PID: pid, Bytes: 600 << 20, SharedBytes: 500 << 20})
		}
		n.expectSpared("ns/a 800/1024")
	})
}

func TestAFullCardIsOverusedWhenOnePodTakesTheOthersShares(t *testing.T) {
	onNode(t, "replicas: 4", func(n *node) {
		for i, pod := range []string{"a", "b", "c", "d"} {
			n.Admit(pod, cardA, []int{i})
			n.RunProcess(1+i, pod, 100)
		}
		n.Use(1, 5000)
		n.After(time.Minute)
		if problems := n.OverusedCards(); problems != nil || n.events != nil || n.OveruseChanges != 0 {
			t.Errorf("a little above its share, it causes %q and %q", problems, n.events)
		}
		n.Use(1, 16000)
		n.After(time.Minute)
		problems := strings.Join(n.OverusedCards(), "")
		if !strings.HasPrefix(problems, "device GPU-a has only 84 MiB free, so its pods cannot have what they booked") || n.OveruseChanges != 1 {
			t.Errorf("the problems are %q, after %d changes", problems, n.OveruseChanges)
		}
		if len(n.events) != 1 || !strings.HasPrefix(n.events[0], "ns/a GPUMemoryOveruse: This pod uses 16000 MiB of GPU-a and has booked 4096") {
			t.Errorf("the Events are %q", n.events)
		}
	})
}

func TestMemoryOfNoProcessIsShownAndRaisesNoAlert(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardA, []int{0})
		n.Admit("b", cardA, []int{1, 2, 3, 4})
		n.RunProcess(1, "a", 500)
		n.Change(func() { n.ExtraMiB = 15000 })
		n.expectKilled(time.Minute)
		if c := n.Monitor.Latest().Cards[0]; *c.UnattributedMiB != 15000 || *c.UsedMiB != 15500 || c.Overused {
			t.Errorf("the card is %+v", c)
		}
	})
}

func TestKillIsNeverSilentlyOff(t *testing.T) {
	for want, confine := range map[string]func(*node){
		"no PID namespace": func(n *node) { n.SetAccess(usage.Access{NoProcesses: errors.New("no PID namespace"), Settled: true}) },
		"no capability":    func(n *node) { n.access.noKill = errors.New("no capability") },
	} {
		onStoppedNode(t, "memoryUnit: 1Gi", func(n *node) {
			n.Record(core.Update{Complete: true})
			confine(n)
			n.StartMonitor()
			n.Admit("a", cardA, []int{0})
			n.RunProcess(1, "a", 3000)
			if strings.Contains(n.Problems(), "overuse") {
				n.Errorf("without kill the problems are %q", n.Problems())
			}
			n.Reconfigure(killing)
			if n.After(settle); !strings.Contains(n.Problems(), `"overuse: kill" does not work: `+want) {
				n.Errorf("the problems are %q, want %q", n.Problems(), want)
			}
			n.expectKilled(time.Minute)
		})
	}
	onNode(t, "replicas: 4, overuse: kill", func(n *node) {
		n.Resize(0)
		if n.After(settle); !strings.Contains(n.Problems(), "set deviceMemory in rules[0]") {
			n.Errorf("with cards of unknown size the problems are %q", n.Problems())
		}
	})
}
