package manifests

import (
	"fmt"
	"testing"
)

func TestTheRowOfTheFirstOffer(t *testing.T) {
	type key struct {
		Kind           offerKind
		Own, AllOffers int
	}
	for offers, want := range map[string]key{
		`{}`:                                     {Kind: wholeCards, Own: 1, AllOffers: 2},
		`{}, {name: a.io/y, replicas: 8}`:        {Kind: wholeCards, Own: 1, AllOffers: 16},
		`{memoryUnit: 1Gi}`:                      {Kind: sharedCards, Own: 1, AllOffers: 32},
		`{replicas: 400, requireDistinct: true}`: {Kind: sharedCards, Own: 1, AllOffers: 32},
		`{replicas: 4}, {name: a.io/y}, {name: a.io/z, memoryUnit: 1Gi}`:    {Kind: replicas, Own: 4, AllOffers: 8},
		`{replicas: 4}, {name: a.io/y, replicas: 2, requireDistinct: true}`: {Kind: replicas, Own: 4, AllOffers: 8},
		`{replicaMemory: 10Gi}`:                              {Kind: replicas, Own: 16, AllOffers: 20},
		`{replicaMemory: 40Gi}, {name: a.io/y, replicas: 8}`: {Kind: wholeCards, Own: 1, AllOffers: 16},
		`{replicasLabel: count}`:                             {Kind: replicas, Own: 128, AllOffers: 128},
		`{replicas: 4}, {name: a.io/y, replicaMemory: 1Gi}`:  {Kind: competingReplicas, Own: 4, AllOffers: 128},
		`{replicaMemory: 1Mi}, {name: a.io/y, replicas: 4}`:  {Kind: competingReplicas, Own: 512, AllOffers: 512},
	} {
		t.Run(offers, func(t *testing.T) {
			resources := resourcesOf(t, "{from: a.io/x, via: dra, offer: ["+offers+"]}")
			row := searchRowOf(resources[0].feeds[0], allOffersOf(resources, 79<<10), 79<<10)
			expectEqual(t, key{Kind: row.kind, Own: row.own, AllOffers: row.allOffers}, want)
		})
	}
}

func TestTheDevicesOfOtherRulesCount(t *testing.T) {
	const whole = `{from: a.io/x, via: dra, offer: [{}]}`
	for name, tc := range map[string]struct{ rules, sameAs string }{
		"another rule's replicas": {
			rules:  whole + `, {from: a.io/y, via: dra, offer: [{replicas: 500}]}`,
			sameAs: `{from: a.io/x, via: dra, offer: [{}, {name: a.io/y, replicas: 500}]}`,
		},
		"not without DRA": {rules: whole + `, {from: a.io/y, offer: [{replicas: 500}]}`, sameAs: whole},
		"a name of two rules counts once": {
			rules:  whole + `, {from: a.io/y, nodes: few, via: dra, offer: [{replicas: 60}]}, {from: a.io/y, via: dra, offer: [{replicas: 50}]}`,
			sameAs: `{from: a.io/x, via: dra, offer: [{}, {name: a.io/y, replicas: 60}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := searchLimits(resourcesOf(t, tc.rules), viaDRA, 0)["a.io/x"]
			expectEqual(t, got, searchLimits(resourcesOf(t, tc.sameAs), viaDRA, 0)["a.io/x"])
		})
	}
}

func TestWays(t *testing.T) {
	for name, tc := range map[string]struct {
		devices, count int
		want           float64
	}{
		"one device, or none yet": {devices: 32, count: 1, want: 1 + 32},
		"two devices":             {devices: 32, count: 2, want: 1 + 32 + 32*31/2},
		"all the cards":           {devices: 8, count: 8, want: 1 << 7 * 8},
		"a larger node":           {devices: 8, count: 12, want: 1 << 11 * 8},
	} {
		t.Run(name, func(t *testing.T) { expectEqual(t, ways(tc.devices, tc.count), tc.want) })
	}
}

func TestEveryConfigAdmitsOneOfEachNameAndEightWholeCards(t *testing.T) {
	for _, replicas := range []int{2, 100, 1 << 30} {
		rules := fmt.Sprintf(`{from: a.io/x, via: dra, offer: [{}, {name: a.io/y, replicas: %d}, {name: a.io/z, replicaMemory: 1Mi}]}`, replicas)
		limits := searchLimits(resourcesOf(t, rules), viaDRA, 0)
		if len(limits["a.io/y"].most) == 0 || len(limits["a.io/z"].most) == 0 || limits["a.io/x"].most[0] < 8 {
			t.Errorf("with %d replicas the limits are %v", replicas, limits)
		}
	}
}

func TestEveryKindHasARowForTheLargestOffer(t *testing.T) {
	largest := map[offerKind]searchRow{}
	for _, row := range searchTable {
		largest[row.kind] = row
	}
	for kind, own := range map[offerKind]int{wholeCards: 1, sharedCards: 1, replicas: maxPerCard, competingReplicas: maxPerCard} {
		if row := largest[kind]; row.own < own || row.allOffers < maxPerCard {
			t.Errorf("the last row of kind %d is %+v", kind, row)
		}
	}
}

func TestANodeOfSixteenWholeCardsCanGoToOnePod(t *testing.T) {
	for _, offers := range []string{`{}`, `{}, {name: a.io/y, replicas: 4}`} {
		limits := searchLimits(resourcesOf(t, "{from: a.io/x, via: dra, offer: ["+offers+"]}"), viaDRA, 0)
		if most := limits["a.io/x"].most; most[0] < 16 {
			t.Errorf("with the offers %s the limits are %v", offers, most)
		}
	}
}

func TestANameOfSeveralRulesGetsTheStrictestOfEachLimit(t *testing.T) {
	resources := resourcesOf(t, `{from: a.io/x, nodes: few, via: dra, offer: [{}, {name: a.io/y, replicas: 100}]}, `+
		`{from: a.io/x, via: dra, offer: [{replicas: 16}]}`)
	limit := searchLimits(resources, viaDRA, 0)["a.io/x"]
	expectEqual(t, limit.most, []int{9, 7, 7, 6, 6, 6})
	expectEqual(t, limit.mixed, logarithm(560*ways(8*16, 1)))
}

func TestStricterTakesTheLowerOfEachFigure(t *testing.T) {
	row := stricter(searchRow{most: []int{9, 4, 4}, tries: 10}, searchRow{most: []int{8, 5}, tries: 20})
	expectEqual(t, row.most, []int{8, 4})
	expectEqual(t, row.tries, 10)
}
