// Package top is the command top. It shows what pods have booked and use, from their annotations alone.
package top

import (
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
)

// Report is the output of top -o json. Its keys are part of the product's interface.
type Report struct {
	Pods []Pod `json:"pods"`
}

// NamespaceReport is the output of top --by namespace -o json. Its keys are part of that interface too.
type NamespaceReport struct {
	Namespaces []Namespace `json:"namespaces"`
}

// Pod is one that has not finished. Its figures are the sums over its cards.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	// Unknown is set if nothing is known of the pod's cards.
	Unknown *Unknown `json:"unknown,omitempty"`
	// WrittenAt is when the proxy wrote the annotation. It does so only after a change.
	WrittenAt time.Time `json:"writtenAt,omitzero"`
	Total
	// SharedBy is the highest of its cards'.
	SharedBy int `json:"sharedBy,omitempty"`
	// Idleness says active if any card does, and idle only if all do.
	Idleness
	Cards []Card `json:"cards"`
}

// Unknown says why a pod has no figures.
type Unknown struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

// Cause is what is wrong with a pod's annotation.
type Cause string

const (
	missing    Cause = "missing"    // the pod runs and seems to have a GPU, and has no annotation
	copied     Cause = "copied"     // it was written for another pod
	unreadable Cause = "unreadable" // it is damaged, or newer than the plugin
)

// Card is what a pod has of one card, or of one MIG device.
type Card struct {
	ID       string `json:"id"`
	Product  string `json:"product,omitempty"`
	Resource string `json:"resource"`
	Figures
	// SharedBy is set if so many pods share a claim. The share, booking, limit and loan are then for all of them together.
	SharedBy    int           `json:"sharedBy,omitempty"`
	LimitMiB    int64         `json:"limitMiB,omitempty"`
	LimitHeldBy status.HeldBy `json:"limitHeldBy,omitempty"`
	Idleness
}

// Namespace has the sums over the listed pods of one. Each pod of a shared claim adds its part of the booking.
type Namespace struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
	// UnknownPods are those among Pods that have no figures.
	UnknownPods int `json:"unknownPods"`
	// IdlePods is left out if the activity of no pod is known.
	IdlePods *int64 `json:"idlePods,omitempty"`
	Total

	// sharingPods are those among Pods that share a claim.
	sharingPods int
}

// Figures leaves out those that are not known.
type Figures struct {
	// Share is the booking in physical cards, as in 0.25.
	Share     *float64 `json:"share,omitempty"`
	BookedMiB *int64   `json:"bookedMiB,omitempty"`
	UsedMiB   *int64   `json:"usedMiB,omitempty"`
	PeakMiB   *int64   `json:"peakMiB,omitempty"`
	// LoanMiB is the use above the booking that is on loan. It is left out unless some is known.
	LoanMiB int64 `json:"loanMiB,omitempty"`
	// OverMiB is the rest of the use above the booking. It is not known for a shared claim.
	OverMiB *int64 `json:"overMiB,omitempty"`
}

// Total adds up the figures of several cards. Their peaks may have been at different times.
type Total struct {
	Figures
	// Incomplete has the keys of the sums that lack an unknown part, so that the truth may be higher.
	Incomplete []string `json:"incomplete,omitempty"`

	gauge gauge
}

// The keys that Incomplete can have.
const (
	keyShare    = "share"
	keyBooked   = "bookedMiB"
	keyUsed     = "usedMiB"
	keyPeak     = "peakMiB"
	keyOver     = "overMiB"
	keyIdlePods = "idlePods"
)

// Idleness says whether a pod works, and if not, since when.
type Idleness struct {
	Activity    Activity  `json:"activity"`
	IdleSince   time.Time `json:"idleSince,omitzero"`
	IdleSeconds *int64    `json:"idleSeconds,omitempty"`
}

// Activity is active, idle or unknown.
type Activity string

const (
	active          Activity = "active"
	idle            Activity = "idle"
	unknownActivity Activity = "unknown"
)
