package manifests

import (
	"testing"
)

func TestTraps(t *testing.T) {
	type lists = map[string][]string
	for name, tc := range map[string]struct {
		rules    string
		added    []string
		want     traps
		preempts []string
	}{
		"a card with one name has none": {rules: `{from: a.io/x, offer: [{replicaMemory: 4Gi}]}`},
		"two names of one offer are of different cards": {
			rules: `{from: a.io/x, offer: [{name: "a.io/{product}"}]}`, added: []string{"a.io/t4", "a.io/a100"},
		},
		"memory": {rules: `{from: a.io/x, offer: [{memoryUnit: 1Gi}]}`, preempts: []string{"a.io/x"}},
		"mixed names": {
			rules: `{from: a.io/x, offer: [{}, {name: a.io/y, replicas: 2}]}`, preempts: []string{"a.io/x", "a.io/y"},
			want: traps{sameCard: lists{"a.io/x": {"a.io/y"}, "a.io/y": {"a.io/x"}}},
		},
		"DRA": {
			rules: `{from: a.io/x, via: dra, offer: [{env: {A: b}}, {name: a.io/y, memoryUnit: 1Gi}]}`, preempts: []string{"a.io/x"},
			want: traps{
				sameCard: lists{"a.io/x": {"a.io/y"}, "a.io/y": {"a.io/x"}}, sameCardViaDRA: lists{"a.io/x": {"a.io/y"}, "a.io/y": {"a.io/x"}},
				variables: lists{"a.io/x": {"A", "NVIDIA_VISIBLE_DEVICES", "SHARE_PROXY_RESOURCE"}},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := trapsOf(resourcesOf(t, tc.rules, tc.added...))
			expectEqual(t, keys(got.preemption), tc.preempts)
			got.preemption = nil
			expectEqual(t, got, tc.want)
		})
	}
}
