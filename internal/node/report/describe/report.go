// Package describe turns the state of a node into what people and scripts read: the report of
// share-proxy status, with its notes on the config, and the Node's summary.
package describe

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Report describes both front ends. Lists are empty rather than nil, for those who read the JSON.
func Report(plan *replicas.Plan, dra pool.Pool) status.Report {
	r := status.Report{Resources: []status.Resource{}, Devices: []status.Device{}, Problems: []string{}, Notes: []string{}, Refusals: []status.Refusal{}}
	viaDRA := dra.Offers()
	claims := dra.ClaimsByDevice()
	used := map[string]int{} // through the device plugin API
	for _, u := range dra.Occupancy() {
		for _, h := range u.Holds {
			if !h.DRA {
				used[h.Name] += h.Slots
			}
		}
		d := describeDevice(u, viaDRA)
		d.Claims = claims[device.Ref{Resource: u.Resource, ID: u.ID}]
		r.Devices = append(r.Devices, d)
		r.Problems = append(r.Problems, u.Problems...)
	}
	r.AddProblems()
	index := func(d status.Device) int { return *cmp.Or(d.Index, new(len(r.Devices)+1000)) }
	slices.SortStableFunc(r.Devices, func(a, b status.Device) int { return cmp.Compare(index(a), index(b)) })
	for _, name := range plan.Names() {
		listed, healthy := plan.Count(name)
		r.Resources = append(r.Resources, status.Resource{Name: name, Capacity: listed, Allocatable: healthy, Used: used[name]})
	}
	for name, c := range dra.Counts() {
		r.Resources = append(r.Resources, status.Resource{Name: name, Capacity: c.Listed, Allocatable: c.Healthy, Used: c.Held, Via: status.ViaDRA})
	}
	slices.SortStableFunc(r.Resources, func(a, b status.Resource) int { return cmp.Compare(a.Name, b.Name) })
	r.Notes = append(r.Notes, dra.Moves()...)
	return r
}

func describeDevice(u pool.Occupancy, viaDRA sets.Set[pool.OfferKey]) status.Device {
	f := u.Facts
	ruleWithholds := u.Rule >= 0 && len(u.Problems) > 0
	cannotPassThrough := !u.Gone && u.Rule < 0 && len(u.Offers) == 0
	d := status.Device{
		Resource:   u.Resource,
		ID:         u.ID,
		Index:      f.Index,
		Product:    f.Product,
		MIGProfile: f.MIGProfile,
		PCIModel:   f.PCIModel,
		PCIAddress: f.PCIAddress,
		MemoryMiB:  u.SizeMiB,
		Parent:     f.Parent,
		ShareOf:    u.ShareOf,
		Health:     health(u),
		Cordoned:   u.Cordoned,
		Withheld:   ruleWithholds || cannotPassThrough,
		Offers:     []status.Offer{},
	}
	if u.Rule >= 0 {
		d.Rule = &u.Rule
	}
	for _, o := range u.Offers {
		d.Offers = append(d.Offers, describeOffer(o, u))
		if viaDRA.Has(pool.OfferKey{Resource: u.Resource, ID: u.ID, Name: o.Name}) {
			d.Offers[len(d.Offers)-1].Via = status.ViaDRA
		}
	}
	for _, h := range u.Holds {
		if !slices.ContainsFunc(d.Offers, func(o status.Offer) bool { return o.Name == h.Name }) {
			d.Offers = append(d.Offers, status.Offer{Name: h.Name, Kind: status.Retired, UnitMiB: h.UnitMiB})
		}
	}
	for i := range d.Offers {
		o := &d.Offers[i]
		o.Pods = podsOf(u.Holds, o.Name)
		for _, p := range o.Pods {
			o.Used += p.Slots
		}
	}
	return d
}

// describeOffer leaves out the front end and the pods.
func describeOffer(o config.Offer, u pool.Occupancy) status.Offer {
	s := status.Offer{
		Name:         o.Name,
		Kind:         string(device.KindOf(!o.Exclusive(), o.MemoryUnitMiB, o.ReplicaMemoryMiB)),
		UnitMiB:      cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB),
		Slots:        o.Replicas,
		Free:         u.Free[o.Name],
		LimitPercent: o.MemoryLimitPercent,
	}
	switch {
	case o.MemoryLimitPercent == 0:
	case u.Facts.DriverLimits:
		s.LimitHeldBy = status.HeldByDriver
	default: // an offer that allows no kill would have been withheld
		s.LimitHeldBy = status.HeldByKill
		s.LimitReason = u.Facts.WhyNoLimit
	}
	switch {
	case o.Exclusive(): // a replicasLabel of 1 leaves these settings without effect
		return s
	case o.KillOveruse:
		s.Overuse = "kill"
	case o.ReclaimOveruse:
		s.Overuse = "reclaim"
	}
	if o.Packed {
		s.Policy = summary.Packed
	}
	return s
}

// podsOf returns the pods that hold a name, sorted. Two pods of one name are two entries.
func podsOf(holds []pool.Holding, name string) []status.Pod {
	slots := map[status.Pod]int{} // keyed without the count
	for _, h := range holds {
		if h.Name == name {
			slots[status.Pod{Name: h.Pod, UID: h.UID}] += h.Slots
		}
	}
	pods := make([]status.Pod, 0, len(slots))
	for p, count := range slots {
		p.Slots = count
		pods = append(pods, p)
	}
	slices.SortFunc(pods, func(a, b status.Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return pods
}

func health(u pool.Occupancy) string {
	switch {
	case u.Gone:
		return status.Gone
	case u.Faulty:
		return status.Unhealthy
	case u.Away:
		return status.VendorAway
	case u.Refused:
		return status.Refused
	}
	return status.Healthy
}
