// Package offers is the command offers. From the Nodes alone, it says what a pod can ask for, and how.
package offers

import "github.com/share-proxy/share-proxy/internal/api/status"

// Report is the output of offers -o json. Its keys are part of the product's interface.
type Report struct {
	Resources []Resource `json:"resources"`
	// Notes has a sentence for each reason why nodes are left out, or count as full.
	Notes []string `json:"notes"`
}

// Resource is a name that pods can ask for.
type Resource struct {
	Name string `json:"name"`
	Room
	// Offers has more than one entry if the name's cards or terms differ.
	Offers []Offer `json:"offers"`
	// Manifest is the YAML of a pod that asks for one, after any object that the pod needs.
	Manifest string `json:"manifest"`
	// Notes has a sentence for each thing to know about the manifest.
	Notes []string `json:"notes"`

	// warning is a note that also goes to standard error.
	warning string
}

// Offer is a name on all the cards where it means the same.
type Offer struct {
	Terms
	Room
}

// Terms say what a pod gets for one slot. A figure that is not known, or not set, is left out.
type Terms struct {
	// Kind is exclusive, replicas, slices or memory.
	Kind string `json:"kind"`
	// Via is dra, or left out.
	Via     string `json:"via,omitempty"`
	Product string `json:"product,omitempty"`
	// MIG is set if the card is a MIG device.
	MIG bool `json:"mig,omitempty"`
	// A card has SlotsPerCard slots, and each books BookedMiB.
	SlotsPerCard int   `json:"slotsPerCard"`
	BookedMiB    int64 `json:"bookedMiB,omitempty"`
	// The limit is LimitPercent of the booking, and at most the card. For one slot that is LimitMiB.
	LimitPercent int           `json:"limitPercent,omitempty"`
	LimitMiB     int64         `json:"limitMiB,omitempty"`
	LimitHeldBy  status.HeldBy `json:"limitHeldBy,omitempty"`
	// Overuse is kill or reclaim.
	Overuse         string `json:"overuse,omitempty"`
	MaxPerContainer int    `json:"maxPerContainer,omitempty"`
	RequireDistinct bool   `json:"requireDistinct,omitempty"`
}

// Room counts slots. A card that has several names counts under each.
type Room struct {
	Nodes int   `json:"nodes"`
	Slots int64 `json:"slots"`
	// Free leaves out the nodes whose summary is stale, and those that take no new pod.
	Free int64 `json:"free"`
	// Largest is the most slots that one container can get now.
	Largest int64 `json:"largest"`
}
