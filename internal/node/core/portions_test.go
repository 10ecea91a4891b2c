package core

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

func TestWhatAPodHoldsOfAPhysicalCard(t *testing.T) {
	const gib = 1 << 20 // in KiB
	const address = "0000:03:00.0"
	t4 := map[string]rename.Facts{"GPU-a": {MemoryMiB: 16384}}
	mig := func(mib int64) rename.Facts { return rename.Facts{Parent: "GPU-a", MemoryMiB: mib} }
	amd := func(mib int64) rename.Facts { return rename.Facts{PCIAddress: address, MemoryMiB: mib} }
	for name, tc := range map[string]struct {
		rule    string
		devices []string
		facts   map[string]rename.Facts
		held    Allocation
		want    Holding
	}{
		"a whole card": {
			`offer: [{name: x.io/g}]`, []string{"GPU-a"}, t4,
			Allocation{IDs: []string{"GPU-a"}}, Holding{Cards: 1, KiB: 16 * gib},
		},
		"two of four replicas": {
			`offer: [{name: x.io/g, replicas: 4}]`, []string{"GPU-a"}, t4,
			Allocation{IDs: []string{"GPU-a::0", "GPU-a::1"}, ShareKiB: []int64{4 * gib, 4 * gib}}, Holding{Cards: 0.5, KiB: 8 * gib},
		},
		"a replica counts as it was granted": {
			`offer: [{name: x.io/g, replicas: 8}]`, []string{"GPU-a"}, t4,
			Allocation{IDs: []string{"GPU-a::0"}, ShareKiB: []int64{4 * gib}}, Holding{Cards: 0.25, KiB: 4 * gib},
		},
		"memory is a part of what the rule offers": {
			`deviceMemory: 32Gi, offer: [{name: x.io/g, memoryUnit: 8Gi}]`, []string{"GPU-a"}, t4,
			Allocation{IDs: []string{"GPU-a::0"}, UnitMiB: 8192}, Holding{Cards: 0.25, KiB: 8 * gib},
		},
		"a replica of a card of unknown size": {
			`offer: [{name: x.io/g, replicas: 5}]`, []string{"GPU-a"}, nil,
			Allocation{IDs: []string{"GPU-a::0"}}, Holding{Cards: 0.2, Unsized: true},
		},
		"a MIG device, on a card that is not all in use": {
			`offer: [{name: x.io/g}]`, []string{"MIG-1", "MIG-2"}, map[string]rename.Facts{"GPU-a": {MemoryMiB: 40960}, "MIG-1": mig(5120), "MIG-2": mig(20480)},
			Allocation{IDs: []string{"MIG-1"}}, Holding{Cards: 0.125, KiB: 5 * gib},
		},
		"a MIG device that NVML has not described": {
			`offer: [{name: x.io/g}]`, []string{"MIG-1"}, nil,
			Allocation{IDs: []string{"MIG-1"}}, Holding{Unsized: true},
		},
		"one of two compute instances that report the same memory": {
			`offer: [{name: x.io/g}]`, []string{"MIG-1", "MIG-2"}, map[string]rename.Facts{"GPU-a": {MemoryMiB: 40960}, "MIG-1": mig(40960), "MIG-2": mig(40960)},
			Allocation{IDs: []string{"MIG-1"}}, Holding{Cards: 0.5, KiB: 40 * gib},
		},
		"one of two partitions": {
			`offer: [{name: x.io/g}]`, []string{address, "amdgpu_xcp_1"}, map[string]rename.Facts{address: amd(8192), "amdgpu_xcp_1": amd(8192)},
			Allocation{IDs: []string{"amdgpu_xcp_1"}}, Holding{Cards: 0.5, KiB: 8 * gib},
		},
		"one of two partitions of unknown size": {
			`offer: [{name: x.io/g}]`, []string{address, "amdgpu_xcp_1"}, map[string]rename.Facts{address: amd(0), "amdgpu_xcp_1": amd(0)},
			Allocation{IDs: []string{"amdgpu_xcp_1"}}, Holding{Cards: 0.5, Unsized: true},
		},
		"one of a vendor's own two shares": {
			`offer: [{name: x.io/g}]`, []string{"GPU-a::0", "GPU-a::1"}, t4,
			Allocation{IDs: []string{"GPU-a::1"}}, Holding{Cards: 0.5, KiB: 8 * gib},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCore(t, `{from: "*", `+tc.rule+`}`, tc.devices...)
			c.SetFacts(tc.facts, "")
			tc.held.Name = "x.io/g"
			tc.held.Granted = true
			c.Record(Update{Holders: map[Owner]Holder{"pod": {UID: "pod", Allocations: []Allocation{tc.held}}}})
			_, books := c.Books(nil)
			var got []Holding
			for _, card := range books.Cards {
				for _, account := range card.Accounts {
					got = append(got, account.Holding)
				}
			}
			if diff := cmp.Diff([]Holding{tc.want}, got, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
