package pool

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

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
	stays := make(sets.Set[string], len(offered))
	for _, d := range offered {
		stays.Insert(d.Name)
	}
	retired := slices.DeleteFunc(slices.Concat(p.Retired, p.Offered), func(d Device) bool { return stays.Has(d.Name) })
	return Published{Offered: offered, Retired: retired}
}

// KeepFromPlugin marks as DRA offers those of the device plugin API whose name or card a retired
// device has. They are then not listed to the kubelet, which would count DRA's pods against them.
func (p Published) KeepFromPlugin(assignments []rename.Assignment) {
	if len(p.Retired) == 0 {
		return
	}
	busyNames := sets.New[string]()
	busyCards := sets.New[device.Key]()
	for _, d := range p.Retired {
		busyNames.Insert(d.Offer.Name)
		busyCards.Insert(d.Card())
	}
	for i := range assignments {
		a := &assignments[i]
		a.Offers = slices.Clone(a.Offers)
		for j, o := range a.Offers {
			a.Offers[j].DRA = o.DRA || busyNames.Has(o.Name) || busyCards.Has(device.KeyOf(a.Resource, a.ID))
		}
	}
}
