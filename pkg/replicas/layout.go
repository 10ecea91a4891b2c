package replicas

import (
	"fmt"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// layout is the part of a plan that holds do not change.
type layout struct {
	devices []rename.Assignment
	byID    map[string][]int // several vendor resources may use one ID
	offered map[string]*offering
	cards   map[string]*card
}

// offering is the devices that feed one name.
type offering struct {
	feeds []feed
	byID  map[string]int // into feeds
	// packed is set for memory that any of the feeds offers with policy: packed.
	packed bool
}

type feed struct {
	device int
	offer  *config.Offer
}

func newLayout(assignments []rename.Assignment) *layout {
	l := &layout{devices: slices.Clone(assignments), byID: make(map[string][]int, len(assignments))}
	for i, d := range l.devices {
		l.byID[d.ID] = append(l.byID[d.ID], i)
	}
	l.findCards()
	l.index()
	for _, check := range []func(string, *offering) map[int]string{l.mixedUnits, l.collisions, l.oversized} {
		withheld := false
		for _, name := range slices.Sorted(maps.Keys(l.offered)) {
			for dev, why := range check(name, l.offered[name]) {
				l.withhold(dev, name, why)
				withheld = true
			}
		}
		if withheld {
			l.index()
		}
	}
	return l
}

func (l *layout) index() {
	l.offered = map[string]*offering{}
	for i, d := range l.devices {
		for j, offer := range d.Offers {
			if offer.DRA {
				continue
			}
			o := l.offered[offer.Name]
			if o == nil {
				o = &offering{byID: map[string]int{}}
				l.offered[offer.Name] = o
			}
			o.packed = o.packed || (offer.Packed && offer.MemoryUnitMiB > 0)
			o.byID[d.ID] = len(o.feeds)
			o.feeds = append(o.feeds, feed{device: i, offer: &d.Offers[j]})
		}
	}
}

// withhold takes one offer off a device, leaving the caller's slices as they were.
func (l *layout) withhold(dev int, name, why string) {
	d := &l.devices[dev]
	d.Offers = slices.DeleteFunc(slices.Clone(d.Offers), func(o config.Offer) bool { return o.Name == name })
	d.Problems = append(slices.Clip(d.Problems), why)
}

// mixedUnits finds what only a node can show: {product}, or a vendor's own name, leading to a name
// that also stands for memory. The smallest unit stays, so devices win over memory.
func (l *layout) mixedUnits(name string, o *offering) map[int]string {
	unit := o.feeds[0].offer.MemoryUnitMiB
	for _, f := range o.feeds {
		unit = min(unit, f.offer.MemoryUnitMiB)
	}
	withheld := map[int]string{}
	for _, f := range o.feeds {
		if f.offer.MemoryUnitMiB != unit {
			withheld[f.device] = fmt.Sprintf("rules[%d] has its memory offer withheld: other devices are listed as %s "+
				"with another meaning; choose another name", l.devices[f.device].Rule, name)
		}
	}
	return withheld
}

// collisions finds devices whose slots the kubelet could not tell apart. Both sides are withheld,
// so that an ID never moves from one device to another.
func (l *layout) collisions(name string, o *offering) map[int]string {
	withheld := map[int]string{}
	for _, f := range o.feeds {
		d := l.devices[f.device]
		other := o.feeds[o.byID[d.ID]]
		if base, _, ok := splitID(d.ID); other == f && ok && f.offer.Exclusive() {
			if i, found := o.byID[base]; found && !o.feeds[i].offer.Exclusive() {
				other = o.feeds[i]
			}
		}
		if other != f {
			e := l.devices[other.device]
			why := fmt.Sprintf("device %q of %s and device %q of %s are withheld from %s, where their IDs collide; "+
				"offer them under different names", d.ID, d.Resource, e.ID, e.Resource, name)
			withheld[f.device] = why
			withheld[other.device] = why
		}
	}
	return withheld
}

// find returns the feed whose device an ID belongs to, even if its offer is now of another kind.
func (o *offering) find(id string) (i, index int, ok bool) {
	if o == nil {
		return 0, 0, false
	}
	base, index, split := splitID(id)
	var shared int
	var hasBase bool
	if split {
		shared, hasBase = o.byID[base]
	}
	if hasBase && !o.feeds[shared].offer.Exclusive() {
		return shared, index, true
	}
	if whole, found := o.byID[id]; found {
		return whole, bare, true
	}
	return shared, index, hasBase
}
