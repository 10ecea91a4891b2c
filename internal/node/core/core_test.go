package core

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	whole, shared, memory = "x.io/gpu", "x.io/s", "x.io/m"
	everyKind             = `{from: "*", deviceMemory: 2Gi, offer: [{}, {name: x.io/s, replicas: 2}, {name: x.io/m, memoryUnit: 1Gi}]}`
)

func configOf(t testing.TB, rules string) *config.Config {
	cfg, err := config.Parse([]byte("{version: v1, rules: [" + rules + "]}"))
	testkit.Must(t, err)
	return cfg
}

func listing(ids ...string) Vendor {
	v := Vendor{Devices: map[string]rename.Device{}, Registered: true, Answers: true}
	for _, id := range ids {
		v.Devices[id] = rename.Device{Resource: whole, ID: id}
	}
	return v
}

// newCore has these devices, and knows that nothing is held.
func newCore(t testing.TB, rules string, ids ...string) *Core {
	c := New(configOf(t, rules), map[string]string{}, time.Second)
	c.SetVendor(whole, listing(ids...))
	c.Record(Update{Complete: true})
	return c
}

// list writes a name's slots, with ! on the unhealthy ones.
func list(c *Core, name string) string {
	var slots []string
	for s := range c.Snapshot().Plan.Slots(name) {
		if !s.Healthy {
			s.ID += "!"
		}
		slots = append(slots, s.ID)
	}
	return strings.Join(slots, " ")
}

func TestReserve(t *testing.T) {
	first := Request{Owner: "first", Name: shared, IDs: []string{"a::0"}, Verified: true}
	for name, tc := range map[string]struct {
		firstEnds bool
		req       Request
		want      replicas.Reason
	}{
		"the same use needs no second look": {req: Request{Name: shared, IDs: []string{"a::1"}}},
		"a card's first use does":           {req: Request{Name: shared, IDs: []string{"b::0"}}, want: replicas.HoldsUnknown},
		"and so does another kind":          {firstEnds: true, req: Request{Name: whole, IDs: []string{"a"}}, want: replicas.HoldsUnknown},
		"which is granted after it":         {firstEnds: true, req: Request{Name: whole, IDs: []string{"a"}, Verified: true}},
		"but not beside a reservation":      {req: Request{Name: whole, IDs: []string{"a"}, Verified: true}, want: replicas.InUse},
		"a held slot is not granted twice":  {req: Request{Name: shared, IDs: []string{"a::0"}, Verified: true}, want: replicas.InUse},
		"unless its pod passes it on":       {req: Request{Name: shared, IDs: []string{"a::0"}, Verified: true, PassedOn: true}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCore(t, everyKind, "a", "b")
			if _, refusal := c.Reserve(first); refusal != nil {
				t.Fatal(refusal)
			} else if tc.firstEnds {
				c.Release(first.Owner)
			}
			var got replicas.Reason
			if _, refusal := c.Reserve(tc.req); refusal != nil {
				got = refusal.Reason
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestASlotWithTwoHoldersIsFreeOnlyAfterBoth(t *testing.T) {
	c := newCore(t, everyKind, "a")
	h := Holder{Allocations: []Allocation{{Name: shared, IDs: []string{"a::0"}}}}
	c.Record(Update{Holders: map[Owner]Holder{"x": h, "y": h}})
	for _, step := range [][2]string{{"x", "a!"}, {"y", "a"}} {
		if c.Record(Update{Ended: []Owner{Owner(step[0])}}); list(c, whole) != step[1] {
			t.Errorf("after %s has ended, the list is %s", step[0], list(c, whole))
		}
	}
}

func TestASliceThatIsPassedOnCountsAtItsLargestSize(t *testing.T) {
	slice := func(mib int64) Allocation {
		return Allocation{Name: shared, IDs: []string{"a::0"}, Granted: true, SliceMiB: mib}
	}
	for _, containers := range [][]Allocation{{slice(3072), slice(1024)}, {slice(1024), slice(3072)}} {
		c := newCore(t, "{from: "+whole+", deviceMemory: 4Gi, offer: [{name: "+shared+", replicaMemory: 1Gi}]}", "a")
		c.Record(Update{Holders: map[Owner]Holder{"pod": {Allocations: containers}}})
		if got, want := list(c, shared), "a::0 a::1"; got != want {
			t.Errorf("after %d and %d MiB the list is %q, want %q", containers[0].SliceMiB, containers[1].SliceMiB, got, want)
		}
	}
}

func TestNoTimeEndsAHoldButItEndsTheAdvertisingOfItsCard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCore(t, everyKind, "a", "b")
		if _, refusal := c.Reserve(Request{Owner: "x", Name: memory, IDs: []string{"a::0"}, Verified: true}); refusal != nil {
			t.Fatal(refusal)
		}
		time.Sleep(time.Hour)
		c.Confirm("x")
		for _, want := range []string{"a::0 a::1 b::0! b::1!", "a::0 a::1! b::0 b::1", "a::0 a::1! b::0 b::1"} {
			if got := list(c, memory); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			time.Sleep(24 * time.Hour)
		}
	})
}

func TestADeviceThatItsVendorDropsStaysOnlyForItsPod(t *testing.T) {
	c := newCore(t, everyKind, "a", "b", "c")
	c.Record(Update{Holders: map[Owner]Holder{"x": {Allocations: []Allocation{{Name: whole, IDs: []string{"a"}}}}}})
	c.SetVendor(whole, listing("c"))
	before := list(c, whole)
	c.Record(Update{Ended: []Owner{"x"}})
	if after := list(c, whole); before != "c a!" || after != "c" || len(c.Snapshot().Devices) != 1 {
		t.Errorf("got %q and then %q", before, after)
	}
}

func TestHardwareThatHasVanishedStaysGoneThoughItsVendorListsItAgain(t *testing.T) {
	c := newCore(t, everyKind, "a", "b")
	c.SetFacts(map[string]rename.Facts{"a": {}, "b": {}}, "")
	c.SetVendor(whole, Vendor{Registered: true})
	c.SetFacts(map[string]rename.Facts{"a": {}}, "")
	if c.SetVendor(whole, listing("a", "b")); list(c, whole) != "a" || len(c.Snapshot().Problems) != 1 {
		t.Errorf("got %q, with the problems %q", list(c, whole), c.Snapshot().Problems)
	}
}

func TestACardThatIsPartitionedWhileItsVendorIsAwayIsNotReplayed(t *testing.T) {
	c := newCore(t, everyKind)
	c.SetVendor(whole, Vendor{Devices: map[string]rename.Device{"a": {Resource: whole, ID: "a", Replayable: true}}})
	before := list(c, shared)
	if c.SetFacts(map[string]rename.Facts{"a": {}, "m": {Parent: "a"}}, ""); before != "a::0 a::1" || list(c, shared) != "a::0! a::1!" {
		t.Errorf("got %q and then %q", before, list(c, shared))
	}
}

// BenchmarkLayOut gives each rule its own devices. The time for each device must not grow with the size.
func BenchmarkLayOut(b *testing.B) {
	for _, devices := range []int{5000, 50000} {
		b.Run(fmt.Sprintf("%d devices, %d rules", devices, devices/50), func(b *testing.B) {
			var rules, ids []string
			for i := range devices / 50 {
				rules = append(rules, fmt.Sprintf(`{from: "*", devices: {ids: "dev-%d-*"}, offer: [{name: x.io/n%d}]}`, i, i%8))
			}
			for i := range devices {
				ids = append(ids, fmt.Sprintf("dev-%d-%d", i/50, i%50))
			}
			c := newCore(b, strings.Join(rules, ","), ids...)
			for b.Loop() {
				c.SetLabels(nil)
			}
		})
	}
}

func TestAHoldThatLeavesTheListsAloneWakesOnlyTheViews(t *testing.T) {
	c := newCore(t, `{from: "*", offer: [{name: x.io/s, replicas: 2}]}`, "a")
	before := c.Snapshot()
	if _, refusal := c.Reserve(Request{Owner: "first", Name: shared, IDs: []string{"a::0"}, Verified: true}); refusal != nil {
		t.Fatal(refusal)
	}
	select {
	case <-before.Changed:
		t.Error("the front ends were woken")
	default:
	}
	select {
	case <-before.Updated:
	default:
		t.Error("the views were not woken")
	}
}

func TestTheSameIDInAnotherResourceIsAnotherCard(t *testing.T) {
	const other = "y.io/gpu"
	c := newCore(t, `{from: "*", offer: [{replicas: 2}]}`, "0")
	c.SetVendor(other, Vendor{Devices: map[string]rename.Device{"0": {Resource: other, ID: "0"}}, Registered: true, Answers: true})
	for i, step := range []struct {
		name, id          string
		verified, granted bool
	}{
		{name: whole, id: "0::0", verified: true, granted: true},
		{name: other, id: "0::0"}, // its first use needs a second look
		{name: other, id: "0::0", verified: true, granted: true},
		{name: whole, id: "0::1", granted: true}, // which has not changed the first card's use
	} {
		_, refusal := c.Reserve(Request{Owner: Owner(fmt.Sprint(i)), Name: step.name, IDs: []string{step.id}, Verified: step.verified})
		if granted := refusal == nil; granted != step.granted {
			t.Errorf("step %d: the refusal is %v", i, refusal)
		}
	}
}
