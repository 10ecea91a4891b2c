package dra

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

const (
	// shareCounter is a card's one counter. It starts at 1, and a quarter of the card takes 250m.
	shareCounter = "share"
	// slotsCapacity names the capacity of a device under requireDistinct.
	slotsCapacity = "slots"
	taintKey      = api.Driver + "/unavailable"
)

// Slices lays the entries out as a pool's slices: first the cards' counters, and then the devices.
// The devices of one name keep their order, which is the one in which the scheduler allocates them.
func Slices(entries []pool.Entry) []resourceslice.Slice {
	var all []resourceslice.Slice
	for chunk := range slices.Chunk(counterSets(entries), resourceapi.ResourceSliceMaxCounterSets) {
		all = append(all, resourceslice.Slice{SharedCounters: chunk})
	}
	devices := describeAll(interleave(entries))
	for chunk := range slices.Chunk(devices, resourceapi.ResourceSliceMaxDevicesWithAdvancedFeatures) {
		all = append(all, resourceslice.Slice{Devices: chunk})
	}
	return all
}

// interleave returns the first entry of each name, then the second of each, and so on.
//
// For each pod and node, the scheduler runs the class's selector on one free device after another until
// one fits. With the names in blocks, a pod that asks for the last name would pay for all the other devices.
func interleave(entries []pool.Entry) []pool.Entry {
	var rounds [][]pool.Entry
	nextRound := map[string]int{}
	for _, e := range entries {
		round := nextRound[e.Offer.Name]
		nextRound[e.Offer.Name]++
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], e)
	}
	return slices.Concat(rounds...)
}

// counterSets returns one counter set for each card, sorted by name.
func counterSets(entries []pool.Entry) []resourceapi.CounterSet {
	var counters []resourceapi.CounterSet
	seen := sets.New[device.Key]()
	for _, e := range entries {
		if !seen.Has(e.Card()) {
			seen.Insert(e.Card())
			counters = append(counters, resourceapi.CounterSet{Name: e.Counter(), Counters: share(pool.Whole)})
		}
	}
	slices.SortFunc(counters, func(a, b resourceapi.CounterSet) int { return strings.Compare(a.Name, b.Name) })
	return counters
}

func share(billionths int64) map[string]resourceapi.Counter {
	return map[string]resourceapi.Counter{shareCounter: {Value: *resource.NewScaledQuantity(billionths, resource.Nano)}}
}

// describeAll describes the entries and adds their PCIe roots, which it reads from sysfs once for each address.
func describeAll(entries []pool.Entry) []resourceapi.Device {
	devices := make([]resourceapi.Device, 0, len(entries))
	roots := map[string]*deviceattribute.DeviceAttribute{}
	for _, e := range entries {
		root, known := roots[e.Facts.PCIAddress]
		if !known {
			root = pcieRoot(e.Facts.PCIAddress)
			roots[e.Facts.PCIAddress] = root
		}
		d := describe(e)
		if root != nil {
			d.Attributes[root.Name] = root.Value
		}
		devices = append(devices, d)
	}
	return devices
}

// pcieRoot returns nil if the address is empty, or sysfs does not show its root.
func pcieRoot(address string) *deviceattribute.DeviceAttribute {
	if address == "" {
		return nil
	}
	root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(address)
	if err != nil {
		return nil
	}
	return &root
}

// describe returns the entry as a device of a ResourceSlice.
func describe(e pool.Entry) resourceapi.Device {
	d := resourceapi.Device{
		Name:             e.Name,
		Attributes:       attributes(&e.Device),
		ConsumesCounters: []resourceapi.DeviceCounterConsumption{{CounterSet: e.Counter(), Counters: share(e.Share)}},
	}
	if e.ForMany() {
		d.AllowMultipleAllocations = new(true)
		d.Capacity = capacity(&e.Offer)
	}
	if e.Taint != "" {
		d.Taints = []resourceapi.DeviceTaint{{Key: taintKey, Value: string(e.Taint), Effect: resourceapi.DeviceTaintEffectNoSchedule}}
	}
	return d
}

// attributes sets every attribute of the driver's own domain, even where its value is unknown. A claim
// whose selector reads a missing attribute would fail on every node.
func attributes(d *pool.Device) map[resourceapi.QualifiedName]resourceapi.DeviceAttribute {
	text := func(s string) resourceapi.DeviceAttribute {
		return resourceapi.DeviceAttribute{StringValue: new(strings.ToValidUTF8(s[:min(len(s), api.MaxAttribute)], ""))}
	}
	number := func(n int64) resourceapi.DeviceAttribute { return resourceapi.DeviceAttribute{IntValue: &n} }
	all := map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
		api.ResourceAttribute: text(d.Offer.Name),
		api.IDAttribute:       text(d.ID),
		"product":             text(d.Facts.Product),
		"pciModel":            text(d.Facts.PCIModel),
		api.MemoryAttribute:   number(d.SizeMiB),
		"index":               number(-1),
		"numaNode":            number(-1),
	}
	if d.Facts.Index != nil {
		all["index"] = number(int64(*d.Facts.Index))
	}
	if len(d.NUMA) == 1 && d.NUMA[0] >= 0 {
		all["numaNode"] = number(d.NUMA[0])
		all[deviceattribute.StandardDeviceAttributeNUMANode] = number(d.NUMA[0])
	}
	if d.Facts.PCIAddress != "" {
		all[deviceattribute.StandardDeviceAttributePCIBusID] = text(d.Facts.PCIAddress)
	}
	return all
}

// capacity returns what several claims can take of one device: slots, one at a time, or memory in steps of the unit.
func capacity(o *config.Offer) map[resourceapi.QualifiedName]resourceapi.DeviceCapacity {
	if o.MemoryUnitMiB == 0 {
		one := resource.NewQuantity(1, resource.DecimalSI)
		return map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{slotsCapacity: {
			Value:         *resource.NewQuantity(int64(o.Replicas), resource.DecimalSI),
			RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: one, ValidValues: []resource.Quantity{*one}},
		}}
	}
	units := func(n int) *resource.Quantity {
		return resource.NewQuantity(int64(n)*o.MemoryUnitMiB<<20, resource.BinarySI)
	}
	allowed := &resourceapi.CapacityRequestPolicyRange{Min: units(1)}
	if o.Replicas > 1 { // the API server refuses a step that leads past the capacity
		allowed.Step = units(1)
	}
	if o.MaxPerContainer > 0 {
		allowed.Max = units(min(o.MaxPerContainer, o.Replicas))
	}
	return map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{api.MemoryCapacity: {
		Value:         *units(o.Replicas),
		RequestPolicy: &resourceapi.CapacityRequestPolicy{Default: units(1), ValidRange: allowed},
	}}
}
