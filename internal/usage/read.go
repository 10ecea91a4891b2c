package usage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
)

// patience is how long NVML may take. Opening it takes seconds on a node without persistence mode.
const patience = 10 * time.Second

var errNoAnswer = errors.New("no answer")

// meters reads all of a node's cards.
type meters struct {
	sysfs string
	nvml  func(meter.Query) (map[string]meter.Reading, error)
	drm   *meter.DRM
	// asking is not nil while a call into NVML is under way. One that hangs cannot be interrupted.
	asking chan nvmlAnswer
	lastAt time.Time
}

type nvmlAnswer struct {
	readings map[string]meter.Reading
	err      error
}

func newMeters(fs proc.FS) *meters {
	return &meters{
		sysfs: "/sys", drm: meter.NewDRM(fs), lastAt: time.Now(),
		nvml: func(q meter.Query) (map[string]meter.Reading, error) { return meter.ReadNVML(nvmllib.Library, q) },
	}
}

// read returns a reading for each card, by its key. The error of one has the cause and the fix.
func (m *meters) read(ctx context.Context, b books, a access) map[string]meter.Reading {
	list := a.processes == nil
	query := meter.Query{Processes: list, Since: m.lastAt}
	m.lastAt = time.Now()
	var others []*card
	for _, c := range b.cards {
		if c.isNVIDIA() {
			query.UUIDs, query.KeepOpen = append(query.UUIDs, c.key), list && b.anyHeld()
		} else {
			others = append(others, c)
		}
	}
	readings := map[string]meter.Reading{}
	if len(query.UUIDs) > 0 {
		answer := m.askNVML(ctx, query)
		for _, uuid := range query.UUIDs {
			r := answer.readings[uuid]
			if r.Err != nil {
				r.Err = fmt.Errorf("%s cannot be measured: %w; check it with nvidia-smi", uuid, r.Err)
			} else if answer.err != nil {
				r.Err = explainNVML(answer.err)
			}
			readings[uuid] = r
		}
	}
	for _, c := range others {
		readings[c.key] = meter.ReadSysfs(m.sysfs, c.key)
	}
	if list && len(others) > 0 {
		m.addDRM(readings, others, a.fdinfo)
	}
	return readings
}

// addDRM adds the processes of cards to their readings, unless there is a reason why it cannot.
func (m *meters) addDRM(readings map[string]meter.Reading, cards []*card, err error) {
	held := map[string][]string{}
	for _, c := range cards {
		for _, a := range c.accounts {
			for _, pod := range a.pods {
				held[pod.UID] = append(held[pod.UID], c.key)
			}
		}
	}
	var uses map[string][]meter.Use
	if err == nil {
		uses, err = m.drm.Read(held, time.Now())
	}
	for _, c := range cards {
		r := readings[c.key]
		r.Uses, r.Listed, r.Err = uses[c.key], err == nil, err
		readings[c.key] = r
	}
}

// askNVML never has two calls under way, and drops an answer that comes late.
func (m *meters) askNVML(ctx context.Context, q meter.Query) nvmlAnswer {
	if m.asking != nil && len(m.asking) == 0 {
		return nvmlAnswer{err: errNoAnswer}
	}
	answers := make(chan nvmlAnswer, 1)
	m.asking = answers
	go func() {
		readings, err := m.nvml(q)
		answers <- nvmlAnswer{readings, err}
	}()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case answer := <-answers:
		m.asking = nil
		return answer
	case <-ctx.Done():
		return nvmlAnswer{err: errNoAnswer}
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
