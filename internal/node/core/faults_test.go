package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

func sick(ids ...string) Vendor {
	v := listing(ids...)
	for id, d := range v.Devices {
		d.Faulty = true
		v.Devices[id] = d
	}
	return v
}

func TestAFaultNamesItsCardOnceAndItsCause(t *testing.T) {
	t4 := map[string]rename.Facts{"GPU-a": {Index: new(1), Product: "Tesla T4", PCIModel: "10de:1eb8", PCIAddress: "0000:03:00.0"}}
	away := listing("GPU-a")
	away.Registered, away.Answers = false, false
	for name, tc := range map[string]struct {
		vendor Vendor
		facts  map[string]rename.Facts
		want   string
	}{
		"a healthy card":             {listing("GPU-a"), t4, ""},
		"an unhealthy one":           {sick("GPU-a"), t4, "device GPU-a (index 1, Tesla T4, 0000:03:00.0) takes no new pod: the vendor's plugin for x.io/gpu reports it unhealthy"},
		"the shares of one card":     {sick("card1-0", "card1-1"), t4, "device card1 takes no new pod"},
		"one that NVML has lost":     {listing("GPU-a"), nil, "NVML or sysfs no longer shows it"},
		"a change of the MIG layout": {away, nil, ""},
	} {
		c := newCore(t, everyKind)
		c.SetFacts(t4, "")
		c.SetVendor(whole, tc.vendor)
		c.SetFacts(tc.facts, "")
		snap := c.Snapshot()
		if got := strings.Join(snap.Faults, "\n"); len(snap.Faults) != min(1, len(tc.want)) || !strings.Contains(got, tc.want) ||
			got != "" && !slices.Contains(snap.Problems, got) {
			t.Errorf("%s: got the faults %q and the problems %q, want %q in both", name, got, snap.Problems, tc.want)
		}
	}
}

func TestManyFaultsAreCounted(t *testing.T) {
	var ids []string
	for i := range maxFaults + 5 {
		ids = append(ids, fmt.Sprint("d", i))
	}
	c := newCore(t, everyKind)
	c.SetVendor(whole, sick(ids...))
	if faults := c.Snapshot().Faults; len(faults) != maxFaults+1 || !strings.HasPrefix(faults[0], "5 more devices are faulty") {
		t.Errorf("got %q", faults)
	}
}
