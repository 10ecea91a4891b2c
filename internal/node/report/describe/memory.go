package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/pkg/rename"
)

// MemoryNotes names the memory that rounding leaves unused, and that which is offered but not there.
func MemoryNotes(devices []rename.Assignment) (notes []string) {
	for _, u := range devices {
		if detected := u.Facts.MemoryMiB; detected > 0 && u.SizeMiB > detected {
			notes = append(notes, fmt.Sprintf("rules[%d].deviceMemory is %d MiB, but the device has %d; pods can book memory that is not there",
				u.Rule, u.SizeMiB, detected))
		}
		for _, o := range u.Offers {
			// Under DRA, another offer's replicas can take what slices leave.
			mixes := o.DRA && o.ReplicaMemoryMiB > 0 && len(u.Offers) > 1
			if unit := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB); unit > 0 && u.SizeMiB%unit > 0 && !mixes {
				notes = append(notes, fmt.Sprintf("%s leaves %d MiB unused on each device of %d MiB, which holds %d; a smaller unit leaves less",
					o.Name, u.SizeMiB%unit, u.SizeMiB, o.Replicas))
			}
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

// From Kubernetes 1.36 the kubelet searches all held IDs, under its lock, for each ID whose health
// changes. A memory grant can close the units of one card and open those of another.
const (
	// costPerPair was measured on a copy of that search, at 6,500 and 20,000 units.
	costPerPair = 36 * time.Nanosecond
	maxStall    = 100 * time.Millisecond
)

// StallNotes names the memory offers whose unit is so fine that it would stall the kubelet.
func StallNotes(devices []rename.Assignment) (notes []string) {
	type units struct{ mib, largest, total int64 }
	byName := map[string]units{}
	for _, d := range devices {
		for _, o := range d.Offers {
			if o.MemoryUnitMiB > 0 && !o.DRA {
				u := byName[o.Name]
				n := int64(o.Replicas)
				byName[o.Name] = units{mib: o.MemoryUnitMiB, largest: max(u.largest, n), total: u.total + n}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		u := byName[name]
		stall := func(mib int64) time.Duration {
			return time.Duration(2*(u.largest*u.mib/mib)*(u.total*u.mib/mib)) * costPerPair
		}
		if stall(u.mib) <= maxStall {
			continue
		}
		enough := int64(1)
		for enough < u.mib || stall(enough) > maxStall {
			enough *= 2
		}
		notes = append(notes, fmt.Sprintf("%s has %d units of %d MiB, which on a busy node can stall a kubelet of 1.36 or later "+
			"for about %v at each admission; use a memoryUnit of %dMi or more", name, u.total, u.mib, stall(u.mib).Round(maxStall), enough))
	}
	return notes
}
