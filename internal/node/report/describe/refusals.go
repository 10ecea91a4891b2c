package describe

import (
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
)

const keptRefusals = 10

// Refusals remembers the latest ones.
type Refusals struct {
	mu   sync.Mutex
	list []status.Refusal
}

// Observe keeps a call if it was refused.
func (r *Refusals) Observe(c core.Call) {
	if c.Refusal == nil {
		return
	}
	refusal := status.Refusal{
		Time:     time.Now().UTC().Truncate(time.Second),
		Resource: c.Name,
		Reason:   string(c.Refusal.Reason),
		Message:  c.Refusal.Message,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.Insert(r.list[:min(len(r.list), keptRefusals-1)], 0, refusal)
}

// Latest returns them, newest first.
func (r *Refusals) Latest() []status.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]status.Refusal{}, r.list...)
}
