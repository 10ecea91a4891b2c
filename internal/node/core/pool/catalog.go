package pool

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Taint says why a device takes no new claim. Its text is the value of the device's taint.
type Taint string

// The taints. None of them evicts a pod.
const (
	Retired      Taint = "retired"       // the config no longer has the device
	Unhealthy    Taint = "unhealthy"     // its card is faulty, or its vendor refuses it
	Cordoned     Taint = "cordoned"      // an admin has taken its card out of service
	VendorAway   Taint = "vendor-away"   // its vendor cannot be reached, and nothing can be replayed
	HoldsUnknown Taint = "holds-unknown" // what pods hold through the device plugin API has not been read
	Moving       Taint = "moving"        // its name or its card is still in use through the device plugin API
	Shrunk       Taint = "shrunk"        // retired slices of its card take too small a share of what is left
	NotReady     Taint = "not-ready"     // the driver cannot prepare a claim for it
)

// Entry is a published device as it stands now.
type Entry struct {
	Device
	Taint Taint // empty if it may take a claim
	// Source is the vendor's device, or nil if no vendor lists it.
	Source *replicas.Occupancy
}

// Catalog is every published device, in the order of the slices. It is read-only.
type Catalog struct {
	Entries []Entry
	byName  map[string]*Entry
	plugin  Plugin
	// pluginHolds are by card.
	pluginHolds map[device.Key][]replicas.Hold
	// pluginOccupancy has only the holds of the device plugin front end. It returns the same read-only value each time.
	pluginOccupancy func() []Occupancy
}

// Plugin is the state of the device plugin front end.
type Plugin struct {
	Plan       *replicas.Plan
	HoldsKnown bool
	// Registered has the names that the kubelet still watches, or will again because pods hold them.
	Registered sets.Set[string]
	// PodUID returns the UID of a hold's pod, or "" if that is not known. It may be nil.
	PodUID func(replicas.Hold) string
}

// NewCatalog decides which taint, if any, each published device has.
func NewCatalog(published Published, plugin Plugin) *Catalog {
	c := &Catalog{plugin: plugin, pluginOccupancy: sync.OnceValue(plugin.occupancy)}
	if len(published.Offered)+len(published.Retired) == 0 {
		return c
	}
	c.byName = map[string]*Entry{}
	c.pluginHolds = map[device.Key][]replicas.Hold{}
	sources := map[device.Ref]*replicas.Occupancy{}
	listed := plugin.Plan.Occupancy()
	for i := range listed {
		source := &listed[i]
		sources[device.Ref{Resource: source.Resource, ID: source.ID}] = source
		card := device.KeyOf(source.Resource, source.ID)
		c.pluginHolds[card] = append(c.pluginHolds[card], source.Holds...)
	}
	slicedMiB := map[device.Key]int64{}
	for _, d := range published.Retired {
		if d.Offer.ReplicaMemoryMiB > 0 {
			slicedMiB[d.Card()] = max(slicedMiB[d.Card()], d.SizeMiB)
		}
	}
	c.Entries = make([]Entry, 0, len(published.Offered)+len(published.Retired))
	for i, d := range published.All() {
		e := Entry{Device: d, Taint: Retired, Source: sources[d.Ref()]}
		if i < len(published.Offered) {
			e.Taint = c.taintOf(&e, slicedMiB[d.Card()])
		}
		c.Entries = append(c.Entries, e)
	}
	for i, e := range c.Entries {
		c.byName[e.Name] = &c.Entries[i]
	}
	return c
}

// TaintNotReady taints the chosen devices that have no taint yet. It is only for a catalog that has not been shared.
func (c *Catalog) TaintNotReady(chosen func(*Device) bool) {
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Taint == "" && chosen(&e.Device) {
			e.Taint = NotReady
		}
	}
}

// taintOf returns the taint of an offered device. SlicedMiB is the size that its card had when it was cut into
// the slices that are now retired.
func (c *Catalog) taintOf(e *Entry, slicedMiB int64) Taint {
	name := e.Offer.Name
	switch {
	case e.Source.Faulty || e.Source.Refused:
		return Unhealthy
	case e.Source.Cordoned:
		return Cordoned
	case e.lacksVendor():
		return VendorAway
	case !c.plugin.HoldsKnown:
		return HoldsUnknown
	case len(c.pluginHolds[e.Card()]) > 0 || c.plugin.Plan.Lists(name) || c.plugin.Registered.Has(name):
		return Moving
	case slicedMiB > e.SizeMiB:
		return Shrunk
	}
	return ""
}

// lacksVendor reports whether neither the vendor's plugin nor a kept reply can answer for the device.
func (e *Entry) lacksVendor() bool {
	if e.Source == nil || e.Source.Gone {
		return true
	}
	canReplay := e.Source.Replayable && !e.Offer.Exclusive()
	return e.Source.Away && !canReplay
}

// Lookup returns the published device of that name, or nil.
func (c *Catalog) Lookup(name string) *Entry { return c.byName[name] }
