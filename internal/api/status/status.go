// Package status is the format of share-proxy status, which the kubectl plugin reads too: each device
// with its names and pods, what is withheld and why, and the latest refusals and kills.
package status

import (
	"slices"
	"time"
)

// The values of [Device.Health].
const (
	Healthy    = "healthy"
	Unhealthy  = "unhealthy"   // its vendor's plugin reports a fault
	Refused    = "refused"     // that plugin lists it, but refuses to allocate it
	VendorAway = "vendor-away" // that plugin cannot be reached
	Gone       = "gone"        // it is remembered only for the pods that hold it
)

const (
	// ViaDRA marks a name or an offer that is made through DRA.
	ViaDRA = "dra"
	// Retired is the kind of an offer that only its pods still have.
	Retired = "retired"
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
	Kills []Kill `json:"kills,omitempty"`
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
	Usage *CardUsage `json:"usage,omitempty"`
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
	// LimitPercent is its memoryLimit. LimitHeldBy is driver or kill: what is to hold a new pod to that limit on this device.
	LimitPercent int    `json:"limitPercent,omitempty"`
	LimitHeldBy  HeldBy `json:"limitHeldBy,omitempty"`
	// LimitReason says why the driver cannot hold the limit, and what to do.
	LimitReason string `json:"limitReason,omitempty"`
	// Overuse is kill or reclaim, and Policy is packed. Each is left out where the config has the default.
	Overuse string `json:"overuse,omitempty"`
	Policy  string `json:"policy,omitempty"`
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

// AddProblems keeps the problems sorted and free of repeats.
func (r *Report) AddProblems(more ...string) {
	r.Problems = append(r.Problems, more...)
	slices.Sort(r.Problems)
	r.Problems = slices.Compact(r.Problems)
}
