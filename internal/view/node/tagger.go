package node

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

const (
	figuresEvery = time.Minute
	// startupWait is how long tags are left alone for want of an input. Without it, every restart
	// of the proxy would take them off the Node for a moment.
	startupWait = time.Minute
	// tagGap bounds the writes even if a rule selects on a label that its own outcome changes.
	tagGap = time.Second
)

// publishTags writes a change of hardware or sharing at once, and changing figures once a minute.
func (a *Agent) publishTags(ctx context.Context, p Proxy) {
	// Repairs are limited, because whatever undid a tag may do so again.
	repairs := rate.NewLimiter(rate.Every(figuresEvery), 5)
	begun := time.Now()
	var written tags
	var figuresAt time.Time
	var pause kubeapi.Backoff
	for {
		snap, again := p.Snapshot(), time.Hour
		a.mu.Lock()
		node, inventory := a.node, a.inventory
		a.mu.Unlock()
		if early := startupWait - time.Since(begun); early > 0 && !hasAllInputs(snap, inventory) {
			again = early
		} else if node != nil {
			want := wantedTags(snap.Config.Node, inventory, shares(snap))
			figuresIn := figuresEvery - time.Since(figuresAt)
			change, bare := want.patchFor(node, figuresIn <= 0), want.patchFor(node, false)
			switch {
			case change.size() == 0:
				written = want
				if figuresIn > 0 {
					again = figuresIn
				}
			case change.size() == bare.size() && want.sameHardware(written) && !repairs.Allow():
				again = figuresEvery / 4
			default:
				gap := tagGap
				if _, err := a.write(ctx, change); err != nil {
					gap = pause.After(err)
				} else if written, pause = want, 0; touchesFigures(change, want) {
					figuresAt = time.Now()
				}
				if !wait.Sleep(ctx, gap) {
					return
				}
				continue
			}
		}
		select {
		case <-snap.Changed:
		case <-a.tagsDue:
		case <-time.After(again):
		case <-ctx.Done():
			return
		}
	}
}

func hasAllInputs(snap core.Snapshot, inventory facts.Inventory) bool {
	return len(snap.Vendors) > 0 && snap.Labels != nil && !slices.ContainsFunc(snap.Devices, func(d rename.Assignment) bool {
		_, lookedUp := slices.BinarySearch(inventory.IDs, d.ID)
		return !lookedUp
	})
}

func touchesFigures(p patch, t tags) bool {
	for key := range t.figures {
		if _, ok := p.Metadata.Annotations[key]; ok {
			return true
		}
	}
	return false
}

func shares(snap core.Snapshot) bool {
	return slices.ContainsFunc(snap.Devices, func(d rename.Assignment) bool {
		return slices.ContainsFunc(d.Offers, func(o config.Offer) bool { return !o.Exclusive() })
	})
}
