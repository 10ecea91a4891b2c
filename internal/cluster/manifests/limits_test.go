package manifests

import "testing"

func TestLimits(t *testing.T) {
	type counts = map[string]int
	type sizes = map[string]int64
	for name, tc := range map[string]struct {
		rules        string
		cardMiB      int64
		pods, claims limits
	}{
		"a name of our own": {
			rules: `{from: a.io/gpu, nodes: ci, offer: [{name: a.io/x, maxPerContainer: 2}]}`,
			pods:  limits{perContainer: counts{"a.io/x": 2}},
		},
		"the vendor's name passes through on other nodes":   {rules: `{from: a.io/x, nodes: ci, offer: [{maxPerContainer: 2}]}`},
		"the vendor's name passes through on other devices": {rules: `{from: a.io/x, devices: {indexes: [0]}, offer: [{maxPerContainer: 2}]}`},
		"a well-known name passes through":                  {rules: `{from: a.io/x, offer: [{name: nvidia.com/gpu, maxPerContainer: 2}]}`},
		"a wildcard does not make our own name the vendor's": {
			rules: `{from: "*", nodes: ci, offer: [{name: a.io/x, maxPerContainer: 2}]}`,
			pods:  limits{perContainer: counts{"a.io/x": 2}},
		},
		"nothing passes a rule for all": {
			rules: `{from: a.io/x, nodes: ci, offer: [{maxPerContainer: 2}]}, {from: a.io/*, offer: []}`,
			pods:  limits{perContainer: counts{"a.io/x": 2}},
		},
		"the larger limit counts, and for claims only DRA's": {
			rules: `{from: a.io/x, nodes: ci, via: dra, offer: [{maxPerContainer: 2}]}, {from: a.io/*, offer: [{maxPerContainer: 3}]}`,
			pods:  limits{perContainer: counts{"a.io/x": 3}}, claims: limits{perContainer: counts{"a.io/x": 2}},
		},
		"a rule without a limit lifts it": {rules: `{from: a.io/x, nodes: ci, offer: [{maxPerContainer: 2}]}, {from: a.io/*, offer: [{}]}`},
		"units are rounded down": {
			rules: `{from: a.io/x, offer: [{memoryUnit: 1Gi}]}`, cardMiB: 14967,
			pods: limits{cardUnits: sizes{"a.io/x": 14}, unitMiB: sizes{"a.io/x": 1024}},
		},
		"no memory limit without the largest card": {
			rules: `{from: a.io/x, deviceMemory: 8Gi, offer: [{memoryUnit: 1Gi}]}`,
			pods:  limits{unitMiB: sizes{"a.io/x": 1024}},
		},
		"deviceMemory stands for the card": {
			rules: `{from: a.io/x, deviceMemory: 24Gi, offer: [{memoryUnit: 1Gi}]}`, cardMiB: 16384,
			pods: limits{cardUnits: sizes{"a.io/x": 24}, unitMiB: sizes{"a.io/x": 1024}},
		},
		"a rule that counts devices lifts the memory limit": {
			rules: `{from: a.io/x, nodes: ci, offer: [{memoryUnit: 1Gi}]}, {from: a.io/*, offer: [{}]}`, cardMiB: 16384,
		},
		"memory only through DRA needs a claim": {
			rules: `{from: a.io/x, via: dra, offer: [{memoryUnit: 1Gi}]}`, cardMiB: 16384,
			pods:   limits{claimOnly: map[string]string{"a.io/x": "share-proxy.a.io.x"}},
			claims: limits{cardUnits: sizes{"a.io/x": 16}, unitMiB: sizes{"a.io/x": 1024}},
		},
		"memory on both front ends does not": {
			rules: `{from: a.io/x, nodes: new, via: dra, offer: [{memoryUnit: 1Gi}]}, {from: a.io/x, offer: [{memoryUnit: 1Gi}]}`,
			pods:  limits{unitMiB: sizes{"a.io/x": 1024}}, claims: limits{unitMiB: sizes{"a.io/x": 1024}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			resources := resourcesOf(t, tc.rules)
			expectEqual(t, podLimits(resources, tc.cardMiB), tc.pods)
			expectEqual(t, claimLimits(resources, tc.cardMiB), tc.claims)
		})
	}
}
