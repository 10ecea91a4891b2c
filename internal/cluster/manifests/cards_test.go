package manifests

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhichNamesAreHeldToTheCardsOfANode(t *testing.T) {
	for name, tc := range map[string]struct {
		rules string
		want  map[string][]string
	}{
		"whole cards, with the other names of those cards": {
			rules: `{from: a.io/x, via: dra, offer: [{}, {name: a.io/y, replicas: 2}]}, {from: a.io/nic, via: dra, offer: [{replicas: 2}]}`,
			want:  map[string][]string{"a.io/x": {"a.io/x", "a.io/y"}},
		},
		"not without DRA":               {rules: `{from: a.io/x, offer: [{}]}`},
		"not if a label gives replicas": {rules: `{from: a.io/x, via: dra, offer: [{replicasLabel: count}]}`},
		"not if it passes through":      {rules: `{from: a.io/x, nodes: new, via: dra, offer: [{}]}`},
		"not if other nodes have replicas": {
			rules: `{from: a.io/x, nodes: new, via: dra, offer: [{}]}, {from: a.io/x, offer: [{replicas: 2}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			resources := resourcesOf(t, tc.rules)
			expectEqual(t, cardLimitOf(resources, trapsOf(resources), 8).names, tc.want)
		})
	}
}

func TestANegativeNumberOfCardsIsRefused(t *testing.T) {
	_, err := Generate(configOf(t, `{from: a.io/x, via: dra, offer: [{}]}`), Options{CardsPerNode: -1})
	if !strings.Contains(fmt.Sprint(err), "--cards-per-node: -1 is negative") {
		t.Errorf("got %v", err)
	}
}
