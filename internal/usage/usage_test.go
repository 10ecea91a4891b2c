package usage

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestEachPodShowsItsOwnUseAndTheRestIsUnbooked(t *testing.T) {
	onNode(t, "memoryUnit: 1Gi", func(n *node) {
		n.admit("a", cardA, []int{0, 1})
		n.admit("b", cardA, []int{2})
		n.after(time.Second)
		n.admit("elsewhere", cardB, []int{0})
		n.run(1, "a", 700)
		n.run(2, "a", 300)
		n.run(3, "", 50)
		n.run(4, "elsewhere", 60)
		n.run(5, "stranger", 70)
		n.use(6, 80)
		n.expectShown("ns/a 1000/2048; ns/b 0/1024; unbooked() 80; unbooked(uid:stranger) 70; unbooked(ns/elsewhere) 60; unbooked(python) 50")
		if c := n.monitor.Latest().Cards[0]; *c.UsedMiB != 1260 || *c.BookedMiB != 3072 || *c.Busy != 50 || c.Overused {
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
		onNode(t, offer, func(n *node) {
			n.admit("a", cardA, []int{0, 1}, []int{0}, []int{1, 2}) // the first is an init container
			n.expectShown(want)
		})
	}
	onNode(t, "replicas: 1", func(n *node) {
		n.admit("a", cardA, nil)
		n.expectShown("ns/a 0/16384")
	})
}

func TestBuffersThatAPodsProcessesShareCountOnce(t *testing.T) {
	onNode(t, "memoryUnit: 1Gi, overuse: kill", func(n *node) {
		n.admit("a", cardA, []int{0})
		for pid := 1; pid <= 3; pid++ {
			n.spawn(pid, "a")
			n.list(meter.Use{PID: pid, Bytes: 600 << 20, SharedBytes: 500 << 20})
		}
		n.expectSpared("ns/a 800/1024")
	})
}

func TestIdleTimeRunsOnlyWhileAPodIsSeenToDoNothing(t *testing.T) {
	onNode(t, "replicas: 4", func(n *node) {
		expect := func(when string, least, most int64) {
			n.Helper()
			n.after(10 * time.Minute)
			got := int64(-1)
			if idle := n.monitor.Latest().Cards[0].Pods[0].IdleSeconds; idle != nil {
				got = *idle
			}
			if got < least || got > most {
				n.Errorf("%s it is idle for %d s, want %d to %d", when, got, least, most)
			}
		}
		n.admit("a", cardA, []int{0})
		expect("with no process", 596, 600)
		n.spawn(1, "a")
		n.list(meter.Use{PID: 1, Busy: new(1)})
		expect("at work", 0, 0)
		n.list(meter.Use{PID: 1, Busy: new(0)})
		expect("after that", 598, 602)
		n.list(meter.Use{PID: 1})
		expect("on a busy card that gives no figure for processes", -1, -1)

		n.admit("b", cardA, []int{1})
		n.spawn(2, "b")
		n.list(meter.Use{PID: 2, Busy: new(49), Load: meter.Load{Cores: 49}})
		expect("while some of the card's work is credited to nobody", -1, -1)
		n.list(meter.Use{PID: 2, Busy: new(50), Load: meter.Load{Cores: 50}})
		expect("while all of it is another pod's", 596, 600)
		n.change(func() { n.load.Encoder = 5 })
		expect("while the encoder works for nobody", -1, -1)
		n.change(func() { n.load = meter.Load{} })
		expect("on an idle card", 596, 600)
	})
}

func TestAGapInTheReadingsIsNotIdleTime(t *testing.T) {
	onNode(t, "replicas: 4", func(n *node) {
		n.admit("a", cardA, []int{0})
		n.after(time.Hour)
		var once sync.Once
		n.change(func() {
			n.driver = func() error {
				once.Do(func() { time.Sleep(meter.Patience - time.Second) })
				return nil
			}
		})
		n.after(time.Minute)
		if idle := *n.monitor.Latest().Cards[0].Pods[0].IdleSeconds; idle > 60 {
			t.Errorf("a minute after a gap it is idle for %d s", idle)
		}
	})
}

func TestAPodWithNoProcessIsNotIdleBesideAnEntryOfNobodys(t *testing.T) {
	onNode(t, "replicas: 4", func(n *node) {
		n.admit("a", cardA, []int{0})
		n.use(7, 100)
		n.after(time.Minute)
		if p := n.monitor.Latest().Cards[0].Pods[0]; p.IdleSeconds != nil {
			t.Errorf("on a busy card it is idle for %d s", *p.IdleSeconds)
		}
	})
}

func TestAFullCardIsOverusedWhenOnePodTakesTheOthersShares(t *testing.T) {
	onNode(t, "replicas: 4", func(n *node) {
		for i, pod := range []string{"a", "b", "c", "d"} {
			n.admit(pod, cardA, []int{i})
			n.run(1+i, pod, 100)
		}
		n.use(1, 5000)
		n.after(time.Minute)
		if problems := n.monitor.Latest().Problems(); problems != nil || n.events != nil || n.overuseChanges != 0 {
			t.Errorf("a little above its share, it causes %q and %q", problems, n.events)
		}
		n.use(1, 16000)
		n.after(time.Minute)
		problems := strings.Join(n.monitor.Latest().Problems(), "")
		if !strings.HasPrefix(problems, "device GPU-a has only 84 MiB free, so its pods cannot have what they booked") || n.overuseChanges != 1 {
			t.Errorf("the problems are %q, after %d changes", problems, n.overuseChanges)
		}
		if len(n.events) != 1 || !strings.HasPrefix(n.events[0], "ns/a GPUMemoryOveruse: This pod uses 16000 MiB of GPU-a and has booked 4096") {
			t.Errorf("the Events are %q", n.events)
		}
	})
}

func TestMemoryOfNoProcessIsShownAndRaisesNoAlert(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.admit("a", cardA, []int{0})
		n.admit("b", cardA, []int{1, 2, 3, 4})
		n.run(1, "a", 500)
		n.change(func() { n.extraMiB = 15000 })
		n.expectKilled(time.Minute)
		if c := n.monitor.Latest().Cards[0]; *c.UnattributedMiB != 15000 || *c.UsedMiB != 15500 || c.Overused {
			t.Errorf("the card is %+v", c)
		}
	})
}

func TestASuspendedCardIsLeftAsleepUntilAPodHoldsIt(t *testing.T) {
	onStoppedNode(t, "replicas: 4", func(n *node) {
		n.SetFacts(map[string]rename.Facts{cardA: {MemoryMiB: cardMiB, PCIAddress: address}, cardB: {MemoryMiB: cardMiB}}, "")
		n.write("bus/pci/devices/"+address+"/power/runtime_status", "suspended\n")
		n.Record(core.Update{Complete: true})
		n.startMonitor(access{settled: true})
		if n.after(time.Minute); !slices.Equal(n.asked, []device.DriverID{cardB}) || *n.monitor.Latest().Cards[0].Busy != 0 {
			t.Errorf("NVML was asked about %v", n.asked)
		}
		n.admit("a", cardA, []int{0})
		if n.after(everyHeld); !slices.Equal(n.asked, []device.DriverID{cardA, cardB}) {
			t.Errorf("with a pod on it, NVML was asked about %v", n.asked)
		}
	})
}

func TestAContainerThatHasLostNVMLIsAProblemWithoutAnyPrivilege(t *testing.T) {
	onStoppedNode(t, "replicas: 4", func(n *node) {
		n.driver = func() error { return nvmllib.ErrDenied }
		n.newMonitor(checkAccess("", false, ""))
		n.monitor.Processes = false
		go n.monitor.Run(n.Context())
		if n.after(time.Second); !strings.Contains(n.problems(), "restart this container") {
			t.Errorf("the problems are %q", n.problems())
		}
	})
}

func TestACardFarAboveItsBookingsIsAProblemWithoutAnyPrivilege(t *testing.T) {
	onStoppedNode(t, "memoryUnit: 1Gi", func(n *node) {
		n.Record(core.Update{Complete: true})
		n.admit("a", cardA, []int{0, 1})
		n.startMonitor(checkAccess("", false, ""))
		for mib, want := range map[int64]string{2048 + 1638: "", 2048 + 1639: "device GPU-a has 3687 MiB in use and only 2048 booked"} {
			n.use(1, mib)
			n.after(3 * time.Second)
			report := n.monitor.Fresh()
			if got := strings.Join(report.Problems(), ""); !strings.HasPrefix(got, want) || want == "" && got != "" || report.Cards[0].Listed {
				n.Errorf("with %d MiB in use the problem is %q, want %q", mib, got, want)
			}
		}
	})
	onNode(t, "replicas: 1", func(n *node) {
		n.admit("a", cardA, nil)
		n.run(1, "a", 16000)
		if n.after(everyHeld); n.monitor.Latest().Problems() != nil {
			n.Errorf("a pod with the whole card causes %q", n.monitor.Latest().Problems())
		}
	})
}
