package holds

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The sleeps in this file move synctest's clock, and take no time.

// node is a kubelet and an API server without sockets. Its texts are those of the records' tables.
type node struct {
	tracker *Tracker
	core    *core.Core

	mu sync.Mutex
	// file is the checkpoint on disk, and records what a rewrite would put there.
	file, records      checkpoint
	listed             *podList
	pods               core.Pods
	changed            wait.Broadcast
	lists, writes, api int
}

// newNode offers the devices a and b as n.
func newNode(watch bool, offer config.Offer) *node {
	n := &node{listed: listOf(1, "")}
	n.core = core.New(&config.Config{Rules: []config.Rule{{From: []string{"*"}, Offers: []config.Offer{offer}}}}, nil, time.Second)
	n.core.SetVendor("n", core.Vendor{Answers: true, Devices: map[string]rename.Device{"a": {Resource: "n", ID: "a"}, "b": {Resource: "n", ID: "b"}}})
	opts := Options{Timing: timing.Default()}
	if watch {
		opts.Pods = n
	}
	n.tracker = newTracker(n.core, opts, n)
	return n
}

func (n *node) set(records, listed, pods string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.records, n.listed, n.pods = checkpointOf(records), listOf(1, listed), podsOf(pods)
	n.changed.Notify()
}

// start runs the tracker on a node whose checkpoint is up to date.
func (n *node) start(t *testing.T, records, listed, pods string) {
	n.set(records, listed, pods)
	n.file = n.records
	go n.tracker.Run(t.Context())
	time.Sleep(time.Second / 2)
}

// over lets time pass, and returns the calls made in it and what is then held.
func (n *node) over(d time.Duration) (lists, writes, api int, held string) {
	n.mu.Lock()
	n.lists, n.writes, n.api = 0, 0, 0
	n.mu.Unlock()
	time.Sleep(d)
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lists, n.writes, n.api, strings.Join(n.core.Held("n", []string{"a", "b"}), " ")
}

func (n *node) checkpoint() (checkpoint, bool, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.file, false, nil
}

func (n *node) list(context.Context) (*podList, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lists++
	return n.listed, nil
}

func (n *node) awaitRewrite(context.Context, func() bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.file = n.records
	n.writes++
	return true
}

func (n *node) close() {}

func (n *node) Pods() (core.Pods, bool, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pods, true, n.changed.Next()
}

func (n *node) List(context.Context) (core.Pods, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.api++
	return n.pods, nil
}

var exclusive = config.Offer{Replicas: 1}

func TestWhatAnHourCosts(t *testing.T) {
	for name, tc := range map[string]struct {
		watch, foreign         bool
		records, listed, pods  string
		maxLists, maxWrites    int
		minLists, maxAPI, held int
	}{
		"nothing held":                   {maxLists: 60},
		"another plugin's device":        {foreign: true, records: "p=x", listed: "p=x", maxLists: 60},
		"a running pod":                  {records: "p=a", listed: "p=a", minLists: 3500, maxLists: 3600, held: 1},
		"an init-only pod":               {records: "p=a", listed: "p", minLists: 3500, maxLists: 3600, maxWrites: 16, held: 1},
		"a watched pod":                  {watch: true, records: "p=a", listed: "p=a", pods: "p=running", maxLists: 60, held: 1},
		"a watched init-only pod":        {watch: true, records: "p=a", listed: "p", pods: "p=running", maxLists: 60, held: 1},
		"a static pod despite the watch": {watch: true, records: "static=a", listed: "static=a", pods: "static=running", minLists: 3500, maxLists: 3600, held: 1},
		"a dead pod that the kubelet keeps, from before the watch": {watch: true, records: "p=a", maxLists: 65, maxWrites: 1, maxAPI: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(tc.watch, exclusive)
				if tc.foreign {
					n.core.SetVendor("n", core.Vendor{})
				}
				n.start(t, tc.records, tc.listed, tc.pods)
				lists, writes, api, held := n.over(time.Hour)
				if lists < tc.minLists || lists > tc.maxLists || writes > tc.maxWrites || api > tc.maxAPI || len(held) != tc.held {
					t.Errorf("%d lists, %d rewrites and %d API calls, with %q held; want %+v", lists, writes, api, held, tc)
				}
			})
		})
	}
}

func TestAnInitOnlyPodsEndIsNoticedSoonHoweverLongItRan(t *testing.T) {
	for watch, within := range map[bool]time.Duration{true: 0, false: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(watch, exclusive)
			n.start(t, "p=a", "p", "p=running")
			time.Sleep(time.Hour)
			n.set("", "", "")
			if _, _, _, held := n.over(within); held != "" {
				t.Errorf("with the watch %v, %q is still held after %v", watch, held, within)
			}
		})
	}
}

func TestAGrantWaitsForAPodInAdmissionWithoutAskingTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(true, exclusive)
		n.start(t, "", "p", "p=waiting")
		owner := n.tracker.NewOwner()
		if _, refusal := n.core.Reserve(core.Request{Owner: owner, Name: "n", IDs: []string{"a"}, Verified: true}); refusal != nil {
			t.Fatal(refusal)
		}
		n.tracker.Confirm(t.Context(), owner, "n", false)
		if _, writes, api, held := n.over(time.Hour); held != "a" || writes+api > 0 {
			t.Errorf("%q is held after %d rewrites and %d API calls", held, writes, api)
		}
		n.set("", "", "p=finished")
		if _, _, api, held := n.over(time.Second); held != "" || api != 1 {
			t.Errorf("after the pod's rejection, %q is held after %d API calls", held, api)
		}
	})
}

// manyUnits has a hundred pods that hold this many slots in all.
func manyUnits(units int) *node {
	n := newNode(false, config.Offer{Replicas: units})
	var pods []string
	for pod := range 100 {
		var ids []string
		for i := range units / 100 {
			ids = append(ids, fmt.Sprint("a::", pod*units/100+i))
		}
		pods = append(pods, fmt.Sprintf("p%d=%s", pod, strings.Join(ids, ",")))
	}
	n.set(strings.Join(pods, " "), strings.Join(pods, " "), "")
	n.file = n.records
	n.tracker.Refresh(context.Background())
	return n
}

func TestAReadWithoutNewsMakesNoNewPlan(t *testing.T) {
	n := manyUnits(1000)
	before, _ := n.core.Plan()
	n.tracker.LookAgain(testkit.Context(t))
	if after, _ := n.core.Plan(); after != before || len(after.Occupancy()[0].Holds) != 1000 {
		t.Errorf("the plan was made again, or lacks holds: %d", len(after.Occupancy()[0].Holds))
	}
}

// BenchmarkPoll leaves out the kubelet's answer and its decoding, which no lock is held for.
func BenchmarkPoll(b *testing.B) {
	for _, units := range []int{4000, 40000} {
		b.Run(fmt.Sprint(units, " held units"), func(b *testing.B) {
			n := manyUnits(units)
			b.ReportAllocs()
			for b.Loop() {
				n.tracker.Refresh(b.Context())
			}
		})
	}
}
