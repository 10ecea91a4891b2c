package enforce

import (
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func (n *node) useOn(card device.DriverID, pid int, mib int64) {
	n.Change(func() { n.Lists[card][pid] = meter.Use{PID: pid, Bytes: mib << 20, MayBeStale: true} })
}

// offerEach gives each card an offer of its own.
func (n *node) offerEach(a, b string) {
	cfg, err := config.Parse([]byte(`{version: v1, rules: [
	  {from: "nvidia.com/*", devices: {ids: [GPU-a]}, offer: [{name: x.io/gpu, ` + a + `}]},
	  {from: "nvidia.com/*", offer: [{name: x.io/gpu, ` + b + `}]}]}`))
	testkit.Must(n, err)
	testkit.Must(n, n.SetConfig(cfg))
}

func TestAPodOfAKillOfferLosesItsProcessOnACardThatItDoesNotHold(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardB, []int{0, 1, 2, 3, 4, 5, 6, 7})
		n.Spawn(1, "a")
		n.useOn(cardB, 1, 8000)
		n.RunProcess(2, "a", 7000)
		n.RunProcess(3, "stranger", 1000)
		n.RunProcess(4, "", 1000)
		n.expectKilled(soon+settle, 2)
		n.expectKilled(time.Minute, 2)
		n.expectLastKill(status.CauseNotHeld, 7000, 0)
		n.expectEvents("ns/a GPUMemoryKilled: This pod used 7000 MiB of GPU-a, a card that it does not hold, so share-proxy killed")
		if !strings.HasPrefix(n.Shown(), "ns/a 7000/0 a process of it is ending; unbooked(python) 1000; unbooked(uid:stranger)") {
			t.Errorf("the first card is %s", n.Shown())
		}
	})
}

func TestTheMemoryOfAPodOnACardThatItDoesNotHoldStaysUnbooked(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardB, []int{0})
		n.RunProcess(2, "a", 100)
		n.ExpectShown("ns/a 100/0")
		if got := n.Monitor.Latest().Cards[0].Unbooked; len(got) != 1 || got[0].Pod != "ns/a" || *got[0].UsedMiB != 100 {
			t.Errorf("unbooked is %+v, want 100 MiB of ns/a", got)
		}
	})
}

func TestAProcessThatIsOverOnTwoCardsIsKilledOnce(t *testing.T) {
	onNode(t, killing, func(n *node) {
		n.Admit("a", cardB, []int{0})
		n.RunProcess(1, "a", 2000)
		n.useOn(cardB, 1, 2000)
		n.expectKilled(time.Minute, 1)
	})
}

func TestUnderReclaimMemoryOnACardThatIsNotHeldIsOnLoan(t *testing.T) {
	for offer, slots := range map[string][]int{"replicas: 1": nil, "replicas: 2": {0, 1}} {
		onNode(t, lending, func(n *node) {
			n.offerEach(offer, lending)
			n.Admit("a", cardB, []int{0})
			n.Admit("owner", cardA, slots)
			n.RunProcess(1, "a", 7000)
			n.RunProcess(2, "", 30)
			n.expectKilled(ever)
			if p := n.Monitor.Latest().Cards[0].Pods[0]; p.LoanMiB != 7000 || *p.BookedMiB != 0 || p.Over || n.OveruseChanges != 0 {
				t.Errorf("%s: the pod is %+v, and the problems %q", offer, p, n.Problems())
			}
			n.RunProcess(3, "owner", 300)
			n.expectKilled(promised, 1)
			n.expectLastKill(status.CauseLoan, 7000, 0)
		})
	}
}

func TestAPodIsSparedOnACardThatItMayHoldOrMayUse(t *testing.T) {
	holding := func(n *node, h core.Holder) { n.Record(core.Update{Holders: map[core.Owner]core.Holder{"more": h}}) }
	for shown, steps := range map[string]func(*node){
		"unbooked(ns/a) 7000": func(n *node) { n.Reconfigure("replicas: 4") },
		"which may be this one": func(n *node) {
			n.Grant(cardB, 1) // it may be of an offer that allows no kill
		},
		"does not show all its slots": func(n *node) { holding(n, core.Holder{Pod: "ns/a", UID: "a", Partial: true}) },
		"whose card is not known": func(n *node) {
			holding(n, core.Holder{Pod: "ns/a", UID: "a", Allocations: []core.Allocation{{Name: offered, IDs: []string{"share-proxy::7"}}}})
		},
		"a claim of which the proxy has no record": func(n *node) {
			n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"other"}} })
		},
		"counted twice": func(n *node) { n.Change(func() { n.ExtraMiB = -7000 }) },
	} {
		t.Run(shown, func(t *testing.T) {
			onNode(t, "replicas: 4, overuse: kill", func(n *node) {
				n.Admit("a", cardB, []int{0})
				steps(n)
				n.RunProcess(1, "a", 7000)
				n.expectSpared(shown)
			})
		})
	}
}

func TestADeviceThatIsNoCardDoesNotSpareAStray(t *testing.T) {
	onNode(t, "replicas: 4, overuse: kill", func(n *node) {
		n.Admit("a", cardB, []int{0})
		nic := core.Holder{Pod: "ns/a", UID: "a", Allocations: []core.Allocation{{Name: "rdma/hca", IDs: []string{"7"}}}}
		n.Record(core.Update{Holders: map[core.Owner]core.Holder{"more": nic}})
		n.RunProcess(1, "a", 7000)
		n.expectKilled(soon+settle, 1)
		n.expectLastKill(status.CauseNotHeld, 7000, 0)
	})
}

func TestAPodWithAWholeCardOrAdminAccessIsNoStray(t *testing.T) {
	onNode(t, "replicasLabel: x.io/replicas, replicas: 1, overuse: kill", func(n *node) {
		n.Admit("a", cardB, nil)
		n.RunProcess(1, "a", 7000)
		n.expectSpared("unbooked(ns/a) 7000")
	})
	onNode(t, "dra, "+killing, func(n *node) {
		n.Prepare("own", 1024, "a")
		entries := n.Snapshot().Pool.Entries
		use := pool.Use{Request: "r", Device: entries[len(entries)-1].Name, Admin: true}
		if _, refusal := n.HoldClaim("admin", pool.Claim{Name: "ns/admin", Pod: "ns/a", PodUID: "a", Uses: []pool.Use{use}}); refusal != nil {
			t.Fatal(refusal)
		}
		n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"own", "admin"}} })
		n.Spawn(1, "a")
		n.useOn(cardB, 1, 7000)
		n.expectKilled(time.Minute)
		n.ReleaseClaim("admin")
		n.Change(func() { n.Pods["a"] = core.Pod{Name: "ns/a", Claims: []string{"own"}} })
		n.expectKilled(soon, 1)
	})
}

func TestMIGDevicesOfOneCardMayListEachOthersProcesses(t *testing.T) {
	for name, tc := range map[string]struct {
		offer, parent string
		killed        []int
		events        []string
		// pods is how many the device that is not held shows.
		pods int
	}{
		"a sibling is no card that is not held": {offer: killing, parent: "GPU-p"},
		"a sibling lends nothing":               {offer: lending, parent: "GPU-p"},
		"an unknown card may be the same":       {offer: killing},
		"on another card it is a stray": {
			offer: killing, parent: "GPU-q", killed: []int{1}, events: []string{"ns/a GPUMemoryKilled"}, pods: 1,
		},
		"on another card it borrows": {offer: lending, parent: "GPU-q", events: []string{"ns/a GPUMemoryLoan"}, pods: 1},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, tc.offer, func(n *node) {
				n.Change(func() {
					n.Lists["MIG-a"] = map[int]meter.Use{}
					n.Lists["MIG-b"] = map[int]meter.Use{}
				})
				n.SetFacts(map[string]rename.Facts{"MIG-a": {MemoryMiB: 4096, Parent: "GPU-p"}, "MIG-b": {MemoryMiB: 4096, Parent: tc.parent}}, "")
				n.listAMD("MIG-a", "MIG-b")
				n.Admit("a", "MIG-a", []int{0})
				n.After(everyHeld)
				n.Spawn(1, "a")
				n.useOn("MIG-a", 1, 500)
				n.useOn("MIG-b", 1, 500)
				n.expectKilled(time.Minute, tc.killed...)
				n.expectEvents(tc.events...)
				if pods := n.Monitor.Latest().Cards[1].Pods; len(pods) != tc.pods {
					t.Errorf("the other device has the pods %+v, want %d", pods, tc.pods)
				}
			})
		})
	}
}

func TestAStrangerIsAProblemOnceItLeavesAHolderLessThanItsBooking(t *testing.T) {
	for _, stranger := range []string{"", "pod"} {
		onNode(t, "replicas: 2, overuse: kill", func(n *node) {
			n.Admit("a", cardA, []int{0})
			n.Admit("b", cardA, []int{1})
			n.RunProcess(1, "a", 7000)
			n.RunProcess(2, stranger, 1000)
			if n.expectKilled(time.Minute); n.OverusedCards() != nil {
				t.Errorf("while each can have its booking, the problems are %q", n.OverusedCards())
			}
			n.Use(1, 7500)
			if n.expectKilled(time.Minute); !strings.Contains(n.Problems(), "so its pods cannot have what they booked") {
				t.Errorf("the problems are %q", n.Problems())
			}
		})
	}
	for mib, problems := range map[int64]int{300: 0, 7000: 1} {
		onNode(t, "replicas: 1", func(n *node) {
			n.Admit("a", cardA, nil)
			n.RunProcess(1, "", mib)
			if n.expectKilled(time.Minute); len(n.OverusedCards()) != problems {
				t.Errorf("with %d MiB of a whole card taken, the problems are %q", mib, n.OverusedCards())
			}
		})
	}
}
