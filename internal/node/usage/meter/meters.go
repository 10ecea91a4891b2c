package meter

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// New returns the meters of all vendors. A card goes to the first that measures it. The DRM meter takes
// any GPU but NVIDIA's, so a new vendor's meter goes before it.
//
// They are also read in this order, and a reading that has aged by the end of the round allows no kill.
// NVIDIA's is last so that a slow DRM driver cannot age its readings.
func New(from Sources) Meters {
	return []Meter{
		newDRMMeter(from),
		newNVIDIAMeter(from),
	}
}

// Meter reads the cards of one kind of driver. Its methods are called from one goroutine.
type Meter interface {
	// Measures reports whether the card is one of its own.
	Measures(Card) bool
	// Read returns a reading for each card of the request. An error in a reading has the cause and the fix.
	// Read must not take longer than [Patience], so it calls the driver through a [caller].
	Read(context.Context, Request) Readings
}

// Sources are where the meters get their figures.
type Sources struct {
	Proc proc.FS
	// Sysfs is where /sys is mounted.
	Sysfs   string
	Cgroups cgroup.Tree
	NVML    func(Query) (Readings, error)
}

// Host returns the sources of this machine.
func Host(cgroups cgroup.Tree) Sources {
	return Sources{
		Proc:    proc.Host,
		Sysfs:   "/sys",
		Cgroups: cgroups,
		NVML:    func(q Query) (Readings, error) { return ReadNVML(nvmllib.Library, q) },
	}
}

// Card is what a meter needs to know of a card.
type Card struct {
	ID device.DriverID
	// PCIAddress is empty if it is not known.
	PCIAddress string
	// Held is set if any of its slots is held. Pods has the UIDs of those holders that are known.
	Held bool
	Pods []string
	// LimitedPods has the UIDs of those whose memory limits are to be read back.
	LimitedPods []string
}

// Request says what to read.
type Request struct {
	Cards []Card
	// Processes asks for the cards' processes too, with their utilisation after Since.
	Processes bool
	Since     time.Time
	// FDInfoDenied says why the proxy may not read the descriptors of other processes. It is nil if it may.
	FDInfoDenied error
	// Frequent says that another request will follow within seconds.
	Frequent bool
}

// Meters read all the cards of a node.
type Meters []Meter

// Read leaves out the cards that no meter measures.
func (all Meters) Read(ctx context.Context, req Request) Readings {
	cardsOf := make([][]Card, len(all))
	for _, card := range req.Cards {
		if i := slices.IndexFunc(all, func(m Meter) bool { return m.Measures(card) }); i >= 0 {
			cardsOf[i] = append(cardsOf[i], card)
		}
	}
	readings := Readings{}
	for i, m := range all {
		req.Cards = cardsOf[i]
		if len(req.Cards) > 0 {
			maps.Copy(readings, m.Read(ctx, req))
		}
	}
	return readings
}
