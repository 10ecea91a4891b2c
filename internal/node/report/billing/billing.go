// Package billing counts for how long each namespace has had how much of the node's cards.
//
// The counters outlive the proxy in its state directory. Only stored values are served, because Prometheus takes
// any fall of a counter for a restart from 0, and would count the whole value a second time.
package billing

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

const (
	// everySave is the time between two saves while any card is held.
	everySave = 5 * time.Second
	// settle lets a burst of admissions pass before the books are read.
	settle = 200 * time.Millisecond
)

// Proxy is what the counters read from and report to.
type Proxy interface {
	Books(core.Pods) (core.Snapshot, core.Books)
	SetChangingProblem(subject string, err error)
}

// Monitor is the part of [usage.Monitor] that the counters read.
type Monitor interface {
	Latest() usage.Report
	Renewed() <-chan struct{}
}

// Counters are those of one node. Totals may be called from any goroutine.
type Counters struct {
	// path is empty if nothing is stored.
	path string
	// ledger belongs to Run.
	ledger ledger
	saved  atomic.Pointer[ledger]
}

// Open goes on from what the last proxy stored. It returns counters that work even with an error, which says why they start from 0.
func Open(stateDir string) (c *Counters, err error) {
	c = new(Counters)
	if stateDir != "" {
		c.path = filepath.Join(stateDir, fileName)
		c.ledger, err = load(c.path, time.Now())
	}
	c.saved.Store(new(c.ledger))
	return c, err
}

// Totals returns the counters by namespace. The map is read-only.
func (c *Counters) Totals() map[string]Totals { return c.saved.Load().totals }

// Run counts until ctx ends. Pods is nil if there is no Pod watch.
func (c *Counters) Run(ctx context.Context, p Proxy, pods core.PodWatch, monitor Monitor) {
	saveAt := time.Now().Add(everySave)
	for {
		renewed := monitor.Renewed()
		watched, watchErr := readWatch(pods)
		snap, books := p.Books(watched)
		now := time.Now()
		c.ledger = c.ledger.next(holdingsOf(books, watched, monitor.Latest(), now), now)
		stopping := ctx.Err() != nil
		if stopping || !now.Before(saveAt) {
			p.SetChangingProblem("billing", cmp.Or(c.save(), watchErr, uncounted(books)))
			saveAt = now.Add(everySave)
		}
		if stopping {
			return
		}
		select {
		case <-snap.Updated:
			wait.Sleep(ctx, settle)
		case <-renewed:
		case <-time.After(time.Until(saveAt)):
		case <-ctx.Done():
		}
	}
}

// readWatch returns nil if there is no Pod watch, and an error while there is one that does not work.
func readWatch(watch core.PodWatch) (core.Pods, error) {
	if watch == nil {
		return nil, nil
	}
	pods, working, _ := watch.Pods()
	if pods == nil {
		pods = core.Pods{}
	}
	if !working {
		return pods, errors.New("new pods are not billed while the Pod watch does not work; mend what the note on it says, or set --watch-pods=false")
	}
	return pods, nil
}

// save stores the ledger if its totals have changed, and only then lets them be served.
func (c *Counters) save() error {
	if maps.Equal(c.ledger.totals, c.Totals()) {
		return nil
	}
	if c.path != "" {
		if err := save(c.path, c.ledger); err != nil {
			return err
		}
	}
	c.saved.Store(new(c.ledger))
	return nil
}
