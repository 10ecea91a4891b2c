package dra

import (
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// setLimits puts in force the memory limits of the pod of a claim that is held. A claim without a limit
// counts too, since it can raise the total of its pod's other claims on that card.
func (p *preparer) setLimits(claim pool.Claim) error {
	published := p.core.Snapshot().Pool
	if !published.SetsLimits() {
		return nil
	}
	granted := map[device.Ref]containerenv.Limit{}
	for _, use := range claim.Uses {
		if e := published.Lookup(use.Device); e != nil && granted[e.Ref()].Method != containerenv.LimitByDmem {
			granted[e.Ref()] = use.Limit
		}
	}
	if err := p.limits(claim.PodUID, granted); err != nil {
		return refusal.New(replicas.LimitNotSet, "%v", err)
	}
	return nil
}
