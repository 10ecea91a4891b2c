package usage_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/usagetest"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

const (
	cardA     = usagetest.CardA
	cardB     = usagetest.CardB
	cardMiB   = usagetest.CardMiB
	everyHeld = usagetest.EveryHeld
	address   = "0000:03:00.0"
)

func TestEachPodShowsItsOwnUseAndTheRestIsUnbooked(t *testing.T) {
	usagetest.OnNode(t, "memoryUnit: 1Gi", func(n *usagetest.Node) {
		n.Admit("a", cardA, []int{0, 1})
		n.Admit("b", cardA, []int{2})
		n.After(time.Second)
		n.Admit("elsewhere", cardB, []int{0})
		n.RunProcess(1, "a", 700)
		n.RunProcess(2, "a", 300)
		n.RunProcess(3, "", 50)
		n.RunProcess(4, "elsewhere", 60)
		n.RunProcess(5, "stranger", 70)
		n.Use(6, 80)
		n.ExpectShown("ns/a 1000/2048; ns/b 0/1024; unbooked() 80; unbooked(uid:stranger) 70; unbooked(ns/elsewhere) 60; unbooked(python) 50")
		if c := n.Monitor.Latest().Cards[0]; *c.UsedMiB != 1260 || *c.BookedMiB != 3072 || *c.Busy != 50 || c.Overused {
			t.Errorf("the card is %+v", c)
		}
	})
}

func TestABookingIsTheSumOfAPodsDistinctSlots(t *testing.T) {
	for offer, want := range map[string]string{
		"memoryUnit: 1Gi":    "ns/a 0/3072",
		"replicaMemory: 2Gi": "ns/a 0/6144",
		"replicas: 4":        "ns/a 0/12288",
		"replicas: 3":        "ns/a 0/16384",
	} {
		usagetest.OnNode(t, offer, func(n *usagetest.Node) {
			n.Admit("a", cardA, []int{0, 1}, []int{0}, []int{1, 2}) // the first is an init container
			n.ExpectShown(want)
		})
	}
	usagetest.OnNode(t, "replicas: 1", func(n *usagetest.Node) {
		n.Admit("a", cardA, nil)
		n.ExpectShown("ns/a 0/16384")
	})
}

func TestIdleTimeRunsOnlyWhileAPodIsSeenToDoNothing(t *testing.T) {
	usagetest.OnNode(t, "replicas: 4", func(n *usagetest.Node) {
		expect := func(when string, least, most int64) {
			n.Helper()
			n.After(10 * time.Minute)
			got := int64(-1)
			if idle := n.Monitor.Latest().Cards[0].Pods[0].IdleSeconds; idle != nil {
				got = *idle
			}
			if got < least || got > most {
				n.Errorf("%s it is idle for %d s, want %d to %d", when, got, least, most)
			}
		}
		n.Admit("a", cardA, []int{0})
		expect("with no process", 596, 600)
		n.Spawn(1, "a")
		n.List(meter.Use{PID: 1, Busy: new(1)})
		expect("at work", 0, 0)
		n.List(meter.Use{PID: 1, Busy: new(0)})
		expect("after that", 598, 602)
		n.List(meter.Use{PID: 1})
		expect("on a busy card that gives no figure for processes", -1, -1)

		n.Admit("b", cardA, []int{1})
		n.Spawn(2, "b")
		n.List(meter.Use{PID: 2, Busy: new(49), Load: meter.Load{Cores: 49}})
		expect("while some of the card's work is credited to nobody", -1, -1)
		n.List(meter.Use{PID: 2, Busy: new(50), Load: meter.Load{Cores: 50}})
		expect("while all of it is another pod's", 596, 600)
		n.Change(func() { n.Load.Encoder = 5 })
		expect("while the encoder works for nobody", -1, -1)
		n.Change(func() { n.Load = meter.Load{} })
		expect("on an idle card", 596, 600)
	})
}

func TestAGapInTheReadingsIsNotIdleTime(t *testing.T) {
	usagetest.OnNode(t, "replicas: 4", func(n *usagetest.Node) {
		n.Admit("a", cardA, []int{0})
		n.After(time.Hour)
		var once sync.Once
		n.Change(func() {
			n.Driver = func() error {
				once.Do(func() { time.Sleep(meter.Patience - time.Second) })
				return nil
			}
		})
		n.After(time.Minute)
		if idle := *n.Monitor.Latest().Cards[0].Pods[0].IdleSeconds; idle > 60 {
			t.Errorf("a minute after a gap it is idle for %d s", idle)
		}
	})
}

func TestAPodWithNoProcessIsNotIdleBesideAnEntryOfNobodys(t *testing.T) {
	usagetest.OnNode(t, "replicas: 4", func(n *usagetest.Node) {
		n.Admit("a", cardA, []int{0})
		n.Use(7, 100)
		n.After(time.Minute)
		if p := n.Monitor.Latest().Cards[0].Pods[0]; p.IdleSeconds != nil {
			t.Errorf("on a busy card it is idle for %d s", *p.IdleSeconds)
		}
	})
}

func TestASuspendedCardIsLeftAsleepUntilAPodHoldsIt(t *testing.T) {
	usagetest.OnStoppedNode(t, "replicas: 4", func(n *usagetest.Node) {
		n.SetFacts(map[string]rename.Facts{cardA: {MemoryMiB: cardMiB, PCIAddress: address}, cardB: {MemoryMiB: cardMiB}}, "")
		n.Write("bus/pci/devices/"+address+"/power/runtime_status", "suspended\n")
		n.Record(core.Update{Complete: true})
		n.StartMonitor()
		if n.After(time.Minute); !slices.Equal(n.Asked, []device.DriverID{cardB}) || *n.Monitor.Latest().Cards[0].Busy != 0 {
			t.Errorf("NVML was asked about %v", n.Asked)
		}
		n.Admit("a", cardA, []int{0})
		if n.After(everyHeld); !slices.Equal(n.Asked, []device.DriverID{cardA, cardB}) {
			t.Errorf("with a pod on it, NVML was asked about %v", n.Asked)
		}
	})
}

func TestAContainerThatHasLostNVMLIsAProblemWithoutAnyPrivilege(t *testing.T) {
	usagetest.OnStoppedNode(t, "replicas: 4", func(n *usagetest.Node) {
		n.Driver = func() error { return nvmllib.ErrDenied }
		n.SetAccess(usage.CheckAccess("", false, ""))
		n.Options.Processes = false
		n.StartMonitor()
		if n.After(time.Second); !strings.Contains(n.Problems(), "restart this container") {
			t.Errorf("the problems are %q", n.Problems())
		}
	})
}

func TestACardFarAboveItsBookingsIsAProblemWithoutAnyPrivilege(t *testing.T) {
	usagetest.OnStoppedNode(t, "memoryUnit: 1Gi", func(n *usagetest.Node) {
		n.Record(core.Update{Complete: true})
		n.Admit("a", cardA, []int{0, 1})
		n.SetAccess(usage.CheckAccess("", false, ""))
		n.StartMonitor()
		for mib, want := range map[int64]string{2048 + 1638: "", 2048 + 1639: "device GPU-a has 3687 MiB in use and only 2048 booked"} {
			n.Use(1, mib)
			n.After(3 * time.Second)
			report := n.Monitor.Fresh()
			if got := strings.Join(n.OverusedCards(), ""); !strings.HasPrefix(got, want) || want == "" && got != "" || report.Cards[0].Listed {
				n.Errorf("with %d MiB in use the problem is %q, want %q", mib, got, want)
			}
		}
	})
	usagetest.OnNode(t, "replicas: 1", func(n *usagetest.Node) {
		n.Admit("a", cardA, nil)
		n.RunProcess(1, "a", 16000)
		if n.After(everyHeld); n.OverusedCards() != nil {
			n.Errorf("a pod with the whole card causes %q", n.OverusedCards())
		}
	})
}

func TestAnOverusedCardIsOneProblemUntilThatEndsOrTheCardGoes(t *testing.T) {
	usagetest.OnNode(t, "memoryUnit: 1Gi", func(n *usagetest.Node) {
		expect := func(when string, changes int, want ...string) {
			n.Helper()
			n.After(time.Minute)
			if got := n.OverusedCards(); !slices.EqualFunc(got, want, strings.HasPrefix) || n.OveruseChanges != changes {
				n.Fatalf("%s the problems are %q after %d changes, want %q after %d", when, got, n.OveruseChanges, want, changes)
			}
		}
		n.RunProcess(1, "", 5000)
		expect("at first", 1, "device GPU-a has 5000 MiB in use")
		n.Use(1, 6000)
		expect("with another figure", 1, "device GPU-a has 6000 MiB in use")
		n.Change(func() { n.Lists[cardB][1] = meter.Use{PID: 1, Bytes: 7000 << 20} })
		expect("with a second card", 2, "device GPU-a has 6000 MiB in use", "device GPU-b has 7000 MiB in use")
		n.Use(1, 100)
		expect("when the first has room again", 3, "device GPU-b has 7000 MiB in use")
		onlyA := map[string]rename.Device{cardA: {Resource: usagetest.GPU, ID: cardA}}
		n.SetVendor(usagetest.GPU, core.Vendor{Registered: true, Answers: true, Devices: onlyA})
		expect("when the second has gone", 4)
	})
}
