package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

const (
	prefix = "share_proxy_"
	// maxDeviceSeries bounds the gauges of single devices; some plugins list thousands.
	maxDeviceSeries = 256
)

// Proxy is what the gauges are read from.
type Proxy interface {
	Snapshot() core.Snapshot
	Ready() error
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

var (
	slots       = newDesc("slots", "Slots listed to the kubelet or published through DRA, held ones included.", "resource", "health")
	slotsHeld   = newDesc("slots_held", "Slots that pods have.", "resource")
	deviceSlots = newDesc("device_slots", "Slots that the config gives a device.", "resource", "device")
	deviceHeld  = newDesc("device_slots_held", "Slots of a device that pods have.", "resource", "device")
	deviceFree  = newDesc("device_slots_free", "Slots that a device can grant now; 0 while it is faulty, cordoned or held by another kind of use.", "resource", "device")
	largestFree = newDesc("memory_largest_free_bytes", "The most memory that one container can still book on one device.", "resource")
	cordoned    = newDesc("device_cordoned", "1 for each device that an admin has taken out of service.", "vendor_resource", "device")
	devices     = newDesc("devices", "The vendors' devices, by state: offered, hidden, withheld or faulty.", "vendor_resource", "state")
	faulty      = newDesc("device_faulty", "1 for each device that is faulty or gone.", "vendor_resource", "device")
	vendorUp    = newDesc("vendor_connected", "1 while the vendor's plugin is connected.", "vendor_resource")
	kubeletUp   = newDesc("kubelet_connected", "1 while the kubelet watches the name.", "resource")
	moves       = newDesc("names_moving", "Names that wait for pods to end before they open on the other front end.")
	ready       = newDesc("ready", "1 while the readiness probe passes.")
	problems    = newDesc("problems", "Problems that share-proxy status explains.")
)

type gauges struct{ Proxy }

// slotCounts are those of one device under one name.
type slotCounts struct{ slots, held, free int }

func (gauges) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		slots, slotsHeld, deviceSlots, deviceHeld, deviceFree, largestFree, devices, faulty, cordoned,
		vendorUp, kubeletUp, moves, ready, problems,
	} {
		out <- d
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	snap := g.Snapshot()
	occupancy := snap.Pool.Occupancy()
	collectStates(out, snap, occupancy)
	collectDeviceSlots(out, occupancy)
	collectLargestFree(out, occupancy)
	collectNames(out, snap, occupancy)
	emit(out, moves, float64(len(snap.Pool.Moves())))
	emit(out, ready, one(g.Ready() == nil))
	emit(out, problems, float64(len(snap.Problems)))
}

func emit(out chan<- prometheus.Metric, d *prometheus.Desc, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

// collectStates gives the state of the vendors' plugins and of their devices.
func collectStates(out chan<- prometheus.Metric, snap core.Snapshot, occupancy []pool.Occupancy) {
	type group struct{ resource, state string }
	counts := map[group]int{}
	cordons := 0
	for _, d := range occupancy {
		g := group{resource: d.Resource, state: stateOf(d)}
		counts[g]++
		if g.state == "faulty" && counts[g] <= maxDeviceSeries {
			emit(out, faulty, 1, d.Resource, d.ID)
		}
		if d.Cordoned && cordons < maxDeviceSeries {
			cordons++
			emit(out, cordoned, 1, d.Resource, d.ID)
		}
	}
	for resource, connected := range snap.Vendors {
		emit(out, vendorUp, one(connected), resource)
		for _, state := range []string{"offered", "hidden", "withheld", "faulty"} {
			emit(out, devices, float64(counts[group{resource: resource, state: state}]), resource, state)
		}
	}
}

// collectDeviceSlots gives the slots of each device under each name.
func collectDeviceSlots(out chan<- prometheus.Metric, occupancy []pool.Occupancy) {
	type series struct{ name, device string }
	all := map[series]*slotCounts{}
	countsOf := func(key series) *slotCounts {
		counts := cmp.Or(all[key], new(slotCounts))
		if len(all) < maxDeviceSeries {
			all[key] = counts
		}
		return counts
	}
	for _, d := range occupancy {
		for _, o := range d.Offers {
			counts := countsOf(series{name: o.Name, device: d.ID})
			counts.slots = o.Replicas
			counts.free = d.Free[o.Name]
		}
		for _, h := range d.Holds {
			countsOf(series{name: h.Name, device: d.ID}).held += h.Slots
		}
	}
	for key, counts := range all {
		emit(out, deviceSlots, float64(counts.slots), key.name, key.device)
		emit(out, deviceHeld, float64(counts.held), key.name, key.device)
		emit(out, deviceFree, float64(counts.free), key.name, key.device)
	}
}

func collectLargestFree(out chan<- prometheus.Metric, occupancy []pool.Occupancy) {
	largestMiB := map[string]int64{}
	for _, d := range occupancy {
		for _, o := range d.Offers {
			unit := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB)
			if unit == 0 {
				continue
			}
			free := d.Free[o.Name]
			bookable := min(free, cmp.Or(o.MaxPerContainer, free))
			largestMiB[o.Name] = max(largestMiB[o.Name], unit*int64(bookable))
		}
	}
	for name, largest := range largestMiB {
		emit(out, largestFree, float64(largest*mib), name)
	}
}

// collectNames gives the totals of each name, over both front ends.
func collectNames(out chan<- prometheus.Metric, snap core.Snapshot, occupancy []pool.Occupancy) {
	held := map[string]int{}
	for _, d := range occupancy {
		for _, h := range d.Holds {
			held[h.Name] += h.Slots
		}
	}
	published := snap.Pool.Counts()
	for _, name := range snap.Names() {
		listed, healthy := snap.Plan.Count(name)
		listed += published[name].Listed
		healthy += published[name].Healthy
		emit(out, slots, float64(healthy), name, "healthy")
		emit(out, slots, float64(listed-healthy), name, "unhealthy")
		emit(out, slotsHeld, float64(held[name]), name)

		_, watched := snap.Admittable[name]
		servedByDRA := !snap.Plan.Lists(name) && snap.DriverRegistered
		emit(out, kubeletUp, one(watched || servedByDRA), name)
	}
}

func stateOf(u pool.Occupancy) string {
	switch {
	case u.Faulty || u.Gone || u.Refused:
		return "faulty"
	case len(u.Offers) > 0:
		return "offered"
	case len(u.Problems) > 0:
		return "withheld"
	}
	return "hidden"
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
