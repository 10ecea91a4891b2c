package pool

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Published is the devices of a node's slices. It is read-only.
type Published struct {
	// Offered are those of the config. Retired are those of an earlier one, which a claim may still have.
	Offered, Retired []Device
}

// All returns the offered devices and then the retired ones.
func (p Published) All() []Device { return slices.Concat(p.Offered, p.Retired) }

// Next returns what is published once the offered devices are these. Those that go are retired.
func (p Published) Next(offered []Device) Published {
	stays := make(map[string]bool, len(offered))
	for _, d := range offered {
		stays[d.Name] = true
	}
	return Published{offered, slices.DeleteFunc(slices.Concat(p.Retired, p.Offered), func(d Device) bool { return stays[d.Name] })}
}

// KeepFromPlugin marks as DRA offers those of the device plugin API whose name or card a retired
// device has. They are then not listed to the kubelet, which would count DRA's pods against them.
func (p Published) KeepFromPlugin(assignments []rename.Assignment) {
	if len(p.Retired) == 0 {
		return
	}
	busyNames, busyCards := map[string]bool{}, map[device.Key]bool{}
	for _, d := range p.Retired {
		busyNames[d.Offer.Name], busyCards[d.Card()] = true, true
	}
	for i := range assignments {
		a := &assignments[i]
		a.Offers = slices.Clone(a.Offers)
		for j, o := range a.Offers {
			a.Offers[j].DRA = o.DRA || busyNames[o.Name] || busyCards[device.KeyOf(a.Resource, a.ID)]
		}
	}
}
