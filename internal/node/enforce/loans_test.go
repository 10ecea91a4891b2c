package enforce

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

const (
	lending = "replicas: 4, overuse: reclaim"
	// promised is the longest that a pod which starts work waits for a borrower to go.
	promised = 3 * time.Second
	// ever is longer than anything that the enforcer remembers.
	ever = growthLasts + 10*time.Second
)

// onLendingNode has the pods a, b, c and owner, each with 4096 MiB of the first card. Their PIDs are 1 to 4, and use nothing yet.
func onLendingNode(t *testing.T, offer string, test func(*node)) {
	onNode(t, offer, func(n *node) {
		for i, pod := range []string{"a", "b", "c", "owner"} {
			if strings.HasPrefix(offer, "dra") {
				n.Prepare(pod, 0, pod)
			} else {
				n.Admit(pod, cardA, []int{i})
				n.setPriority(pod, 0)
			}
			n.Spawn(1+i, pod)
		}
		n.After(everyHeld)
		test(n)
	})
}

func (n *node) setPriority(pod string, priority int32) {
	n.Change(func() { n.Pods[pod] = core.Pod{Name: "ns/" + pod, Priority: priority} })
}

// free ends a process, and has the driver take its memory back.
func (n *node) free(pid int) {
	n.Change(func() {
		delete(n.Processes, pid)
		delete(n.Lists[cardA], pid)
		delete(n.Lists[cardB], pid)
	})
}

func (n *node) expectEvents(want ...string) {
	n.Helper()
	if !slices.EqualFunc(n.events, want, strings.HasPrefix) {
		n.Errorf("the Events are %q, want %q", n.events, want)
	}
}

func (n *node) expectLastKill(cause status.KillCause, usedMiB, bookedMiB int64) {
	n.Helper()
	if k := n.Monitor.Latest().Kills[0]; k.Cause != cause || k.UsedMiB != usedMiB || k.BookedMiB != bookedMiB {
		n.Errorf("the kill is %+v, want %s with %d of %d MiB", k, cause, usedMiB, bookedMiB)
	}
}

func TestALoanIsNoOveruse(t *testing.T) {
	for _, offer := range []string{lending, "dra, replicaMemory: 4Gi, overuse: reclaim"} {
		onLendingNode(t, offer, func(n *node) {
			n.Use(1, 15000)
			n.expectKilled(61 * time.Minute)
			n.expectEvents("ns/a GPUMemoryLoan: This pod uses 15000 MiB of GPU-a and has booked 4096 MiB, so 10904 MiB are on loan")
			if p := n.Monitor.Latest().Cards[0].Pods[0]; p.LoanMiB != 10904 || p.Over || p.Spared != "" || n.OveruseChanges != 0 {
				t.Errorf("%s: the pod is %+v, and the problems %q", offer, p, n.Problems())
			}
		})
	}
}

func TestTheMemoryOfAKilledBorrowerIsAProblemOnlyIfTheDriverKeepsIt(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		n.Use(1, 15000)
		n.Use(4, 300)
		n.expectKilled(promised, 1)
		n.Change(func() { delete(n.Processes, 1) })
		n.After(2 * everyHeld)
		var changes int
		if n.Change(func() { changes = n.OveruseChanges }); changes != 0 {
			t.Errorf("just after the kill, the problems are %q", n.Problems())
		}
		if n.After(time.Minute); len(n.OverusedCards()) != 1 {
			t.Errorf("a minute later, the problems are %q", n.Problems())
		}
	})
}

func TestLoansThatComeAndGoRaiseOneEventAnHour(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		for range 7 {
			n.Use(1, 100)
			n.After(10 * time.Minute)
			n.Use(1, 9000)
			n.After(10 * time.Second)
		}
		n.expectEvents("ns/a GPUMemoryLoan", "ns/a GPUMemoryLoan")
	})
}

func TestABorrowerGoesWithinThreeSecondsOfTheOwnersStart(t *testing.T) {
	for _, offer := range []string{lending, "dra, " + lending} {
		// The owner starts at any point between two readings, from the loan's first moment on.
		for wait := time.Millisecond; wait < 5*time.Second; wait += 333 * time.Millisecond {
			onLendingNode(t, offer, func(n *node) {
				n.Use(1, 13000)
				n.After(wait)
				n.Use(4, 300)
				n.expectKilled(confirmAfter - time.Millisecond)
				n.expectKilled(promised-confirmAfter, 1)
				n.expectLastKill(status.CauseLoan, 13000, 4096)
				const want = "ns/a GPUMemoryKilled: This pod used 13000 MiB of GPU-a and has booked 4096 MiB. " +
					"Another pod needed 3796 MiB of its own booking there and only 3084 MiB were free, so share-proxy killed"
				if event := n.events[len(n.events)-1]; !strings.HasPrefix(event, want) || strings.Contains(event, "owner") {
					t.Errorf("the Event is %q", event)
				}
			})
		}
	}
}

func TestWhenAnOwnerIsShort(t *testing.T) {
	for name, tc := range map[string]struct {
		// steps are taken after a has borrowed 12000 MiB, which leaves 4384.
		steps  func(*node)
		killed []int
	}{
		"not if it begins and has room": {steps: func(n *node) { n.Use(4, 3000) }},
		"not if it has exactly the rest of its booking": {steps: func(n *node) {
			n.Use(1, 12288)
			n.Use(4, 300)
		}},
		"if it lacks one MiB": {killed: []int{1}, steps: func(n *node) {
			n.Use(1, 12289)
			n.Use(4, 300)
		}},
		"not if it had room when it last grew": {steps: func(n *node) {
			n.Use(4, 300)
			n.After(everyHeld)
			n.Use(1, 15000)
		}},
		"not if it has had room since it grew": {steps: func(n *node) {
			n.Use(1, 14000)
			n.Use(4, 300)
			n.After(confirmAfter)
			n.Use(1, 12000)
			n.After(confirmAfter)
			n.Use(1, 14000)
		}},
		"not if its figure was only missing for a while": {steps: func(n *node) {
			n.Use(4, 300)
			n.After(everyHeld)
			n.Use(1, 15000)
			n.List(meter.Use{PID: 4, NoFigure: true})
			n.After(everyHeld)
			n.Use(4, 300)
		}},
		"not if its PID came while NVML failed, and may be that of an ended process": {steps: func(n *node) {
			n.Change(func() { n.Driver = func() error { return errors.New("unknown error") } })
			n.After(30 * time.Second)
			n.Use(1, 15000)
			n.Use(4, 300)
			n.Change(func() { n.Driver = func() error { return nil } })
		}},
		"if it had room, and then grows again": {killed: []int{1}, steps: func(n *node) {
			n.Use(4, 300)
			n.After(everyHeld)
			n.Use(1, 15000)
			n.After(ever)
			n.Use(4, 302)
		}},
		"if a new process begins where a larger one has ended": {killed: []int{1}, steps: func(n *node) {
			n.Use(4, 1000)
			n.After(everyHeld)
			n.Use(1, 14000)
			n.After(ever)
			n.free(4)
			n.RunProcess(5, "owner", 300)
		}},
		"if its first allocation has failed, and ended its process": {killed: []int{1}, steps: func(n *node) {
			n.Use(1, 15000)
			n.Use(4, 300)
			n.After(confirmAfter)
			n.free(4)
		}},
		"not if it is at its booking": {steps: func(n *node) {
			n.Use(2, 100)
			n.Use(3, 100)
			n.After(everyHeld)
			n.Use(4, 4096)
		}},
		"not if it has no process, and could begin": {steps: func(n *node) { n.Use(1, cardMiB-512) }},
		"if it could not even begin":                {killed: []int{1}, steps: func(n *node) { n.Use(1, cardMiB-511) }},
		"not if that was so at only one reading": {steps: func(n *node) {
			n.Use(1, cardMiB)
			n.After(confirmAfter)
			n.Use(1, 12000)
		}},
		"not if the driver would give it memory that no process has": {steps: func(n *node) {
			n.Change(func() { n.ExtraMiB = 4000 })
			n.Use(4, 300)
		}},
		"not if a process that has ended leaves enough": {steps: func(n *node) {
			n.Use(9, 4000)
			n.Use(4, 300)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onLendingNode(t, lending, func(n *node) {
				n.Use(1, 12000)
				n.After(time.Minute)
				tc.steps(n)
				n.expectKilled(ever, tc.killed...)
			})
		})
	}
}

func TestAnOwnerWithASmallBookingNeedsOnlyThatToBegin(t *testing.T) {
	onNode(t, "memoryUnit: 256Mi, overuse: reclaim", func(n *node) {
		n.Admit("a", cardA, []int{0})
		n.Admit("owner", cardA, []int{1})
		n.RunProcess(1, "a", cardMiB-256)
		n.expectKilled(time.Minute)
		n.Use(1, cardMiB-255)
		n.expectKilled(promised, 1)
	})
}

// Each case ends by taking its doubt away. The owner has grown before that, and is still waiting.
func TestWhateverIsInDoubtSparesTheBorrower(t *testing.T) {
	expectSpared := func(n *node, reason string) {
		n.Helper()
		if n.expectKilled(growthLasts / 2); !strings.Contains(n.Shown(), reason) {
			n.Fatalf("the first card is %s, want it to say %q", n.Shown(), reason)
		}
	}
	for name, test := range map[string]func(*node){
		"NVML fails": func(n *node) {
			n.Change(func() { n.Driver = func() error { return errors.New("unknown error") } })
			if n.expectKilled(10 * time.Second); !strings.Contains(n.Problems(), `"overuse: reclaim" does not work: NVML fails`) {
				n.Errorf("the problems are %q", n.Problems())
			}
			n.Change(func() { n.Driver = func() error { return nil } })
		},
		"NVML is slow": func(n *node) {
			n.Change(func() { n.Driver = func() error { time.Sleep(maxAge); return nil } })
			expectSpared(n, "too slowly")
			n.Change(func() { n.Driver = func() error { return nil } })
			n.After(maxAge)
		},
		"the card's processes add up to far more than it uses": func(n *node) {
			n.Change(func() { n.ExtraMiB = -300 })
			expectSpared(n, "counted twice")
			n.Change(func() { n.ExtraMiB = 0 })
		},
		"a process of the owner has no figure": func(n *node) {
			n.Spawn(5, "owner")
			n.List(meter.Use{PID: 5, NoFigure: true})
			expectSpared(n, "does not say how much the pod that may need it uses")
			n.free(5)
		},
		"the owner has a claim that is not known": func(n *node) {
			n.Change(func() { n.Pods["owner"] = core.Pod{Name: "ns/owner", Claims: []string{"other"}} })
			expectSpared(n, "the booking of the pod that may need it is not certain")
			n.setPriority("owner", 0)
		},
		"the borrower has a claim that is not known": func(n *node) {
			n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"other"}} })
			expectSpared(n, "ns/a 14000/4096 it has a claim")
			n.setPriority("a", 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onLendingNode(t, lending, func(n *node) {
				n.Use(1, 14000)
				n.After(time.Minute)
				n.Use(4, 300)
				test(n)
				n.expectKilled(promised+settle, 1)
			})
		})
	}
}

func TestGrowthDoesNotCountForEver(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		n.Use(1, 14000)
		n.Change(func() { n.ExtraMiB = -300 })
		n.Use(4, 300)
		n.After(growthLasts)
		n.Change(func() { n.ExtraMiB = 0 })
		n.expectKilled(ever)
	})
}

func TestWhatWasThereBeforeTheProxyHasNotJustBegun(t *testing.T) {
	onStoppedNode(t, lending, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.Admit("a", cardA, []int{0})
		n.Admit("owner", cardA, []int{1})
		n.RunProcess(1, "a", 14000)
		n.RunProcess(2, "owner", 300)
		n.StartMonitor()
		n.Use(1, 14002)
		n.expectKilled(ever)
		n.Use(2, 302)
		n.expectKilled(promised, 1)
	})
}

func TestALoanThatIsNeededAndCannotBeTakenBackIsAProblem(t *testing.T) {
	onStoppedNode(t, lending, func(n *node) {
		n.Record(core.Update{Complete: true})
		n.Admit("a", cardA, []int{0})
		n.Admit("owner", cardA, []int{1})
		n.RunProcess(1, "a", 14000)
		n.StartMonitor()
		const stuck = "the loan of ns/a is not taken back: its process came to the card while the proxy was not measuring"
		if n.expectKilled(ever); strings.Contains(n.Problems(), "loan") {
			t.Errorf("while nobody is short, the problems are %q", n.Problems())
		}
		n.RunProcess(2, "owner", 300)
		if n.expectKilled(promised); !strings.Contains(n.Problems(), stuck) {
			t.Errorf("the problems are %q", n.Problems())
		}
		n.Use(1, 14002)
		if n.expectKilled(promised, 1); strings.Contains(n.Problems(), "loan") {
			t.Errorf("after the kill, the problems are %q", n.Problems())
		}
	})
}

func TestAShortageIsOneSteadyProblemWhateverSparesTheBorrowers(t *testing.T) {
	for reason, steps := range map[string]func(*node){
		"it has a claim of which the proxy has no record": func(n *node) {
			n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"other"}} })
			n.Use(1, 14000)
		},
		"that would not give the pod that is short its memory": func(n *node) {
			n.Use(1, 1100)
			n.RunProcess(3, "", 14500)
		},
		"a process that was killed still has its memory": func(n *node) {
			n.RunProcess(3, "a", 8000)
			n.Use(1, 7500)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			onNode(t, "memoryUnit: 1Gi, overuse: reclaim", func(n *node) {
				n.Admit("a", cardA, []int{0})
				n.Admit("owner", cardA, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10})
				n.Spawn(1, "a")
				n.Spawn(2, "owner")
				steps(n)
				n.After(time.Minute)
				n.Use(2, 300)
				n.After(promised)
				if len(n.killed) > 0 && n.loanProblem() != "" {
					t.Errorf("just after a kill, the problem is %q", n.loanProblem())
				}
				n.After(10 * time.Second)
				first := n.loanProblem()
				if !strings.Contains(first, "on device GPU-a, and the loan of ns/a is not taken back: "+reason) {
					t.Fatalf("the problem is %q", first)
				}
				n.Use(2, 310)
				if n.After(promised); n.loanProblem() != first {
					t.Errorf("the problem has become %q", n.loanProblem())
				}
				n.free(1)
				n.free(3)
				if n.After(promised); n.loanProblem() != "" {
					t.Errorf("after the loan's end, the problem is %q", n.loanProblem())
				}
			})
		})
	}
}

func TestASparedLoanIsNoProblemWhileAnotherIsAboutToBeTakenBack(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"other"}} })
		n.Use(1, 9000)
		n.Use(2, 4000)
		n.After(time.Minute)
		n.Use(4, 300)
		if n.After(promised); n.loanProblem() == "" {
			t.Error("the only loan is spared, and that is no problem")
		}
		n.Use(2, 5000)
		if n.expectKilled(confirmAfter); n.loanProblem() != "" {
			t.Errorf("the problem is %q", n.loanProblem())
		}
		n.expectKilled(confirmAfter, 2)
	})
}

// loanProblem returns "" if no problem is about a loan that is not taken back.
func (n *node) loanProblem() string {
	others := func(problem string) bool { return !strings.Contains(problem, "is not taken back") }
	return strings.Join(slices.DeleteFunc(slices.Clone(n.Snapshot().Problems), others), "\n")
}

func TestNoLoanIsTakenBackWithoutTheCardsOwnFigures(t *testing.T) {
	onStoppedNode(t, lending, func(n *node) {
		n.SetNVML(func(q meter.Query) (meter.Readings, error) {
			readings, err := n.ReadNVML(q)
			for id, r := range readings {
				r.UsedMiB = nil
				readings[id] = r
			}
			return readings, err
		})
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		n.Admit("a", cardA, []int{0})
		n.Admit("owner", cardA, []int{1})
		n.RunProcess(1, "a", cardMiB)
		if n.expectSpared("not known how much of the card is free"); !strings.Contains(n.Problems(), "no loan is taken back there") {
			t.Errorf("the problems are %q", n.Problems())
		}
	})
}

func TestBorrowersGoInOrder(t *testing.T) {
	idle := func(n *node, pid int, mib int64) { n.List(meter.Use{PID: pid, Bytes: mib << 20, Busy: new(0)}) }
	unwatch := func(n *node, pod string) { n.Change(func() { delete(n.Pods, pod) }) }
	for name, tc := range map[string]struct {
		// steps are taken while a, b and c use 5500, 5000 and 4500 MiB, and none is known to be idle.
		steps     func(*node)
		first     int
		unordered bool
	}{
		"the furthest above its booking": {first: 1, steps: func(*node) {}},
		"an idle one before that":        {first: 2, steps: func(n *node) { idle(n, 2, 5000) }},
		"a lower priority before that": {first: 3, steps: func(n *node) {
			idle(n, 2, 5000)
			n.setPriority("c", -1)
		}},
		"an unknown priority is not the lowest": {first: 1, unordered: true, steps: func(n *node) {
			n.setPriority("a", 5)
			n.setPriority("b", 5)
			unwatch(n, "c")
		}},
		"an unknown priority is not the highest, and leaves the order of the others": {first: 2, unordered: true, steps: func(n *node) {
			unwatch(n, "b")
			n.setPriority("c", -1)
		}},
		"one that is in doubt is passed over": {first: 2, steps: func(n *node) {
			n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"other"}} })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onLendingNode(t, lending, func(n *node) {
				n.Use(1, 5500)
				n.Use(2, 5000)
				n.Use(3, 4500)
				tc.steps(n)
				n.After(time.Minute)
				n.Use(4, 300)
				n.expectKilled(promised, tc.first)
				n.free(tc.first)
				n.expectKilled(ever, tc.first)
				if event := n.events[len(n.events)-1]; strings.Contains(event, "priority") != tc.unordered {
					t.Errorf("the Event is %q", event)
				}
			})
		})
	}
}

func TestTheNextBorrowerGoesOnlyOnceTheMemoryOfTheFirstIsFreed(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		n.setPriority("b", -1)
		n.Use(1, 11000)
		n.Use(2, 2000)
		n.RunProcess(5, "b", 2100)
		n.RunProcess(6, "b", 700)
		n.After(time.Minute)
		n.Use(4, 100)
		n.expectKilled(promised, 5)
		n.expectKilled(10*time.Second, 5)
		n.Change(func() { delete(n.Processes, 5) }) // the driver still lists it
		if n.expectKilled(10*time.Second, 5); !strings.Contains(n.Shown(), "killed still has its memory") {
			t.Errorf("the first card is %s", n.Shown())
		}
		n.free(5)
		n.expectKilled(confirmAfter, 5, 1)
		n.free(1)
		n.expectKilled(ever, 5, 1)
	})
}

func TestAShortageAfterAKillThatWasEnoughTakesTwoReadingsAgain(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		n.Use(1, 9000)
		n.Use(2, 5000)
		n.After(time.Minute)
		n.Use(4, 300)
		n.expectKilled(2*confirmAfter, 1)
		n.free(1)
		n.Use(2, 14000)
		n.expectKilled(confirmAfter, 1)
		n.expectKilled(confirmAfter, 1, 2)
	})
}

func TestNoBorrowerGoesIfAnotherKillFreesEnough(t *testing.T) {
	onLendingNode(t, lending+", memoryLimit: 200%", func(n *node) {
		n.setPriority("b", -1)
		n.Use(2, 5000)
		n.After(time.Minute)
		n.Use(1, 9000)
		n.Use(4, 300)
		n.expectKilled(promised, 1)
		n.free(1)
		n.expectKilled(ever, 1)
	})
}

func TestABorrowerIsNotKilledIfThatCouldNotHelp(t *testing.T) {
	for borrowedMiB, killed := range map[int64][]int{1100: nil, 4000: {1}} {
		onNode(t, "memoryUnit: 1Gi, overuse: reclaim", func(n *node) {
			n.Admit("a", cardA, []int{0})
			n.Admit("owner", cardA, []int{1, 2, 3, 4, 5})
			n.RunProcess(1, "a", borrowedMiB)
			n.RunProcess(2, "", cardMiB-borrowedMiB-600)
			n.After(time.Minute)
			n.RunProcess(3, "owner", 300)
			if n.expectKilled(promised, killed...); killed == nil && !strings.Contains(n.Shown(), "most of which is not on loan") {
				t.Errorf("the first card is %s", n.Shown())
			}
			n.expectKilled(ever, killed...)
		})
	}
}

func TestAPodAboveItsLimitLosesAProcessThoughNobodyIsShort(t *testing.T) {
	for _, via := range []string{"", "dra, "} {
		for percent, limitMiB := range map[int]int64{100: 4096, 200: 8192} {
			onLendingNode(t, fmt.Sprintf("%s%s, memoryLimit: %d%%", via, lending, percent), func(n *node) {
				n.Use(1, limitMiB)
				n.expectKilled(time.Minute)
				n.events = nil
				n.Use(1, limitMiB+1)
				n.expectKilled(soon, 1)
				n.expectLastKill(status.CauseLimit, limitMiB+1, 4096)
				n.expectEvents(fmt.Sprintf("ns/a GPUMemoryKilled: This pod used %d MiB of GPU-a and has booked 4096 MiB, with a limit of %d",
					limitMiB+1, limitMiB))
				if p := n.Monitor.Latest().Cards[0].Pods[0]; !p.Over || p.LoanMiB != limitMiB-4096 {
					t.Errorf("the pod is %+v", p)
				}
			})
		}
	}
}

func TestALimitThatTheDriverHoldsAllowsForASmallDifference(t *testing.T) {
	booked := core.Amount{KiB: 4096 << 10}
	for name, tc := range map[string]struct {
		account core.Account
		want    []bound
	}{
		"at the booking, under kill": {
			core.Account{Booked: booked, Kill: true, LimitMiB: 4096}, []bound{{status.CauseBooking, 4864}},
		},
		"not below the limit, as after a change from reclaim to kill": {
			core.Account{Booked: booked, Kill: true, LimitMiB: 8192}, []bound{{status.CauseBooking, 4096}},
		},
		"at the booking, under reclaim": {
			core.Account{Booked: booked, Reclaim: true, LimitMiB: 4096}, []bound{{status.CauseLimit, 4864}},
		},
		"at the limit, and not for a loan": {
			core.Account{Booked: booked, Reclaim: true, LimitMiB: 8192}, []bound{{status.CauseLoan, 4096}, {status.CauseLimit, 8960}},
		},
	} {
		if got := boundsOf(&tc.account, true); !slices.Equal(got, tc.want) {
			t.Errorf("%s: the bounds are %v, want %v", name, got, tc.want)
		}
	}
}

func TestCardsAreReadFasterOnlyWhileALoanIsOut(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		readings := 0
		n.Change(func() {
			n.Driver = func() error {
				n.Change(func() { readings++ })
				return nil
			}
		})
		for mib, want := range map[int64]int{4096: 30, 4097: 60} {
			n.Use(1, mib)
			n.After(time.Minute)
			n.Change(func() { readings = 0 })
			n.After(time.Minute)
			n.Change(func() {
				if readings != want {
					t.Errorf("with %d MiB in use there are %d readings a minute, want %d", mib, readings, want)
				}
			})
		}
	})
}

func TestAProcessThatBorrowsOnTwoCardsIsTheOnlyOneToGo(t *testing.T) {
	onLendingNode(t, lending, func(n *node) {
		onB := func(pid int, mib int64) { n.useOn(cardB, pid, mib) }
		n.Admit("d", cardB, []int{0})
		n.Admit("e", cardB, []int{1})
		n.Spawn(5, "d")
		n.Spawn(6, "e")
		n.Use(1, 14000)
		onB(1, 4000)
		onB(5, 10000)
		n.After(time.Minute)
		n.Use(4, 300)
		onB(6, 300)
		n.expectKilled(promised, 1)
		n.free(1)
		n.expectKilled(ever, 1)
	})
}

func TestAPodThatMayBeUsingTheOwnersClaimSparesTheBorrower(t *testing.T) {
	onNode(t, "dra, replicas: 4, overuse: reclaim", func(n *node) {
		n.Prepare("loan", 0, "borrower")
		n.Prepare("shared", 0, "owner")
		n.After(everyHeld)
		n.RunProcess(1, "borrower", 12000)
		n.RunProcess(2, "unseen", 4000)
		n.RunProcess(3, "owner", 96)
		n.expectKilled(20 * time.Second)
		if !strings.Contains(n.Problems(), "the loan of ns/borrower is not taken back: the Pod watch has not shown") {
			t.Errorf("the problems are %q", n.Problems())
		}
		// It has no claim after all, so the owner is short.
		n.Change(func() { n.Pods["unseen"] = core.Pod{Name: "ns/unseen"} })
		n.expectKilled(3*time.Second, 1)
	})
}

func TestAKilledBorrowerThatKeepsItsMemoryIsAProblem(t *testing.T) {
	onNode(t, "replicas: 4, overuse: reclaim", func(n *node) {
		n.Admit("borrower", cardA, []int{0})
		n.Admit("owner", cardA, []int{1})
		n.After(everyHeld)
		n.RunProcess(1, "borrower", 14000)
		n.RunProcess(2, "owner", 100)
		if n.expectKilled(5*time.Second, 1); n.Problems() != "" {
			t.Errorf("it has had no time to end, and the problems are %q", n.Problems())
		}
		if n.After(time.Hour); !strings.Contains(n.Problems(), "the loan of ns/borrower is not taken back: a process of it is ending") {
			t.Errorf("the problems are %q", n.Problems())
		}
	})
}
