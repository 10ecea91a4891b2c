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
		`{}, {name: a.io/y, replicas: 4}`:        {Kind: wholeCards, Own: 1, AllOffers: 16},
		`{memoryUnit: 1Gi}`:                      {Kind: sharedCards, Own: 1, AllOffers: 32},
		`{replicas: 400, requireDistinct: true}`: {Kind: sharedCards, Own: 1, AllOffers: 32},
		`{replicas: 4}, {name: a.io/y}, {name: a.io/z, memoryUnit: 1Gi}`:    {Kind: replicas, Own: 4, AllOffers: 8},
		`{replicas: 4}, {name: a.io/y, replicas: 2, requireDistinct: true}`: {Kind: replicas, Own: 4, AllOffers: 8},
		`{replicaMemory: 10Gi}`:                             {Kind: replicas, Own: 16, AllOffers: 20},
		`{replicasLabel: count}`:                            {Kind: replicas, Own: 128, AllOffers: 128},
		`{replicas: 4}, {name: a.io/y, replicaMemory: 1Gi}`: {Kind: competingReplicas, Own: 4, AllOffers: 128},
		`{replicaMemory: 1Mi}, {name: a.io/y, replicas: 4}`: {Kind: competingReplicas, Own: 512, AllOffers: 512},
	} {
		t.Run(offers, func(t *testing.T) {
			row := searchRowOf(resourcesOf(t, "{from: a.io/x, via: dra, offer: ["+offers+"]}")[0].feeds[0], 79<<10)
			expectEqual(t, key{Kind: row.kind, Own: row.own, AllOffers: row.allOffers}, want)
		})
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
	if most := searchLimits(resourcesOf(t, `{from: a.io/x, via: dra, offer: [{}]}`), viaDRA, 0)["a.io/x"].most; most[0] < 16 {
		t.Errorf("the limits are %v", most)
	}
}

func TestANameOfSeveralRulesGetsTheStrictestOfEachLimit(t *testing.T) {
	resources := resourcesOf(t, `{from: a.io/x, nodes: few, via: dra, offer: [{}, {name: a.io/y, replicas: 100}]}, `+
		`{from: a.io/x, via: dra, offer: [{replicas: 16}]}`)
	expectEqual(t, searchLimits(resources, viaDRA, 0)["a.io/x"], searchLimit{most: []int{12, 9, 8, 7, 7, 7, 7}, mixed: 3})
}
