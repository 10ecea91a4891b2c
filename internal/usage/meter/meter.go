// Package meter asks the drivers how much of each card is in use, and by which processes: NVML for
// NVIDIA's cards, and sysfs and DRM's fdinfo for the others. It knows nothing of bookings.
package meter

import (
	"errors"
	"time"
)

// ErrNoList says that a card's driver cannot list its processes at all.
var ErrNoList = errors.New("its driver keeps no list of processes")

// Reading is one card at one moment. A nil figure is one that the driver does not give.
type Reading struct {
	// At is when the reading began.
	At time.Time
	// TotalMiB leaves out what the driver reserves. It is 0 if unknown.
	TotalMiB int64
	UsedMiB  *int64
	// Busy is the card's utilisation in percent.
	Busy *int
	// Listed is set if Uses has every process on the card. Otherwise Err may say why not.
	Listed bool
	Uses   []Use
	Err    error
}

// Use is what one process has of one card.
type Use struct {
	PID   int
	Bytes int64
	// SharedBytes is the part of Bytes that other processes may count as theirs too.
	SharedBytes int64
	// NoFigure is set if the driver does not say how much memory the process has.
	NoFigure bool
	// Busy is the process's utilisation of the card in percent, since the reading before.
	Busy *int
	// MayBeStale is set if the PID comes from a list that the driver keeps, which can outlast a process.
	MayBeStale bool
}

// Query says what to read of NVIDIA's cards.
type Query struct {
	// UUIDs are those of cards and MIG devices.
	UUIDs []string
	// Processes asks for them too, with their utilisation after Since.
	Processes bool
	Since     time.Time
	// KeepOpen says that another query will soon follow.
	KeepOpen bool
}
