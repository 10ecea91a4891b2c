package dra

import (
	"context"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// keepSpecs writes again each spec of a prepared claim that has gone, until ctx ends. The runtime needs it at
// each start of a container, and the kubelet does not prepare the claim again for that.
func (p *preparer) keepSpecs(ctx context.Context, removed wait.Bell) {
	for {
		for uid := range p.core.Snapshot().Pool.Claims {
			if !p.specs.Has(uid) {
				p.restoreSpec(uid)
			}
		}
		if !wait.For(ctx, removed, checkInterval(p.timing)) {
			return
		}
	}
}

func (p *preparer) restoreSpec(uid string) {
	endTurn := p.turns.take(uid)
	defer endTurn()
	kept, _ := p.store.Claim(uid)
	if kept.Spec == nil || p.specs.Has(uid) {
		return
	}
	kept.SpecRestored = true
	if err := p.write(uid, kept); err != nil {
		p.log.Warn("cannot restore the CDI spec of a prepared claim", "claim", kept.Claim.Name, "error", err)
		return
	}
	p.log.Info("restored the CDI spec of a prepared claim", "claim", kept.Claim.Name)
}
