package meter

import (
	"context"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
)

// Patience is how long a driver may take. Opening NVML takes seconds on a node without persistence mode.
const Patience = 10 * time.Second

// caller makes calls into a driver, which cannot be interrupted. It never has two under way, and drops
// an answer that comes late. So a driver that hangs holds up neither other vendors' cards nor the proxy's exit.
type caller struct {
	// pending is not nil after a call that did not end in time.
	pending chan answer
}

type answer struct {
	readings Readings
	err      error
}

func (c *caller) call(ctx context.Context, read func() (Readings, error)) (Readings, error) {
	stillHangs := c.pending != nil && len(c.pending) == 0
	if stillHangs {
		return nil, nvmllib.ErrNoAnswer
	}
	answers := make(chan answer, 1)
	go func() {
		readings, err := read()
		answers <- answer{readings: readings, err: err}
	}()
	ctx, cancel := context.WithTimeout(ctx, Patience)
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
