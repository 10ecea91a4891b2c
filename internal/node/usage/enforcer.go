package usage

import (
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file has what the monitor hands to package enforce, and what it gets back.

// Enforcer holds pods to their bookings. The monitor calls it from one goroutine.
type Enforcer interface {
	// Enforce acts on a measurement. The monitor reports that together with the outcome.
	Enforce(Measurement) Outcome
	// ReportProblems is called after each measurement, and after each change of the node's state.
	ReportProblems(core.Snapshot)
}

// Measurement is one reading of all the cards, beside what is booked on them. It is read-only.
type Measurement struct {
	// At is when the drivers had answered.
	At time.Time
	// Readings are the drivers' own figures. They lack the cards that no meter measures.
	Readings meter.Readings
	Cards    []Card
	// NoProcesses says why the proxy cannot see the node's processes. It is nil if it can.
	NoProcesses error
}

// Card is a card of the core's books, with its processes.
type Card struct {
	*core.Card
	// Users is empty unless the card's reading has listed its processes.
	Users Users
	// Strays are the accounts of the pods among Users that are judged on the card, though they do not hold it.
	Strays []*core.Account
	// ExcessMiB is by how much Users add up to more than the card itself uses.
	ExcessMiB int64
	// UnknownSharer is set if one of Users is of a pod that may share the claim of an account.
	UnknownSharer bool
	// Overused is that of [status.CardUsage].
	Overused bool

	// figures lack the pods, which are in holders.
	figures      status.CardUsage
	holders      []holder
	driverLimits driverLimits
}

// DriverLimit is what shows of whether the driver holds an account to its limit. With neither
// field set, nothing shows yet.
type DriverLimit struct {
	Held bool
	// WhyNot has the cause and the fix.
	WhyNot string
}

// DriverLimitOf returns the zero value for an account without a limit.
func (c Card) DriverLimitOf(a *core.Account) DriverLimit {
	return c.driverLimits[PodOnCard{UID: a.Members[0].UID, Card: c.DriverID}]
}

// PodOnCard names one pod's use of one card.
type PodOnCard struct {
	UID  string
	Card device.DriverID
}

// Outcome is what an [Enforcer] has made of a measurement. It is read-only.
type Outcome struct {
	// Over has the pods that are above their bookings, even if that is a loan.
	Over map[PodOnCard]Overuse
	// Limits has the pods that have a memory limit.
	Limits map[PodOnCard]status.PodLimit
	// Kills are the latest ones, newest first, of KillCount in all.
	Kills     []status.Kill
	KillCount int
	// MeasureIn, unless it is 0, asks for the next measurement after that time.
	MeasureIn time.Duration
}

// Overuse is what status shows of a pod that is above its booking.
type Overuse struct {
	// OnlyLoan is set if all that is on loan.
	OnlyLoan bool
	// Spared says why overuse: kill or reclaim does not apply to it.
	Spared string
}
