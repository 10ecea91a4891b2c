package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/testkit"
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

func TestANoteSaysWhereTheCardsOfANodeAreNotChecked(t *testing.T) {
	const whole = `{from: a.io/x, via: dra, offer: [{}, {name: a.io/y, replicas: 2}]}`
	for name, tc := range map[string]struct{ rules, want string }{
		"whole cards through DRA": {rules: whole},
		"no DRA rule":             {rules: `{from: a.io/x, offer: [{}]}`, want: "has no effect"},
		"only replicas":           {rules: `{from: a.io/x, via: dra, offer: [{replicas: 2}]}`, want: "has no effect"},
		"a label gives replicas":  {rules: `{from: a.io/x, via: dra, offer: [{replicasLabel: count}]}`, want: "does not limit a.io/x"},
		"one name passes through": {rules: whole + `, {from: b.io/x, nodes: new, via: dra, offer: [{}]}`, want: "does not limit b.io/x"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := Generate(configOf(t, tc.rules), Options{CardsPerNode: 8})
			testkit.Must(t, err)
			if len(out.Notes) != min(1, len(tc.want)) || !strings.Contains(strings.Join(out.Notes, ""), tc.want) {
				t.Errorf("the notes are %q, want %q", out.Notes, tc.want)
			}
		})
	}
}

func TestANegativeNumberOfCardsIsRefused(t *testing.T) {
	_, err := Generate(configOf(t, `{from: a.io/x, via: dra, offer: [{}]}`), Options{CardsPerNode: -1})
	if !strings.Contains(fmt.Sprint(err), "--cards-per-node: -1 is negative") {
		t.Errorf("got %v", err)
	}
}
