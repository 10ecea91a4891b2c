package pool

import (
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// maxDevices bounds a pool at 64 slices of devices. The scheduler looks at each device for each pod.
const maxDevices = 4096

// Withhold takes the DRA offers that cannot be made off the assignments, and says why. Unusable is
// set if the driver cannot run at all.
func Withhold(assignments []rename.Assignment, unusable error) {
	onPlugin, devices, total := map[string]bool{}, map[string]int{}, 0
	cardsOnPlugin := map[device.Key]bool{}
	for _, a := range assignments {
		for _, o := range a.Offers {
			if o.DRA {
				devices[o.Name], total = devices[o.Name]+devicesOf(&o), total+devicesOf(&o)
			} else {
				onPlugin[o.Name], cardsOnPlugin[device.KeyOf(a.Resource, a.ID)] = true, true
			}
		}
	}
	if total == 0 {
		return
	}
	why := func(a *rename.Assignment, name string) string {
		switch {
		case unusable != nil:
			return fmt.Sprintf(`rules with "via: dra" are withheld: %v`, unusable)
		case onPlugin[name]:
			return name + " is withheld from DRA: other devices of this node have that name through the device plugin API, " +
				"by another rule or by passing through; give their rule the same via, or choose another name"
		case cardsOnPlugin[device.KeyOf(a.Resource, a.ID)]:
			return a.ID + " is withheld from DRA: its card is also offered through the device plugin API, " +
				"by another rule or by passing through; give their rule the same via"
		case len(name) > api.MaxAttribute:
			return fmt.Sprintf("%s is withheld: DRA takes names of at most %d characters; shorten it", name, api.MaxAttribute)
		case total > maxDevices && devices[name] > maxDevices/len(devices):
			return fmt.Sprintf("%s is withheld: the node would publish %d devices through DRA, and may have %d; "+
				"lower replicas, or raise replicaMemory", name, total, maxDevices)
		}
		return ""
	}
	for i := range assignments {
		a := &assignments[i]
		a.Offers = slices.DeleteFunc(slices.Clone(a.Offers), func(o config.Offer) bool {
			if !o.DRA || why(a, o.Name) == "" {
				return false
			}
			a.Problems = append(slices.Clip(a.Problems), why(a, o.Name))
			return true
		})
	}
}
