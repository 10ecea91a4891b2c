package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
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
	emit := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	type pair [2]string
	snap := g.Snapshot()
	held, states, perDevice := map[string]int{}, map[pair]int{}, map[pair]*slotCounts{}
	largestMiB, cordons := map[string]int64{}, 0
	entry := func(name, id string) *slotCounts {
		e := perDevice[pair{name, id}]
		if e == nil {
			if e = new(slotCounts); len(perDevice) < maxDeviceSeries {
				perDevice[pair{name, id}] = e
			}
		}
		return e
	}
	for _, u := range snap.Pool.Occupancy() {
		state := pair{u.Resource, stateOf(u)}
		if states[state]++; state[1] == "faulty" && states[state] <= maxDeviceSeries {
			emit(faulty, 1, u.Resource, u.ID)
		}
		if u.Cordoned && cordons < maxDeviceSeries {
			cordons++
			emit(cordoned, 1, u.Resource, u.ID)
		}
		for _, o := range u.Offers {
			e, free := entry(o.Name, u.ID), u.Free[o.Name]
			e.slots, e.free = o.Replicas, free
			if unit := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB); unit > 0 {
				largestMiB[o.Name] = max(largestMiB[o.Name], unit*int64(min(free, cmp.Or(o.MaxPerContainer, free))))
			}
		}
		for _, h := range u.Holds {
			held[h.Name] += h.Slots
			entry(h.Name, u.ID).held += h.Slots
		}
	}
	for key, e := range perDevice {
		emit(deviceSlots, float64(e.slots), key[:]...)
		emit(deviceHeld, float64(e.held), key[:]...)
		emit(deviceFree, float64(e.free), key[:]...)
	}
	for name, largest := range largestMiB {
		emit(largestFree, float64(largest*mib), name)
	}
	counts := snap.Pool.Counts()
	for _, name := range snap.Names() {
		listed, healthy := snap.Plan.Count(name)
		_, watched := snap.Admittable[name]
		emit(slots, float64(healthy+counts[name].Healthy), name, "healthy")
		emit(slots, float64(listed-healthy+counts[name].Listed-counts[name].Healthy), name, "unhealthy")
		emit(slotsHeld, float64(held[name]), name)
		emit(kubeletUp, one(watched || !snap.Plan.Lists(name) && snap.DriverRegistered), name)
	}
	emit(moves, float64(len(snap.Pool.Moves())))
	for resource, connected := range snap.Vendors {
		emit(vendorUp, one(connected), resource)
		for _, state := range []string{"offered", "hidden", "withheld", "faulty"} {
			emit(devices, float64(states[pair{resource, state}]), resource, state)
		}
	}
	emit(ready, one(g.Ready() == nil))
	emit(problems, float64(len(snap.Problems)))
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
