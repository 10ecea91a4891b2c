// Package podstatus is the format of the pod annotation in which a proxy tells a pod's owner what the
// pod has booked and uses. It names no other pod.
package podstatus

import (
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
)

const (
	// Annotation is the key. Its value is a [Pod] as JSON. The admission policy of the component pod-status has it too.
	Annotation = api.Prefix + "gpu"
	// Version is that of the format. Keys and words may be added without a new one.
	Version = 1
	// MaxCards bounds the annotation. A node of 8 cards has at most 56 MIG devices.
	MaxCards = 64
)

// Pod is one pod's cards. It is written only when it changes, so an old one can still be true.
// That of a pod which has finished is the last one that was written, and describes the past.
type Pod struct {
	Version int `json:"version"`
	// UID is the pod's. With another, the annotation was copied from another pod.
	UID string `json:"uid"`
	// ProxyStartedAt identifies the proxy that wrote it. If the Node's summary has another time, a later proxy has not confirmed it yet.
	ProxyStartedAt time.Time `json:"proxyStartedAt"`
	WrittenAt      time.Time `json:"writtenAt"`
	// Cards are sorted by ID.
	Cards []Card `json:"cards"`
}

// Card is what a pod has of one card, or of one MIG device. A figure that is not known is nil.
type Card struct {
	ID      string `json:"id"`
	Product string `json:"product,omitempty"`
	// Resource is the name that the pod asked for. Of several names on one card, it is one.
	Resource string `json:"resource"`
	// Share is the booking as a part of a physical card, as in 0.25. It is 0 if that is not known.
	Share float64 `json:"share,omitempty"`
	// Share, BookedMiB, LimitMiB and LoanMiB are for all the pods of a shared claim together, whose number is in SharedBy.
	SharedBy  int    `json:"sharedBy,omitempty"`
	BookedMiB *int64 `json:"bookedMiB,omitempty"`
	// LimitMiB is 0 for a pod without a limit, and LimitHeldBy is then empty.
	LimitMiB    int64         `json:"limitMiB,omitempty"`
	LimitHeldBy status.HeldBy `json:"limitHeldBy,omitempty"`

	// The proxy knows the rest only with --usage.

	UsedMiB *int64 `json:"usedMiB,omitempty"`
	// PeakMiB is the most that any reading has shown, also to earlier proxies.
	PeakMiB *int64 `json:"peakMiB,omitempty"`
	// LoanMiB is the use above the booking under overuse: reclaim.
	LoanMiB int64 `json:"loanMiB,omitempty"`
	// Active is set if the pod was seen to work lately.
	Active bool `json:"active,omitempty"`
	// IdleSince is set while every reading from then on has shown the pod idle, on this card and on any that Cards lacks.
	// With neither, its activity is unknown.
	IdleSince *time.Time `json:"idleSince,omitempty"`
}

// IdleSince returns since when the pod has been idle on all its cards, or false if that is not known to be so.
// Before you act on it, check that the Node's summary is current, has the same start time, and lacks PodStatusFails.
func (p Pod) IdleSince() (since time.Time, idle bool) {
	for _, c := range p.Cards {
		if c.IdleSince == nil {
			return time.Time{}, false
		}
		if c.IdleSince.After(since) {
			since = *c.IdleSince
		}
	}
	return since, len(p.Cards) > 0
}
