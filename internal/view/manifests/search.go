package manifests

import (
	"cmp"
	"math"
	"time"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/config"
)

// The scheduler finds DRA devices by trying one after another and backing up. When a pod almost
// fits, it tries every way to get that far before it gives up. This file counts those ways, as
// steps, and turns a time into limits on what a pod or a claim may ask for.

// The node that the limits are made for.
const (
	cardsPerNode    = 8
	defaultCardMiB  = 192 << 10
	replicasByLabel = 100  // stands for a count that a label gives
	maxDevices      = 4096 // a node withholds offers that would give it more
)

// The costs of a step, rounded up from what BenchmarkSlowestAdmitted in test/e2e/search measures.
const (
	// searchTime leaves room below 1 s for a slower machine.
	searchTime = 500 * time.Millisecond
	stepTime   = 4 * time.Microsecond
	// A step passes over every device of the node, and checks the counter of each free one that it could take.
	passTime  = 200 * time.Nanosecond
	checkTime = 2500 * time.Nanosecond
)

// otherClass stands for any class of another driver in the tables of searchLimits.
const otherClass = ""

// searchLimits are by DRA name.
type searchLimits struct {
	// most is how many devices may be asked for in all: in one request, in two, and so on.
	most map[string][]int
	// When requests accept different devices, the scheduler retries the one that does not fit for every
	// way to serve the others. Choices is the number of ways to pick up to 0, 1, 2 … devices, and its
	// last entry also stands for larger counts. Steps is the budget when this name is the one that does
	// not fit. Both are logarithms, because CEL can sum a list but cannot multiply one.
	choices map[string][]int
	steps   map[string]int
}

// forPods leaves out the memory names. No class maps them, so the scheduler never searches for a pod's
// count of one, which is in units of memory and goes to a node that uses the device plugin API.
func (s searchLimits) forPods(resources []resource) searchLimits {
	pods := searchLimits{most: map[string][]int{}, choices: map[string][]int{}, steps: map[string]int{}}
	for _, r := range resources {
		if r.has(countedViaDRA) {
			pods.most[r.name] = s.most[r.name]
			pods.choices[r.name] = s.choices[r.name]
			pods.steps[r.name] = s.steps[r.name]
		}
	}
	return pods
}

// layout is how an offer's devices lie on a card.
type layout struct {
	perCard int
	// forMany is set if one device serves several requests.
	forMany bool
	// crowded is set if another offer can take a part of the card. More devices may then be free than have room.
	crowded bool
}

func (l layout) devices() int { return min(l.perCard*cardsPerNode, maxDevices) }

// checked is how many counters a step may check, on a node with room for one less than count: those
// of the device that it takes, and of all that are free but have no room.
func (l layout) checked(count int) int {
	if l.forMany || l.crowded {
		return l.devices()
	}
	return 1 + max(0, l.devices()-(count-1))
}

func splitsCard(o config.Offer) bool {
	return o.MemoryUnitMiB == 0 && !o.RequireDistinct && (!o.Exclusive() || o.ReplicasLabel != "")
}

func layoutOf(f feed, largestCardMiB int64) layout {
	if !splitsCard(f.Offer) {
		return layout{perCard: 1, forMany: !f.Exclusive() || f.ReplicasLabel != ""}
	}
	l := layout{perCard: f.Replicas}
	if f.ReplicaMemoryMiB > 0 {
		l.perCard = int(max(1, cmp.Or(f.rule.DeviceMemoryMiB, largestCardMiB, defaultCardMiB)/f.ReplicaMemoryMiB))
	} else if f.ReplicasLabel != "" {
		l.perCard = max(f.Replicas, replicasByLabel)
	}
	for i, other := range f.rule.Offers {
		l.crowded = l.crowded || i != f.offerIndex && splitsCard(other)
	}
	return l
}

func searchLimitsOf(resources []resource, largestCardMiB int64) searchLimits {
	layouts, devices, onNode := map[string][]layout{}, map[string]int{}, 0
	for _, r := range resources {
		for _, f := range r.only(viaDRA).feeds {
			l := layoutOf(f, largestCardMiB)
			layouts[r.name], devices[r.name] = append(layouts[r.name], l), max(devices[r.name], l.devices())
		}
		onNode = min(onNode+devices[r.name], maxDevices)
	}
	stepsFor := func(checked int) float64 {
		return float64(searchTime) / float64(stepTime+time.Duration(onNode)*passTime+time.Duration(checked)*checkTime)
	}
	s := searchLimits{map[string][]int{}, map[string][]int{otherClass: {0}}, map[string]int{otherClass: logarithm(stepsFor(0))}}
	for name, count := range devices {
		s.most[name] = mostOf(layouts[name], stepsFor)
		s.choices[name], s.steps[name] = choicesOf(count, stepsFor(0)), logarithm(stepsFor(count))
	}
	return s
}

// mostOf returns the largest count that stays within the steps, for each number of requests that can.
func mostOf(layouts []layout, stepsFor func(checked int) float64) (most []int) {
	fits := func(count, requests int) bool {
		for _, l := range layouts {
			if l.worstSearch(count, requests) > stepsFor(l.checked(count)) {
				return false
			}
		}
		return count <= resourceapi.AllocationResultsMaxSize
	}
	for requests := 1; fits(requests, requests); requests++ {
		count := requests
		for fits(count+1, requests) {
			count++
		}
		most = append(most, count)
	}
	return most
}

// worstSearch bounds the steps for a count that is divided among requests, on a node with room for one less.
func (l layout) worstSearch(count, requests int) float64 {
	room := count - 1
	candidates := room
	if l.forMany && requests > 1 {
		candidates = cardsPerNode
	} else if l.crowded {
		candidates = min(room, cardsPerNode) * l.perCard
	}
	return l.search(candidates, room, requests)
}

// search counts the steps for the slowest way to divide the room among the requests, of which the last fails.
func (l layout) search(candidates, room, requests int) (worst float64) {
	if requests == 1 {
		return picksUpTo(candidates, room)
	}
	for count := 1; count <= min(candidates, room-(requests-2)); count++ {
		left := candidates - count
		if l.forMany {
			left = candidates
		}
		worst = max(worst, picksUpTo(candidates, count-1)+picks(candidates, count)*l.search(left, room-count, requests-1))
	}
	return worst
}

// choicesOf stops at a count that is over the budget even as the request that does not fit. A count above the devices is
// meant for a larger node, so it is judged on one.
func choicesOf(devices int, steps float64) (choices []int) {
	ways := func(count int) float64 { return picksUpTo(max(devices, count), count) }
	for count := 0; ways(count-2) <= steps; count++ {
		choices = append(choices, logarithm(ways(count)))
	}
	return choices
}

// picks is the number of ways to choose count of the devices.
func picks(devices, count int) float64 {
	ways := 1.0
	for i := range count {
		ways = ways * float64(max(0, devices-i)) / float64(i+1)
	}
	return ways
}

func picksUpTo(devices, count int) (ways float64) {
	for i := range count + 1 {
		ways += picks(devices, i)
	}
	return ways
}

// logarithm is in tenths of a doubling.
func logarithm(x float64) int { return int(math.Round(10 * math.Log2(x))) }
