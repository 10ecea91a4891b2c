package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
)

// patience is how long a driver may take. Opening NVML takes seconds on a node without persistence mode.
const patience = 10 * time.Second

var errNoAnswer = errors.New("no answer")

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
}

func newMeters(fs proc.FS) *meters {
	return &meters{
		sysfs: "/sys", drm: meter.NewDRM(fs), lastAt: time.Now(),
		nvml: func(q meter.Query) (readings, error) { return meter.ReadNVML(nvmllib.Library, q) },
	}
}

// read returns a reading for each card that a driver can measure. The error of one has the cause and the fix.
func (m *meters) read(ctx context.Context, b books, a access) readings {
	query := meter.Query{Processes: a.processes == nil, Since: m.lastAt, KeepOpen: a.processes == nil && b.anyHeld()}
	m.lastAt = time.Now()
	var others []*card
	for _, c := range b.cards {
		if c.isNVIDIA() {
			query.UUIDs = append(query.UUIDs, c.key)
		} else if meter.HasDRM(m.sysfs, c.key) {
			others = append(others, c)
		}
	}
	all := readings{}
	if len(others) > 0 {
		answers, err := m.drmCalls.call(ctx, func() (readings, error) { return m.readDRM(others, a), nil })
		if err != nil {
			err = errors.New("the driver of an AMD or Intel card does not answer; see the node's dmesg")
		}
		for _, c := range others {
			r := answers[c.key]
			r.Err = cmp.Or(err, r.Err)
			all[c.key] = r
		}
	}
	if len(query.UUIDs) > 0 {
		answers, err := m.nvmlCalls.call(ctx, func() (readings, error) { return m.nvml(query) })
		for _, uuid := range query.UUIDs {
			r := answers[uuid]
			if err != nil {
				r.Err = explainNVML(err)
			} else if r.Err != nil {
				r.Err = fmt.Errorf("%s cannot be measured: %w; check it with nvidia-smi", uuid, r.Err)
			}
			all[uuid] = r
		}
	}
	return all
}

// readDRM reads other vendors' cards, with their processes if the proxy may.
func (m *meters) readDRM(cards []*card, a access) readings {
	all, held := readings{}, map[string][]string{}
	for _, c := range cards {
		all[c.key] = meter.ReadSysfs(m.sysfs, c.key)
		for _, account := range c.accounts {
			for _, pod := range account.pods {
				held[pod.UID] = append(held[pod.UID], c.key)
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
		return nil, errNoAnswer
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
		return nil, errNoAnswer
	}
}

func explainNVML(err error) error {
	switch {
	case errors.Is(err, nvmllib.ErrNoLibrary):
		return errors.New("NVML's library is not in share-proxy's container; run it with NVIDIA's container runtime, which adds it")
	case errors.Is(err, nvmllib.ErrNoSupport):
		return errors.New("NVML cannot be used by a binary built without cgo; build share-proxy with a C compiler")
	case errors.Is(err, errNoAnswer):
		return errors.New("NVML does not answer; check the driver with nvidia-smi")
	}
	return fmt.Errorf("NVML fails (%w); check the driver with nvidia-smi", err)
}
