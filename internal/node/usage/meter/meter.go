// Package meter asks the drivers how much of each card is in use, and by which processes. It knows
// nothing of bookings.
//
// There is one [Meter] for each way to ask: meter_nvidia.go uses NVML, and meter_drm.go uses sysfs and
// DRM's fdinfo, for AMD, Intel and any other driver that reports there.
//
// To measure a new vendor's cards, write a [Meter] in a file meter_VENDOR.go, and add it to the list in
// [New], in meters.go. A card comes to the meters under its [device.DriverID], which is its PCI address
// unless it is NVIDIA's.
package meter

import (
	"errors"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
)

var (
	// ErrNoList says that a card's driver cannot list its processes at all.
	ErrNoList = errors.New("its driver keeps no list of processes")
	// ErrListFormat says that a driver's lists cannot be read safely. It is wrapped with the driver's version.
	ErrListFormat = errors.New("lists processes in a format of its own; upgrade it to 535.98 or later")
)

// Readings has one reading for each card.
type Readings map[device.DriverID]Reading

// Reading is one card at one moment. A nil figure is one that the driver does not give.
type Reading struct {
	// At is when the reading began.
	At time.Time
	// TotalMiB leaves out what the driver reserves. It is 0 if unknown.
	TotalMiB int64
	UsedMiB  *int64
	// Integrated is set for an AMD APU.
	Integrated bool
	// Busy is the utilisation of the card's cores in percent. Load is nil unless that of all its engines is known.
	Busy *int
	Load *Load
	// Listed is set if Uses has every process on the card. Otherwise Err may say why not.
	Listed bool
	Uses   []Use
	Err    error
	// Limits has an entry for each of the card's LimitedPods in the request, unless the driver did not answer.
	Limits map[string]PodLimits
}

// Use is what one process has of one card.
type Use struct {
	PID   int
	Bytes int64
	// SharedBytes is the part of Bytes that other processes may count as theirs too.
	SharedBytes int64
	// DoubtfulBytes is what the driver counts for it beyond Bytes, which may be counted twice.
	DoubtfulBytes int64
	// NoFigure is set if the driver does not say how much memory the process has.
	NoFigure bool
	// Busy is the process's utilisation of the card in percent, since the reading before. It is 0 only
	// if the driver's counters prove that it did nothing.
	Busy *int
	// Uncounted is set if a counter of it has not been read twice yet, or cannot be. Even an idle card
	// then proves nothing, since AMD's figure for a card leaves out its video engines.
	Uncounted bool
	// Load is the part of the card's Load that the driver credits to it.
	Load Load
	// MayBeStale is set if the PID comes from a list that the driver keeps, which can outlast a process.
	MayBeStale bool
}

// Load is the utilisation of each kind of engine, in percent.
type Load struct{ Cores, Encoder, Decoder int }

// Busiest returns the highest of the figures.
func (l Load) Busiest() int { return max(l.Cores, l.Encoder, l.Decoder) }

// Minus returns what is left of l without a part of it.
func (l Load) Minus(part Load) Load {
	return Load{
		Cores:   max(0, l.Cores-part.Cores),
		Encoder: max(0, l.Encoder-part.Encoder),
		Decoder: max(0, l.Decoder-part.Decoder),
	}
}
