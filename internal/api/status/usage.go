package status

import (
	"slices"
	"time"
)

// CardUsage is what a card really does. A figure that is not known is nil.
type CardUsage struct {
	// Resource and ID name the first of the vendors' devices on it.
	Resource   string    `json:"-"`
	ID         string    `json:"-"`
	MeasuredAt time.Time `json:"measuredAt"`
	TotalMiB   int64     `json:"totalMiB,omitempty"`
	UsedMiB    *int64    `json:"usedMiB,omitempty"`
	BookedMiB  *int64    `json:"bookedMiB,omitempty"`
	Busy       *int      `json:"utilizationPercent,omitempty"`
	// UnattributedMiB is the part of UsedMiB that the driver gives for no process.
	UnattributedMiB *int64 `json:"unattributedMiB,omitempty"`
	// Overused is set if it uses well over what is booked on it, or its pods are far from able to use their bookings.
	Overused bool `json:"overused"`
	// Listed is set if its processes were read. Pods then has its holders, and with a booking of 0 the pods
	// under overuse: kill or reclaim that use it without holding it. Unbooked has all users but the holders.
	Listed   bool       `json:"-"`
	Pods     []PodUsage `json:"pods,omitempty"`
	Unbooked []Unbooked `json:"unbooked,omitempty"`
	// Limits has those of its holders that have one, whether or not its processes were read.
	Limits []PodLimit `json:"limits,omitempty"`
}

// OnlyUnbooked returns the entries of Unbooked that Pods does not have too, for views that show each user once.
func (c CardUsage) OnlyUnbooked() []Unbooked {
	return slices.DeleteFunc(slices.Clone(c.Unbooked), func(u Unbooked) bool {
		return slices.ContainsFunc(c.Pods, func(p PodUsage) bool { return p.Name == u.Pod && p.BookedMiB != nil && *p.BookedMiB == 0 })
	})
}

// HeldBy says what holds a pod to its memory limit.
type HeldBy string

// What can hold a limit.
const (
	HeldByDriver  HeldBy = "driver"  // an allocation above it fails
	HeldByKill    HeldBy = "kill"    // a pod above it loses a process
	HeldByNone    HeldBy = "none"    // nothing holds it
	HeldByPending HeldBy = "pending" // nothing shows yet whether the driver does, as before the pod's containers start
)

// PodLimit is a pod's memory limit on one card.
type PodLimit struct {
	Name string `json:"name"`
	// LimitMiB is for all the pods of a shared claim together.
	LimitMiB int64  `json:"limitMiB"`
	HeldBy   HeldBy `json:"heldBy"`
	// Reason says why the driver does not hold it, and what to do.
	Reason string `json:"reason,omitempty"`
}

// PodUsage is a pod on a card that it holds, or on which it is judged.
type PodUsage struct {
	Name    string `json:"name"`
	UsedMiB *int64 `json:"usedMiB,omitempty"`
	// BookedMiB is for all the pods of a shared claim together, whose number is in SharedBy.
	BookedMiB *int64 `json:"bookedMiB,omitempty"`
	SharedBy  int    `json:"sharedBy,omitempty"`
	Busy      *int   `json:"utilizationPercent,omitempty"`
	// IdleSeconds is for how long this proxy has seen it do nothing on the card.
	IdleSeconds *int64 `json:"idleSeconds,omitempty"`
	// Over is set if it uses more than it has booked, and that is no loan. Spared says why overuse: kill or reclaim does not apply.
	Over   bool   `json:"over"`
	Spared string `json:"spared,omitempty"`
	// LoanMiB is what it uses above its booking under overuse: reclaim. It is for all the pods of a shared claim together.
	LoanMiB int64 `json:"loanMiB,omitempty"`
}

// Unbooked is memory that no booking covers. Its user is a pod that holds no slot on the card, or
// the host's processes with one command. With neither, the driver lists processes that have ended.
type Unbooked struct {
	Pod     string `json:"pod,omitempty"`
	Command string `json:"command,omitempty"`
	UsedMiB *int64 `json:"usedMiB,omitempty"`
}

// Kill is a process that was killed.
type Kill struct {
	Time      time.Time `json:"time"`
	Pod       string    `json:"pod"`
	Device    string    `json:"device"`
	PID       int       `json:"pid"`
	Command   string    `json:"command"`
	UsedMiB   int64     `json:"usedMiB"`
	BookedMiB int64     `json:"bookedMiB"`
	Cause     KillCause `json:"cause,omitempty"`
}

// KillCause says why a process was killed.
type KillCause string

// The causes of a kill.
const (
	CauseBooking KillCause = "booking"  // its pod was above its booking
	CauseLimit   KillCause = "limit"    // its pod was above its limit
	CauseLoan    KillCause = "loan"     // another pod needed the memory that its pod had on loan
	CauseNotHeld KillCause = "not-held" // its pod used a card that it does not hold
)
