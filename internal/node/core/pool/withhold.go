package pool

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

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
	offers := countOffers(assignments)
	if offers.totalDevices == 0 {
		return
	}
	WithholdEach(assignments, func(a *rename.Assignment, o config.Offer) string { return offers.whyWithheld(a, o, unusable) })
}

// WithholdEach takes off the assignments each offer for which whyNot gives a reason, and adds that to the device's problems.
func WithholdEach(assignments []rename.Assignment, whyNot func(*rename.Assignment, config.Offer) string) {
	for i := range assignments {
		a := &assignments[i]
		var kept []config.Offer
		for _, o := range a.Offers {
			why := whyNot(a, o)
			if why == "" {
				kept = append(kept, o)
			} else {
				a.Problems = append(slices.Clip(a.Problems), why)
			}
		}
		a.Offers = kept
	}
}

// nodeOffers sums up what a node offers through each front end.
type nodeOffers struct {
	pluginNames sets.Set[string]
	pluginCards sets.Set[device.Key]
	// devices counts, by name, the devices that DRA would publish.
	devices      map[string]int
	totalDevices int
}

func countOffers(assignments []rename.Assignment) nodeOffers {
	n := nodeOffers{pluginNames: sets.New[string](), pluginCards: sets.New[device.Key](), devices: map[string]int{}}
	for _, a := range assignments {
		for _, o := range a.Offers {
			if o.DRA {
				n.devices[o.Name] += devicesOf(&o)
				n.totalDevices += devicesOf(&o)
			} else {
				n.pluginNames.Insert(o.Name)
				n.pluginCards.Insert(device.KeyOf(a.Resource, a.ID))
			}
		}
	}
	return n
}

// whyWithheld returns "" for an offer that can be made.
func (n nodeOffers) whyWithheld(a *rename.Assignment, o config.Offer, unusable error) string {
	switch {
	case !o.DRA:
		return ""
	case unusable != nil:
		return fmt.Sprintf(`rules with "via: dra" are withheld: %v`, unusable)
	case n.pluginNames.Has(o.Name):
		return o.Name + " is withheld from DRA: other devices of this node have that name through the device plugin API, " +
			"by another rule or by passing through; give their rule the same via, or choose another name"
	case n.pluginCards.Has(device.KeyOf(a.Resource, a.ID)):
		return a.ID + " is withheld from DRA: its card is also offered through the device plugin API, " +
			"by another rule or by passing through; give their rule the same via"
	case len(o.Name) > api.MaxAttribute:
		return fmt.Sprintf("%s is withheld: DRA takes names of at most %d characters; shorten it", o.Name, api.MaxAttribute)
	case n.totalDevices > maxDevices && n.devices[o.Name] > maxDevices/len(n.devices):
		return fmt.Sprintf("%s is withheld: the node would publish %d devices through DRA, and may have %d; "+
			"lower replicas, or raise replicaMemory", o.Name, n.totalDevices, maxDevices)
	}
	return ""
}
