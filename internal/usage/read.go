package usage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
	"github.com/share-proxy/share-proxy/internal/util/sysfs"
)

// patience is how long a driver may take. Opening NVML takes seconds on a node without persistence mode.
const patience = 10 * time.Second

// readings are by the keys of their cards.
type readings = map[string]meter.Reading

// meters reads all of a node's cards.
type meters struct {
	sysfs string
	nvml  func(meter.Query) (readings, error)
	drm   *meter.DRM
	// A driver that hangs must not hold up the other vendors' cards, nor the proxy's exit.
	nvmlCalls, drmCalls caller
	lastAt              time.Time
	// nvmlOpen is set if the last query has left NVML open.
	nvmlOpen bool
}

func newMeters(fs proc.FS, sysfs string) *meters {
	return &meters{
		sysfs: sysfs, drm: meter.NewDRM(fs, sysfs), lastAt: time.Now(),
		nvml: func(q meter.Query) (readings, error) { return meter.ReadNVML(nvmllib.Library, q) },
	}
}

// read returns a reading for each card that a driver can measure. The error of one has the cause and the fix.
func (m *meters) read(ctx context.Context, books core.Books, a access) readings {
	query := meter.Query{Processes: a.processes == nil, Since: m.lastAt, KeepOpen: a.processes == nil && books.AnyHeld()}
	m.lastAt = time.Now()
	all := readings{}
	var others []*core.Card
	for _, c := range books.Cards {
		switch {
		case !c.IsNVIDIA():
			if sysfs.CardAt(m.sysfs, string(c.DriverID)).HasDRM() {
				others = append(others, c)
			}
		// The reading after the last hold has ended also closes NVML, so that one is never left out.
		case !c.Held && (query.KeepOpen || !m.nvmlOpen) && sysfs.CardAt(m.sysfs, c.First.Facts.PCIAddress).Suspended():
			all[string(c.DriverID)] = meter.Asleep()
		default:
			query.UUIDs = append(query.UUIDs, string(c.DriverID))
		}
	}
	if len(others) > 0 {
		maps.Copy(all, m.askDRM(ctx, others, a))
	}
	if len(query.UUIDs) > 0 {
		maps.Copy(all, m.askNVML(ctx, query))
	}
	return all
}

func (m *meters) askNVML(ctx context.Context, query meter.Query) readings {
	m.nvmlOpen = query.KeepOpen
	answers, err := m.nvmlCalls.call(ctx, func() (readings, error) { return m.nvml(query) })
	all := readings{}
	for _, uuid := range query.UUIDs {
		r := answers[uuid]
		switch {
		case err != nil:
			r.Err = nvmllib.Explain(err)
		case errors.Is(r.Err, meter.ErrListFormat):
		case r.Err != nil:
			r.Err = fmt.Errorf("%s cannot be measured: %w; check it with nvidia-smi", uuid, r.Err)
		}
		all[uuid] = r
	}
	return all
}

func (m *meters) askDRM(ctx context.Context, cards []*core.Card, a access) readings {
	answers, err := m.drmCalls.call(ctx, func() (readings, error) { return m.readDRM(cards, a), nil })
	if err == nil {
		return answers
	}
	all := readings{}
	for _, c := range cards {
		all[string(c.DriverID)] = meter.Reading{Err: errors.New("the driver of an AMD or Intel card does not answer; see the node's dmesg")}
	}
	return all
}

// readDRM reads other vendors' cards, with their processes if the proxy may.
func (m *meters) readDRM(cards []*core.Card, a access) readings {
	all, held := readings{}, map[string][]string{}
	for _, c := range cards {
		all[string(c.DriverID)] = meter.ReadSysfs(sysfs.CardAt(m.sysfs, string(c.DriverID)))
		for _, account := range c.Accounts {
			for _, pod := range account.Members {
				held[pod.UID] = append(held[pod.UID], string(c.DriverID))
			}
		}
	}
	if a.processes != nil {
		return all
	}
	var uses map[string][]meter.Use
	err := a.fdinfo
	if err == nil {
		uses, err = m.drm.Read(held, time.Now())
	}
	for key, r := range all {
		r.Uses, r.Listed, r.Err = uses[key], err == nil, err
		all[key] = r
	}
	return all
}

// caller makes calls into a driver, which cannot be interrupted. It never has two under way, and
// drops an answer that comes late.
type caller struct {
	// pending is not nil after a call that did not end in time.
	pending chan answer
}

type answer struct {
	readings readings
	err      error
}

func (c *caller) call(ctx context.Context, read func() (readings, error)) (readings, error) {
	if c.pending != nil && len(c.pending) == 0 {
		return nil, nvmllib.ErrNoAnswer
	}
	answers := make(chan answer, 1)
	go func() {
		all, err := read()
		answers <- answer{all, err}
	}()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case a := <-answers:
		c.pending = nil
		return a.readings, a.err
	case <-ctx.Done():
		c.pending = answers
		return nil, nvmllib.ErrNoAnswer
	}
}
