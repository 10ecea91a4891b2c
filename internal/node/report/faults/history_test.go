package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const vendor = "x.io/gpu"

// node is a proxy's core and history, on a clock that only the test moves.
type node struct {
	*testing.T
	stateDir, via string
	core          *core.Core
	history       *History
	pods          core.Pods
	now           time.Time
}

func newNode(t *testing.T, via string) *node {
	n := &node{T: t, stateDir: t.TempDir(), via: via, now: time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)}
	n.restartProxy()
	return n
}

func (n *node) restartProxy() {
	cfg, err := config.Parse([]byte(`{version: v1, rules: [{from: "*", via: ` + n.via + `, offer: [{name: x.io/shared, replicas: 2}]}]}`))
	testkit.Must(n, err)
	n.core = core.New(cfg, map[string]string{}, 0)
	n.core.Record(core.Update{Complete: true})
	n.history, err = Open(n.stateDir)
	testkit.Must(n, err)
}

// list has the vendor list devices. One that ends in ! is unhealthy.
func (n *node) list(ids ...string) {
	n.core.SetVendor(vendor, core.Vendor{Devices: devicesOf(ids), Registered: true, Answers: true})
}

func devicesOf(ids []string) map[string]rename.Device {
	devices := map[string]rename.Device{}
	for _, id := range ids {
		id, faulty := strings.CutSuffix(id, "!")
		devices[id] = rename.Device{Resource: vendor, ID: id, Faulty: faulty}
	}
	return devices
}

func (n *node) hold(pod, id string) {
	allocation := core.Allocation{Name: "x.io/shared", IDs: []string{id}, Granted: true}
	n.core.Record(core.Update{Holders: map[core.Owner]core.Holder{core.Owner(pod): {Pod: "ns/" + pod, UID: pod, Allocations: []core.Allocation{allocation}}}})
}

// after lets time pass, and checks who gets an Event in it: pods by their names, and the Node as the card that has cleared.
func (n *node) after(d time.Duration, want ...string) {
	n.Helper()
	var got []string
	for end := n.now.Add(d); ; {
		news := n.history.See(n.core.Snapshot(), n.pods, n.now)
		testkit.Must(n, n.history.Save())
		for _, pod := range news.Pods {
			got = append(got, pod.Name)
		}
		for _, message := range news.Cleared {
			got = append(got, strings.Fields(message)[1])
		}
		if !n.now.Before(end) {
			break
		}
		n.now = n.now.Add(min(news.Again, end.Sub(n.now)))
	}
	if !slices.Equal(got, want) {
		n.Fatalf("got Events for %q, want %q", got, want)
	}
}

func (n *node) wantNotes(want ...string) {
	n.Helper()
	if got := n.history.Notes(); !slices.EqualFunc(got, want, strings.Contains) {
		n.Fatalf("got the notes %q, want %q", got, want)
	}
}

func TestAFaultThatAnUpgradeErasesIsReportedAndNotedForAWeek(t *testing.T) {
	n := newNode(t, "device-plugin")
	n.list("GPU-a!", "GPU-b")
	n.after(30 * 24 * time.Hour)
	n.wantNotes()

	n.restartProxy()
	n.after(time.Minute)
	n.list("GPU-a", "GPU-b")
	n.after(time.Minute, "GPU-a")
	const note = "device GPU-a was faulty from 2026-01-02T03:00:00Z, and since 2026-02-01T03:01:00Z its vendor's plugin reports it healthy"
	n.wantNotes(note)

	n.restartProxy()
	n.list("GPU-a", "GPU-b")
	n.after(noteLifetime - time.Hour)
	n.wantNotes(note)
	n.after(time.Hour)
	n.restartProxy()
	n.wantNotes()
}

func TestOnlyAHealthyCardOfAVendorThatAnswersEndsAFault(t *testing.T) {
	for name, change := range map[string]func(*node){
		"the card is not listed": func(n *node) { n.list("card1-0") },
		"one share is unhealthy": func(n *node) { n.list("card0-0", "card0-1!") },
		"the vendor is away":     func(n *node) { n.core.SetVendor(vendor, core.Vendor{Devices: devicesOf([]string{"card0-0"})}) },
		"the fault is found again at once": func(n *node) {
			n.list("card0-0")
			n.after(Delay - time.Second)
			n.list("card0-0!")
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "device-plugin")
			n.list("card0-0!")
			n.after(Delay)
			change(n)
			n.after(time.Hour)
			n.wantNotes()
			n.list("card0-0")
			n.after(Delay, "card0")
		})
	}
}

func TestAFaultThatPassesAtOnceLeavesNoTrace(t *testing.T) {
	n := newNode(t, "device-plugin")
	n.list("GPU-a!")
	n.hold("p", "GPU-a::0")
	n.after(Delay - time.Second)
	n.list("GPU-a")
	n.after(time.Hour)
	n.wantNotes()
}

func TestEachPodOfAFaultyCardIsToldOnce(t *testing.T) {
	for name, listed := range map[string][]string{"it is unhealthy": {"GPU-a!", "GPU-b"}, "the vendor drops it": {"GPU-b"}} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "device-plugin")
			n.list("GPU-a", "GPU-b")
			n.hold("crashes", "GPU-a::0")
			n.hold("hangs", "GPU-a::1")
			n.hold("elsewhere", "GPU-b::0")
			n.list(listed...)
			n.after(time.Second)
			n.core.Record(core.Update{Ended: []core.Owner{"crashes"}})
			n.after(time.Hour, "ns/crashes", "ns/hangs")
		})
	}
}

func TestEveryPodOfASharedClaimIsTold(t *testing.T) {
	n := newNode(t, "dra")
	n.list("GPU-a")
	uses := []pool.Use{{Request: "r", Device: n.core.Snapshot().Pool.Entries[0].Name}}
	if _, refusal := n.core.HoldClaim("c", pool.Claim{Name: "ns/c", Pod: "ns/first", PodUID: "1", Uses: uses}); refusal != nil {
		t.Fatal(refusal)
	}
	n.list("GPU-a!")
	n.after(Delay, "ns/first")
	n.pods = core.Pods{"2": {Name: "ns/second", Claims: []string{"c"}}, "3": {Name: "other/stranger", Claims: []string{"c"}}}
	n.after(0, "ns/second")
}

func TestACardThatFlapsDoesNotFloodTheEvents(t *testing.T) {
	n := newNode(t, "device-plugin")
	n.list("GPU-a!")
	n.hold("p", "GPU-a::0")
	n.after(Delay, "ns/p")
	n.list("GPU-a")
	n.after(Delay, "GPU-a")
	for range 3 {
		n.list("GPU-a!")
		n.after(Delay)
		n.wantNotes()
		n.list("GPU-a")
		n.after(Delay)
		n.wantNotes("GPU-a was faulty")
	}
	n.list("GPU-a!")
	n.after(QuietPeriod)
	n.list("GPU-a")
	n.after(Delay, "GPU-a")
}

func TestAPodIsToldOfItsCardsNextFaultToo(t *testing.T) {
	n := newNode(t, "device-plugin")
	n.list("GPU-a")
	n.hold("p", "GPU-a::0")
	for range 2 {
		n.list("GPU-a!")
		n.after(Delay, "ns/p")
		n.list("GPU-a")
		n.after(24*time.Hour, "GPU-a")
	}
}

func TestAFullHistoryMakesRoomForANewFault(t *testing.T) {
	n := newNode(t, "device-plugin")
	var many []string
	for i := range 2 * maxRecords {
		many = append(many, fmt.Sprintf("GPU-%d!", i))
	}
	n.list(many...)
	n.after(Delay)
	n.list("GPU-new!")
	n.after(Delay)
	n.list("GPU-new")
	n.after(Delay, "GPU-new")
	if got := len(n.history.records); got != maxRecords {
		t.Errorf("got %d records", got)
	}
}

func TestTheFile(t *testing.T) {
	// This is on nodes, so every later release must read it.
	const version1 = `{"version":1,"faults":[{"card":"GPU-a","name":"device GPU-a","begun":"2026-01-02T03:00:00Z","cleared":"2026-01-03T03:00:00Z"}]}`
	for text, want := range map[string]string{
		version1:        "device GPU-a was faulty from 2026-01-02T03:00:00Z, and since 2026-01-03T03:00:00Z",
		"":              "faults.json is ignored",
		`{"version":2}`: "it has version 2 of the format",
	} {
		dir := t.TempDir()
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "faults.json"), []byte(text), 0o600))
		history, err := Open(dir)
		if got := fmt.Sprint(history.Notes(), err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %q", text, got, want)
		}
	}
}

func TestASaveThatFailedIsTriedAgain(t *testing.T) {
	n := newNode(t, "device-plugin")
	obstacle := filepath.Join(n.stateDir, "faults.json")
	testkit.Must(t, os.Mkdir(obstacle, 0o700))
	n.list("GPU-a!")
	n.history.See(n.core.Snapshot(), nil, n.now.Add(-Delay))
	n.history.See(n.core.Snapshot(), nil, n.now)
	if err := n.history.Save(); err == nil || !strings.Contains(err.Error(), "--state-dir") {
		t.Fatalf("got %v", err)
	}
	testkit.Must(t, os.Remove(obstacle))
	testkit.Must(t, n.history.Save())
	n.restartProxy()
	n.list("GPU-a")
	n.after(Delay, "GPU-a")
}
