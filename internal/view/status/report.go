// Package status describes a node for people and scripts: each device with its names and pods,
// what is withheld and why, and the latest refusals.
package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/usage"
	"github.com/share-proxy/share-proxy/internal/util/kind"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Report is the output of status -o json. Its keys are part of the product's interface.
type Report struct {
	Version   string     `json:"version,omitempty"`
	Node      string     `json:"node,omitempty"`
	Resources []Resource `json:"resources"`
	Devices   []Device   `json:"devices"`
	// Problems need attention. Notes may be intended, such as a rule meant for other nodes.
	Problems []string  `json:"problems"`
	Notes    []string  `json:"notes"`
	Refusals []Refusal `json:"refusals"`
	// HoldsUnknown is set while the devices may have more pods than they show.
	HoldsUnknown bool `json:"holdsUnknown,omitempty"`
	// Kills are the latest ones for overuse, newest first.
	Kills []usage.Kill `json:"kills,omitempty"`
}

// Resource is a name as the kubelet sees it, or under DRA, the scheduler.
type Resource struct {
	Name        string `json:"name"`
	Capacity    int    `json:"capacity"`
	Allocatable int    `json:"allocatable"`
	Used        int    `json:"used"`
	// Via is dra or left out. A name that is moving has an entry for each front end.
	Via string `json:"via,omitempty"`
}

// Device is one of a vendor's devices.
type Device struct {
	Resource   string `json:"resource"`
	ID         string `json:"id"`
	Index      *int   `json:"index,omitempty"`
	Product    string `json:"product,omitempty"`
	MIGProfile string `json:"migProfile,omitempty"`
	PCIModel   string `json:"pciModel,omitempty"`
	PCIAddress string `json:"pciAddress,omitempty"`
	MemoryMiB  int64  `json:"memoryMiB,omitempty"`
	// Parent is the UUID of a MIG device's card.
	Parent string `json:"parent,omitempty"`
	// ShareOf is set on a vendor's own share of a card: the ID of the device that stands for the card.
	ShareOf string `json:"shareOf,omitempty"`
	// Health is healthy, unhealthy, refused, vendor-away or gone.
	Health string `json:"health"`
	// Cordoned is set if an admin has taken its card out of service.
	Cordoned bool `json:"cordoned,omitempty"`
	// Rule is null for a device that passes through.
	Rule     *int    `json:"rule"`
	Withheld bool    `json:"withheld"`
	Offers   []Offer `json:"offers"`
	// Claims are the prepared ones on it, as namespace/name. Its offers name only one pod of each.
	Claims []string `json:"claims,omitempty"`
	// Usage is what its card really does. Of several devices on one card, only the first has it.
	Usage *usage.Card `json:"usage,omitempty"`
}

// Offer is a device under one name.
type Offer struct {
	Name string `json:"name"`
	// Kind is exclusive, replicas, slices, memory, or retired for a name that only its pods still have.
	Kind string `json:"kind"`
	// Via is dra for an offer that is made through DRA, and otherwise left out.
	Via     string `json:"via,omitempty"`
	UnitMiB int64  `json:"unitMiB,omitempty"`
	Slots   int    `json:"slots"`
	Used    int    `json:"used"`
	Free    int    `json:"free"`
	Pods    []Pod  `json:"pods"`
}

// Pod is a holder. Its name is namespace/name; uid:<UID> if that is not known, as when
// the Pod watch is off and only an init container has the device; or empty if it is only now being admitted.
type Pod struct {
	Name string `json:"name"`
	// UID is the one that the kubelet uses, which for a static pod is not its mirror pod's.
	// It is left out if it is not known.
	UID   string `json:"uid,omitempty"`
	Slots int    `json:"slots"`
}

// Refusal is a request that failed.
type Refusal struct {
	Time     time.Time `json:"time"`
	Resource string    `json:"resource"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
}

// Describe reports on both front ends. Lists are empty rather than nil, for those who read the JSON.
func Describe(plan *replicas.Plan, dra pool.Pool) Report {
	r := Report{Resources: []Resource{}, Devices: []Device{}, Problems: []string{}, Notes: []string{}, Refusals: []Refusal{}}
	viaDRA, claims := dra.Offers(), dra.ClaimsByDevice()
	used := map[string]int{} // through the device plugin API
	for _, u := range dra.Usage() {
		for _, h := range u.Holds {
			if !h.DRA {
				used[h.Name] += h.Slots
			}
		}
		d := describeDevice(u, viaDRA)
		d.Claims = claims[[2]string{u.Resource, u.ID}]
		r.Devices = append(r.Devices, d)
		r.Problems = append(r.Problems, u.Problems...)
	}
	r.AddProblems()
	index := func(d Device) int { return *cmp.Or(d.Index, new(len(r.Devices)+1000)) }
	slices.SortStableFunc(r.Devices, func(a, b Device) int { return cmp.Compare(index(a), index(b)) })
	for _, name := range plan.Names() {
		listed, healthy := plan.Count(name)
		r.Resources = append(r.Resources, Resource{name, listed, healthy, used[name], ""})
	}
	for name, c := range dra.Counts() {
		r.Resources = append(r.Resources, Resource{name, c.Listed, c.Healthy, c.Held, "dra"})
	}
	slices.SortStableFunc(r.Resources, func(a, b Resource) int { return cmp.Compare(a.Name, b.Name) })
	r.Notes = append(r.Notes, dra.Moves()...)
	return r
}

// AddProblems keeps the problems sorted and free of repeats.
func (r *Report) AddProblems(more ...string) {
	r.Problems = append(r.Problems, more...)
	slices.Sort(r.Problems)
	r.Problems = slices.Compact(r.Problems)
}

func describeDevice(u pool.Usage, viaDRA map[pool.OfferKey]bool) Device {
	f := u.Facts
	d := Device{
		Resource: u.Resource, ID: u.ID, Index: f.Index, Product: f.Product, MIGProfile: f.MIGProfile,
		PCIModel: f.PCIModel, PCIAddress: f.PCIAddress, MemoryMiB: u.SizeMiB, Parent: f.Parent, ShareOf: u.ShareOf,
		Health: health(u), Cordoned: u.Cordoned,
		Withheld: u.Rule >= 0 && len(u.Problems) > 0 || !u.Gone && u.Rule < 0 && len(u.Offers) == 0, Offers: []Offer{},
	}
	if u.Rule >= 0 {
		d.Rule = &u.Rule
	}
	for _, o := range u.Offers {
		d.Offers = append(d.Offers, Offer{
			Name: o.Name, Kind: string(kind.Of(!o.Exclusive(), o.MemoryUnitMiB, o.ReplicaMemoryMiB)),
			UnitMiB: cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB), Slots: o.Replicas, Free: u.Free[o.Name],
		})
		if viaDRA[pool.OfferKey{Resource: u.Resource, ID: u.ID, Name: o.Name}] {
			d.Offers[len(d.Offers)-1].Via = "dra"
		}
	}
	for _, h := range u.Holds {
		if !slices.ContainsFunc(d.Offers, func(o Offer) bool { return o.Name == h.Name }) {
			d.Offers = append(d.Offers, Offer{Name: h.Name, Kind: "retired", UnitMiB: h.UnitMiB})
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

// podsOf returns the pods that hold a name, sorted. Two pods of one name are two entries.
func podsOf(holds []pool.Holding, name string) []Pod {
	slots := map[Pod]int{} // keyed without the count
	for _, h := range holds {
		if h.Name == name {
			slots[Pod{Name: h.Pod, UID: h.UID}] += h.Slots
		}
	}
	pods := make([]Pod, 0, len(slots))
	for p, count := range slots {
		p.Slots = count
		pods = append(pods, p)
	}
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) })
	return pods
}

func health(u pool.Usage) string {
	switch {
	case u.Gone:
		return "gone"
	case u.Faulty:
		return "unhealthy"
	case u.Away:
		return "vendor-away"
	case u.Refused:
		return "refused"
	}
	return "healthy"
}
