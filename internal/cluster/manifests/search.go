package manifests

import (
	"cmp"
	"fmt"
	"slices"
)

// offerKind is how an offer's devices lie on a card, which decides how many combinations the scheduler can try.
type offerKind int

const (
	wholeCards        offerKind = iota // one device for each card, for one request
	sharedCards                        // one device for each card, for many requests: memoryUnit and requireDistinct
	replicas                           // several devices for each card
	competingReplicas                  // the same, on cards that another offer of replicas can partly fill
)

// searchRow has the limits for offers of one kind, up to a number of devices for each card:
// the offer's own, and those of all the offers of its rule.
type searchRow struct {
	kind           offerKind
	own, allOffers int
	most           []int // as in searchLimit
	mixed          int   // as in searchLimit
}

// searchTable limits what a pod or a claim may ask for. When a request almost fits a node, the scheduler
// tries every combination of the node's devices before it gives up, and other pods wait.
//
// BenchmarkTable in test/e2e/search measured each figure, with the allocator of Kubernetes 1.37 on an AMD EPYC core.
// It takes our slices for 8 cards, leaves the node one device short, and raises the count for as long as the refusal
// takes at most 1 s of CPU time. For mixed, it asks an empty node for single devices, and none suits the last request.
// It stops at 16 devices, 8 requests and a mixed of 5 (4 for sharedCards). The first row that covers an offer applies.
var searchTable = []searchRow{
	{kind: wholeCards, own: 1, allOffers: 2, most: []int{16, 12, 11, 10, 10, 9, 9, 9}, mixed: 5},
	{kind: wholeCards, own: 1, allOffers: 16, most: []int{14, 11, 9, 9, 8, 8, 8, 8}, mixed: 5},
	{kind: wholeCards, own: 1, allOffers: 32, most: []int{13, 10, 9, 8, 8, 7, 7}, mixed: 5},
	{kind: wholeCards, own: 1, allOffers: 64, most: []int{12, 10, 8, 8, 7, 7, 7}, mixed: 5},
	{kind: wholeCards, own: 1, allOffers: 128, most: []int{12, 9, 8, 7, 7, 7, 7}, mixed: 5},
	{kind: wholeCards, own: 1, allOffers: 512, most: []int{9, 7, 6, 6, 5}, mixed: 3},

	{kind: sharedCards, own: 1, allOffers: 32, most: []int{13, 12, 8, 6, 6}, mixed: 4},
	{kind: sharedCards, own: 1, allOffers: 128, most: []int{12, 9, 6, 5}, mixed: 4},
	{kind: sharedCards, own: 1, allOffers: 512, most: []int{10, 6, 4}, mixed: 3},

	{kind: replicas, own: 4, allOffers: 8, most: []int{15, 11, 9, 8, 8, 8, 7}, mixed: 4},
	{kind: replicas, own: 16, allOffers: 20, most: []int{12, 9, 8, 8, 7, 7, 7}, mixed: 3},
	{kind: replicas, own: 48, allOffers: 52, most: []int{10, 8, 7, 7, 6, 6}, mixed: 2},
	{kind: replicas, own: 128, allOffers: 128, most: []int{10, 7, 6, 6, 5}, mixed: 2},
	{kind: replicas, own: 512, allOffers: 512, most: []int{7, 6, 5, 4}, mixed: 1},

	{kind: competingReplicas, own: 4, allOffers: 16, most: []int{7, 5, 5, 5, 5}, mixed: 3},
	{kind: competingReplicas, own: 8, allOffers: 32, most: []int{5, 4, 4, 4}, mixed: 3},
	{kind: competingReplicas, own: 4, allOffers: 128, most: []int{5, 4, 4, 4}, mixed: 3},
	{kind: competingReplicas, own: 20, allOffers: 64, most: []int{3, 3, 3}, mixed: 2},
	{kind: competingReplicas, own: 126, allOffers: 128, most: []int{2, 2}, mixed: 2},
	{kind: competingReplicas, own: 20, allOffers: 512, most: []int{2, 2}, mixed: 2},
	{kind: competingReplicas, own: 254, allOffers: 256, most: []int{2}, mixed: 1},
	{kind: competingReplicas, own: 512, allOffers: 512, most: []int{1}, mixed: 1},
}

const (
	// These stand in for what only a node knows.
	defaultCardMiB  = 192 << 10
	replicasByLabel = 100
	// maxPerCard is the most devices on each of 8 cards. A node withholds offers that would give it more.
	maxPerCard = 512
)

// searchLimit is what a pod or a claim may ask of one DRA name.
type searchLimit struct {
	// most is how many devices may be asked for in all: in one request, in two, and so on.
	most []int
	// mixed is how many may be asked for in all when the requests accept different devices. It is lower, because
	// the scheduler retries the request that does not fit for every way to serve the others.
	mixed int
	// byCard is set if the name has one device for each card.
	byCard bool
}

// searchLimits returns a limit for each name with a feed that passes the test. Of several rules, the strictest counts.
func searchLimits(resources []resource, searched func(feed) bool, largestCardMiB int64) map[string]searchLimit {
	all := map[string]searchLimit{}
	for _, r := range resources {
		for _, f := range r.only(searched).feeds {
			row := searchRowOf(f, largestCardMiB)
			limit := searchLimit{most: row.most, mixed: row.mixed, byCard: !splitsCard(f)}
			if earlier, found := all[r.name]; found {
				limit = stricter(limit, earlier)
			}
			all[r.name] = limit
		}
	}
	return all
}

func stricter(a, b searchLimit) searchLimit {
	most := make([]int, min(len(a.most), len(b.most)))
	for i := range most {
		most[i] = min(a.most[i], b.most[i])
	}
	return searchLimit{most: most, mixed: min(a.mixed, b.mixed), byCard: a.byCard && b.byCard}
}

func searchRowOf(f feed, largestCardMiB int64) searchRow {
	allOffers := 0
	splitting := 0
	for _, offer := range f.rule.Offers {
		sibling := feed{Offer: offer, rule: f.rule}
		allOffers = min(allOffers+devicesPerCard(sibling, largestCardMiB), maxPerCard)
		if splitsCard(sibling) {
			splitting++
		}
	}
	kind := sharedCards
	switch {
	case takesWholeCard(f):
		kind = wholeCards
	case splitsCard(f) && splitting == 1:
		kind = replicas
	case splitsCard(f):
		kind = competingReplicas
	}
	own := devicesPerCard(f, largestCardMiB)
	// The last row of each kind covers every offer of that kind.
	covers := func(row searchRow) bool { return row.kind == kind && own <= row.own && allOffers <= row.allOffers }
	return searchTable[slices.IndexFunc(searchTable, covers)]
}

func takesWholeCard(f feed) bool { return f.Exclusive() && f.ReplicasLabel == "" }
func splitsCard(f feed) bool     { return !takesWholeCard(f) && !byMemory(f) && !f.RequireDistinct }

func devicesPerCard(f feed, largestCardMiB int64) int {
	count := int64(f.Replicas)
	switch {
	case !splitsCard(f):
		count = 1
	case f.ReplicaMemoryMiB > 0:
		count = cmp.Or(f.rule.DeviceMemoryMiB, largestCardMiB, defaultCardMiB) / f.ReplicaMemoryMiB
	case f.ReplicasLabel != "":
		count = max(count, replicasByLabel)
	}
	return int(min(count, maxPerCard))
}

// defineSearchLimits gives the policy a table for each field of the limits.
func (p *policy) defineSearchLimits(limits map[string]searchLimit) {
	p.define("most", tableOf(limits, func(l searchLimit) []int { return l.most }))
	p.define("mixed", tableOf(limits, func(l searchLimit) int { return l.mixed }))
	p.define("byCard", tableOf(limits, func(l searchLimit) bool { return l.byCard }))
}

// mixedCount returns the CEL for what one request counts towards searchLimit.mixed. There are few ways to choose
// among a node's cards, so 1 or 2 cards count as one device, 3 to 8 as two, and more as a third of their number.
func mixedCount(name, count string) string {
	return fmt.Sprintf("(!variables.byCard[%s] ? int(%s) : int(%[2]s) <= 2 ? 1 : [2, int(%[2]s) / 3].max())", name, count)
}
