package configsync

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheLogNamesWhatNoNodeOffers(t *testing.T) {
	const misspelt = "{version: v1, rules: [{from: a.io/gpus, offer: [{}, {name: a.io/x, replicas: 2}]}]}"
	offering := func(o summary.Offer) []summary.Card {
		return []summary.Card{{ID: "GPU-1", MemoryMiB: 1024, Offers: []summary.Offer{o}}}
	}
	movingTo := func(frontEnd string) []summary.Card {
		return offering(summary.Offer{Name: "a.io/x", Via: summary.ViaMoving, MovingTo: frontEnd})
	}
	for name, tc := range map[string]struct {
		config string
		cards  []summary.Card
		down   bool
		want   string
	}{
		"a misspelt from":       {config: misspelt, cards: offering(summary.Offer{Name: "a.io/gpu"}), want: "a.io/gpus, a.io/x"},
		"a retired name":        {config: viaDRA("a.io/x"), cards: offering(summary.Offer{Name: "a.io/x", Kind: summary.Retired}), want: "a.io/x"},
		"a name that moves out": {config: viaDRA("a.io/x"), cards: movingTo(summary.DevicePlugin), want: "a.io/x"},
		"a name that moves in":  {config: viaDRA("a.io/x"), cards: movingTo(summary.ViaDRA)},
		"a name on offer":       {config: viaDRA("a.io/x"), cards: offering(summary.Offer{Name: "a.io/x"})},
		"a name by product":     {config: byProduct, cards: offering(summary.Offer{Name: "a.io/gpu"})},
		"no cards":              {config: misspelt},
		"an earlier config":     {config: misspelt, cards: offering(summary.Offer{Name: "a.io/gpu"}), down: true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.options.Classes, r.options.Policies = false, false
				r.addHost("a", tc.cards...).down = tc.down
				r.addHost("without-gpu")
				r.prepare(tc.config)
				var log strings.Builder
				testkit.Must(r.t, r.options.Run(r.t.Context(), r.client, &log))
				_, warning, _ := strings.Cut(log.String(), "No node with this config offers ")
				if got, _, _ := strings.Cut(warning, " yet."); got != tc.want {
					r.t.Errorf("the log warns of %q, want %q:\n%s", got, tc.want, &log)
				}
			})
		})
	}
}
