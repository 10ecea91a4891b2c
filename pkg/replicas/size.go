package replicas

import (
	"fmt"
	"sort"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/share-proxy/share-proxy/internal/device"
)

// maxListBytes is the largest message that the kubelet reads. A longer one ends its stream.
const maxListBytes = 4 << 20

// oversized withholds a whole name whose list could pass the kubelet's limit.
func (l *layout) oversized(name string, o *offering) map[int]string {
	if l.fits(o, func(f feed) int { return f.offer.Replicas }) {
		return nil
	}
	why := fmt.Sprintf("%s is withheld: its list could pass the 4 MiB that the kubelet reads; %s", name, l.adviseOnSize(o))
	withheld := map[int]string{}
	for _, f := range o.feeds {
		withheld[f.device] = why
	}
	return withheld
}

// fits reports whether a name's list would fit if each device had count slots.
func (l *layout) fits(o *offering, count func(feed) int) bool {
	size := 0
	slots := 0
	for _, f := range o.feeds {
		size += l.listBytes(f, count(f))
		slots += count(f)
	}
	if o.packed {
		size = slotBytes(device.PackedStem, nil, slots, false)
	}
	return size <= maxListBytes
}

// adviseOnSize says how to make a list fit.
func (l *layout) adviseOnSize(o *offering) string {
	if first := o.feeds[0].offer; first.MemoryUnitMiB > 0 || first.ReplicaMemoryMiB > 0 {
		key := "memoryUnit"
		if first.ReplicaMemoryMiB > 0 {
			key = "replicaMemory"
		}
		unit := sort.Search(1<<30, func(unit int) bool {
			return unit > 0 && l.fits(o, func(f feed) int { return int(l.devices[f.device].SizeMiB) / unit })
		})
		return fmt.Sprintf("the smallest %s that fits is %dMi", key, unit)
	}
	most := sort.Search(maxListBytes, func(n int) bool {
		return !l.fits(o, func(f feed) int { return min(n+1, f.offer.Replicas) })
	})
	if most > 0 {
		return fmt.Sprintf("the most that fits is replicas: %d", most)
	}
	return "offer its devices under several names"
}

// listBytes is the encoded size of count slots of a device when all are unhealthy, the worst case.
func (l *layout) listBytes(f feed, count int) int {
	d := &l.devices[f.device]
	return slotBytes(d.ID, d.NUMA, count, count == 1 && f.offer.MemoryUnitMiB+f.offer.ReplicaMemoryMiB == 0)
}

func slotBytes(id string, numa []int64, count int, exclusive bool) (size int) {
	field := func(n int) int { return 1 + protowire.SizeBytes(n) }
	rest := field(len("Unhealthy"))
	if len(numa) > 0 {
		topology := 0
		for _, node := range numa {
			if node == 0 { // the default value is left out
				topology += field(0)
			} else {
				topology += field(1 + protowire.SizeVarint(uint64(node)))
			}
		}
		rest += field(topology)
	}
	if exclusive {
		return field(field(len(id)) + rest)
	}
	// The indexes from ≤ i < to have the same number of digits.
	from := 0
	to := 10
	for digits := 1; from < count; digits++ {
		size += (min(to, count) - from) * field(field(len(id)+len(device.Separator)+digits)+rest)
		from = to
		to *= 10
	}
	return size
}
