package meter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
)

// Query says what [ReadNVML] is to read.
type Query struct {
	// UUIDs are those of cards and MIG devices.
	UUIDs []device.DriverID
	// Processes asks for them too, with their utilisation after Since.
	Processes bool
	Since     time.Time
	// KeepOpen says that another query will soon follow.
	KeepOpen bool
	// LimitedPods has, for each card, the UIDs of the pods whose limits are to be read back from their Cgroups.
	LimitedPods map[device.DriverID][]string
	Cgroups     cgroup.Tree
}

// nvidiaMeter measures NVIDIA's cards and MIG devices through NVML.
type nvidiaMeter struct {
	from   Sources
	driver caller
	// open is set if the last query has left NVML open.
	open bool
}

func newNVIDIAMeter(from Sources) *nvidiaMeter { return &nvidiaMeter{from: from} }

func (*nvidiaMeter) Measures(c Card) bool { return c.ID.IsNVIDIA() }

// Read does not ask NVML about a suspended card that nobody holds, because that would wake it.
func (m *nvidiaMeter) Read(ctx context.Context, req Request) Readings {
	query := Query{
		Processes:   req.Processes,
		Since:       req.Since,
		KeepOpen:    req.Frequent,
		LimitedPods: map[device.DriverID][]string{},
		Cgroups:     m.from.Cgroups,
	}
	// It takes a query to close NVML, so no card is left out of that one.
	mustClose := m.open && !query.KeepOpen
	readings := Readings{}
	for _, c := range req.Cards {
		if !c.Held && !mustClose && sysfs.CardAt(m.from.Sysfs, c.PCIAddress).Suspended() {
			readings[c.ID] = asleep()
		} else {
			query.UUIDs = append(query.UUIDs, c.ID)
			query.LimitedPods[c.ID] = c.LimitedPods
		}
	}
	if len(query.UUIDs) == 0 {
		return readings
	}

	m.open = query.KeepOpen
	answers, err := m.driver.call(ctx, func() (Readings, error) { return m.from.NVML(query) })
	for _, uuid := range query.UUIDs {
		r := answers[uuid]
		switch {
		case err != nil:
			r.Err = nvmllib.Explain(err)
		case errors.Is(r.Err, ErrListFormat): // it names the fix already
		case r.Err != nil:
			r.Err = fmt.Errorf("%s cannot be measured: %w; check it with nvidia-smi", uuid, r.Err)
		}
		readings[uuid] = r
	}
	return readings
}
