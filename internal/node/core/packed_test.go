package core

import (
	"testing"

	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

func TestAPackedHoldOnAnUnknownCardKeepsClaimsOffEveryCard(t *testing.T) {
	c := newCore(t, `{from: "*", deviceMemory: 2Gi, devices: {ids: a}, offer: [{name: x.io/m, memoryUnit: 1Gi, policy: packed}]},
		{from: "*", via: dra, offer: [{name: x.io/s, replicas: 2}]}`, "a", "b")
	c.SetDriver(nil)
	mayClaim := func() bool {
		defer c.ReleaseClaim("claim")
		_, refusal := c.HoldClaim("claim", pool.Claim{Uses: []pool.Use{{Request: "r", Device: c.Snapshot().Pool.Entries[0].Name}}})
		return refusal == nil
	}
	for card, want := range map[string]bool{"a": true, "b": false, "": false} {
		held := Allocation{Name: memory, IDs: []string{"share-proxy::0"}, Granted: true, UnitMiB: 1024, Card: card}
		c.Record(Update{Holders: map[Owner]Holder{"pod": {UID: "pod", Allocations: []Allocation{held}}}})
		if got := mayClaim(); got != want {
			t.Errorf("with the hold on %q, a claim on b is allowed: %t", card, got)
		}
	}
}
