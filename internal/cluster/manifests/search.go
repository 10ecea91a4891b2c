package manifests

import (
	"cmp"
	"fmt"
	"math"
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
// the offer's own, and those of all the offers through DRA.
type searchRow struct {
	kind           offerKind
	own, allOffers int
	most           []int // as in searchLimit
	tries          int   // how often the scheduler may look in vain for one such device
}

// searchTable limits what a pod or a claim may ask for. When a request almost fits a node, the scheduler
// tries every combination of the node's devices before it gives up, and other pods wait.
//
// BenchmarkTable in test/e2e/search measured each figure, with the allocator of Kubernetes 1.37 on an AMD EPYC core.
// It takes our slices for 8 cards, leaves the node one device short, and raises the count for as long as the refusal
// takes at most 1 s of CPU time. It stops at 16 devices and 8 requests. For tries, it counts how often the scheduler can find
// in that time that none of the offer's devices is usable. The first row that covers an offer applies.
var searchTable = []searchRow{
	{kind: wholeCards, own: 1, allOffers: 2, most: []int{16, 13, 11, 10, 9, 9, 9, 9}, tries: 33000},
	{kind: wholeCards, own: 1, allOffers: 6, most: []int{16, 12, 11, 10, 9, 9, 8, 8}, tries: 31000},
	{kind: wholeCards, own: 1, allOffers: 16, most: []int{15, 11, 10, 9, 9, 8, 8, 8}, tries: 19000},
	{kind: wholeCards, own: 1, allOffers: 32, most: []int{14, 11, 9, 9, 8, 8, 8, 8}, tries: 12000},
	{kind: wholeCards, own: 1, allOffers: 64, most: []int{13, 10, 9, 8, 7, 7, 7}, tries: 5400},
	{kind: wholeCards, own: 1, allOffers: 128, most: []int{12, 9, 8, 8, 7, 7, 7}, tries: 3800},
	{kind: wholeCards, own: 1, allOffers: 512, most: []int{10, 8, 7, 6, 6, 6}, tries: 600},

	{kind: sharedCards, own: 1, allOffers: 32, most: []int{14, 12, 9, 7, 6}, tries: 16000},
	{kind: sharedCards, own: 1, allOffers: 128, most: []int{13, 10, 7, 6, 5}, tries: 4200},
	{kind: sharedCards, own: 1, allOffers: 512, most: []int{10, 8, 5, 4}, tries: 890},

	{kind: replicas, own: 4, allOffers: 8, most: []int{16, 11, 10, 9, 8, 8, 8, 8}, tries: 15000},
	{kind: replicas, own: 16, allOffers: 20, most: []int{13, 10, 8, 8, 7, 7, 7}, tries: 5600},
	{kind: replicas, own: 48, allOffers: 52, most: []int{12, 9, 7, 7, 7, 6}, tries: 1200},
	{kind: replicas, own: 128, allOffers: 128, most: []int{9, 7, 7, 6, 6, 6}, tries: 560},
	{kind: replicas, own: 512, allOffers: 512, most: []int{7, 5, 5, 5, 5}, tries: 120},

	{kind: competingReplicas, own: 2, allOffers: 8, most: []int{16, 8, 7, 7, 7, 6}, tries: 24000},
	{kind: competingReplicas, own: 3, allOffers: 16, most: []int{8, 6, 6, 6, 5}, tries: 13000},
	{kind: competingReplicas, own: 4, allOffers: 16, most: []int{7, 6, 5, 5, 5}, tries: 11000},
	{kind: competingReplicas, own: 8, allOffers: 32, most: []int{5, 4, 4, 4}, tries: 6900},
	{kind: competingReplicas, own: 4, allOffers: 128, most: []int{6, 5, 4, 4}, tries: 3700},
	{kind: competingReplicas, own: 20, allOffers: 64, most: []int{3, 3, 3}, tries: 3300},
	{kind: competingReplicas, own: 20, allOffers: 512, most: []int{3, 3, 3}, tries: 410},
	{kind: competingReplicas, own: 126, allOffers: 128, most: []int{2, 2}, tries: 460},
	{kind: competingReplicas, own: 254, allOffers: 256, most: []int{2}, tries: 250},
	{kind: competingReplicas, own: 512, allOffers: 512, most: []int{1}, tries: 120},
}

const (
	// These stand in for what only a node knows.
	defaultCardMiB  = 192 << 10
	replicasByLabel = 100
	// measuredCards is the size of the node that the table is for.
	measuredCards = 8
	// maxPerCard is the most devices on each of those cards. A node withholds offers that would give it more.
	maxPerCard = 512
)

// searchLimit is what a pod or a claim may ask of one DRA name.
type searchLimit struct {
	// most is how many devices may be asked for in all: in one request, in two, and so on.
	most []int
	// When requests accept different devices, the scheduler retries the one that does not fit for every way to serve the others.
	// So the product of the requests' ways is limited. Both fields are logarithms, since CEL can sum a list but not multiply one.
	ways  []int // to choose no device, one, two, and so on; the last also stands for larger counts
	mixed int   // the limit on the sum
}

// searchLimits returns a limit for each name with a feed that passes the test. Of several rules, the strictest counts.
func searchLimits(resources []resource, searched func(feed) bool, largestCardMiB int64) map[string]searchLimit {
	allOffers := allOffersOf(resources, largestCardMiB)
	all := map[string]searchLimit{}
	for _, r := range resources {
		r = r.only(searched)
		if len(r.feeds) == 0 {
			continue
		}
		row := searchRowOf(r.feeds[0], allOffers, largestCardMiB)
		for _, f := range r.feeds[1:] {
			row = stricter(row, searchRowOf(f, allOffers, largestCardMiB))
		}
		devices := measuredCards * mostPerCard(r, largestCardMiB)
		// Each try goes through the ways to choose one device.
		mixed := logarithm(float64(row.tries) * ways(devices, 1))
		all[r.name] = searchLimit{most: row.most, ways: waysUpTo(mixed, devices), mixed: mixed}
	}
	return all
}

// limitBesideOtherDrivers is like searchLimit.mixed, for a claim that also asks for another driver's devices.
// We do not know those, so a look for one is taken to cost as much as a look for a whole card.
func limitBesideOtherDrivers(resources []resource, largestCardMiB int64) int {
	row := firstRow(wholeCards, 1, allOffersOf(resources, largestCardMiB))
	return logarithm(float64(row.tries))
}

func stricter(a, b searchRow) searchRow {
	most := make([]int, min(len(a.most), len(b.most)))
	for i := range most {
		most[i] = min(a.most[i], b.most[i])
	}
	return searchRow{most: most, tries: min(a.tries, b.tries)}
}

func searchRowOf(f feed, allOffers int, largestCardMiB int64) searchRow {
	splitting := 0
	for _, offer := range f.rule.Offers {
		if splitsCard(feed{Offer: offer}) {
			splitting++
		}
	}
	own := devicesPerCard(f, largestCardMiB)
	kind := sharedCards
	switch {
	case takesWholeCard(f), splitsCard(f) && own == 1:
		kind = wholeCards
	case splitsCard(f) && splitting == 1:
		kind = replicas
	case splitsCard(f):
		kind = competingReplicas
	}
	return firstRow(kind, own, allOffers)
}

func firstRow(kind offerKind, own, allOffers int) searchRow {
	// The last row of each kind covers every offer of that kind.
	covers := func(row searchRow) bool { return row.kind == kind && own <= row.own && allOffers <= row.allOffers }
	return searchTable[slices.IndexFunc(searchTable, covers)]
}

func takesWholeCard(f feed) bool { return f.Exclusive() && f.ReplicasLabel == "" }
func splitsCard(f feed) bool     { return !takesWholeCard(f) && !byMemory(f) && !f.RequireDistinct }

// allOffersOf returns the devices of all DRA names, for each card. Each step of a search passes over
// all the devices of the node, and one node may have the names of every rule.
func allOffersOf(resources []resource, largestCardMiB int64) (sum int) {
	for _, r := range resources {
		sum += mostPerCard(r.only(viaDRA), largestCardMiB)
	}
	return min(sum, maxPerCard)
}

func mostPerCard(r resource, largestCardMiB int64) (most int) {
	for _, f := range r.feeds {
		most = max(most, devicesPerCard(f, largestCardMiB))
	}
	return most
}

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
	return int(min(max(count, 1), maxPerCard))
}

// ways returns how many sets of up to count devices the scheduler may try.
func ways(devices, count int) float64 {
	sets := 1.0
	ofSize := 1.0
	for size := 1; size <= min(count, devices); size++ {
		ofSize *= float64(devices-size+1) / float64(size)
		sets += ofSize
	}
	// A node that is one short, however large, tries to add each device to each set of those that it has.
	return max(sets, math.Exp2(float64(count-1))*float64(devices))
}

// waysUpTo returns the logarithm of the ways for each count from 0, and ends with the first that is above the limit.
func waysUpTo(limit, devices int) []int {
	all := []int{0}
	for count := 1; all[count-1] <= limit; count++ {
		all = append(all, logarithm(ways(devices, count)))
	}
	return all
}

// logarithm is in tenths of a doubling.
func logarithm(x float64) int { return int(math.Round(10 * math.Log2(x))) }

// defineSearchLimits gives the policy a table for each field of the limits.
func (p *policy) defineSearchLimits(limits map[string]searchLimit) {
	p.define("most", tableOf(limits, func(l searchLimit) []int { return l.most }))
	p.define("ways", tableOf(limits, func(l searchLimit) []int { return l.ways }))
	p.define("mixed", tableOf(limits, func(l searchLimit) int { return l.mixed }))
}

// waysOf returns the CEL that looks a count up in searchLimit.ways.
func waysOf(name, count string) string {
	return fmt.Sprintf("int(variables.ways[%s][[int(%s), size(variables.ways[%[1]s]) - 1].min()])", name, count)
}
