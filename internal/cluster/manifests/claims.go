package manifests

import (
	"fmt"

	"github.com/share-proxy/share-proxy/internal/api"
)

// otherClass stands for any class of another driver.
const otherClass = ""

const claimDevices = "(request.resource.resource == 'resourceclaims' ? dyn(object).?spec : dyn(object).?spec.?spec).?devices"

// newClaimPolicy returns a policy for the claims and templates that use one of the classes. Its checks can read:
//
//	requests  for each request, a list of what would satisfy it: request, class, count, bytes and picky
//	  class   is otherClass unless it is one of ours
//	  bytes   is the memory asked of each device, or 0
//	  picky   is set if it may accept other devices than a plain request for its class
//	classes   ours among those of the requests
func newClaimPolicy(name string, classes []string) policy {
	// The claim that the scheduler makes for a pod's extended resources is left out, since that pod has been judged already.
	// The field requests is null in a claim that has none, so it is checked for that.
	concerns := fmt.Sprintf(`
!('resource.kubernetes.io/extended-resource-claim' in dyn(object).?metadata.?annotations.orValue({})) &&
[dyn(%s.?requests.orValue([]))].exists(requests,
  requests != null && requests.exists(r,
    (r.?firstAvailable.orValue([]) + [r.?exactly.orValue({})]).exists(o, o.?deviceClassName.orValue('') in %s)))`, claimDevices, literal(classes))
	p := policy{name: name, on: creationOf("resource.k8s.io", "resourceclaims", "resourceclaimtemplates"), concerns: concerns}
	p.define("ours", literal(classes))
	p.define("devices", claimDevices+".value()")
	// The caps keep products from overflowing.
	p.define("requests", fmt.Sprintf(`
variables.devices.requests.map(r, (has(r.exactly) ? [r.exactly] : r.firstAvailable).map(o, {
  'request': dyn(r.name),
  'class': dyn(o.deviceClassName in variables.ours ? o.deviceClassName : %s),
  'count': dyn([int(o.?count.orValue(1)), 1000000].min()),
  'bytes': dyn(int([quantity(string(o.?capacity.?requests[?%s].orValue('0'))).asApproximateFloat(), 1e15].min())),
  'picky': dyn(has(o.selectors) || has(o.tolerations) || o.?adminAccess.orValue(false) || o.?allocationMode.orValue('') == 'All')
}))`, literal(otherClass), literal(api.MemoryCapacity)))
	p.define("classes", "variables.ours.filter(class, variables.requests.exists(r, r.exists(o, o.class == class)))")
	return p
}

// byClass returns a table with classes for its keys, in place of names.
func byClass[V any](byName map[string]V) map[string]V {
	values := map[string]V{}
	for name, value := range byName {
		values[api.ClassName(name)] = value
	}
	return values
}

// listsByClass is like byClass for lists of names, and turns those into classes too.
func listsByClass(byName map[string][]string) map[string][]string {
	lists := map[string][]string{}
	for class, names := range byClass(byName) {
		for _, name := range names {
			lists[class] = append(lists[class], api.ClassName(name))
		}
	}
	return lists
}

// claimPolicy rejects the claims that no node could serve, or that could stall the scheduler.
// A request with alternatives can be served if one of them can.
func claimPolicy(l limits, search map[string]searchLimit, besideOthers int, cards cardLimit, largerCardAdvice string) policy {
	p := newClaimPolicy("claims", keys(byClass(search)))
	if len(l.cardUnits) > 0 {
		cardMiB := map[string]int64{}
		for name, units := range l.cardUnits {
			cardMiB[name] = units * l.unitMiB[name]
		}
		p.define("cardMiB", table(byClass(cardMiB)))
		p.check("aboveCard", `
variables.requests.filter(r, r.all(o, o.class in variables.cardMiB && o.bytes > variables.cardMiB[o.class] * 1048576)).map(r,
  'request %s asks for %d MiB of one card, and the largest offers %d MiB; lower capacity.requests.memory'
  .format([r[0].request, (r[0].bytes + 1048575) / 1048576, variables.cardMiB[r[0].class]])`+andAdvice(largerCardAdvice)+`)`)
	}
	if len(l.perContainer) > 0 {
		p.define("maxPerContainer", table(byClass(l.perContainer)))
		p.define("unitMiB", "dyn("+table(byClass(l.unitMiB))+")")
		p.check("aboveMaxPerContainer", `
variables.requests.filter(r, r.all(o, o.class in variables.maxPerContainer && variables.maxPerContainer[o.class] <
  o.count * (o.class in variables.unitMiB ? int(o.bytes - 1) / (variables.unitMiB[o.class] * 1048576) + 1 : 1))).map(r,
  'request %s may have at most %d %s of %s (maxPerContainer); ask for less'.format([r[0].request, variables.maxPerContainer[r[0].class],
    r[0].class in variables.unitMiB ? 'units of %d MiB'.format([variables.unitMiB[r[0].class]]) : 'device(s)', r[0].class]))`)
	}
	if len(cards.names) > 0 {
		// Only what a claim needs for certain counts: the least of a request's alternatives, and nothing if it is picky.
		p.define("asks", `
variables.classes.map(class, {
  'name': dyn(class),
  'total': dyn(variables.requests.map(r, r.map(o, o.class == class && !o.picky ? int(o.count) : 0).min()).sum())
}).filter(a, a.total > 0)`)
		p.checkCards(cardLimit{perNode: cards.perNode, names: listsByClass(cards.names)})
	}
	checkClaimSearch(&p, search, besideOthers)
	return p
}

func checkClaimSearch(p *policy, search map[string]searchLimit, besideOthers int) {
	p.defineSearchLimits(byClass(search))
	p.define("searched", `
variables.classes.map(class, {
  'class': dyn(class),
  'counts': dyn(variables.requests.map(r, r.map(o, o.class == class ? int(o.count) : 0).max()).filter(n, n > 0))
})`)
	p.check("tooManyRequests", `
variables.searched.filter(a, size(a.counts) > size(variables.most[a.class])).map(a,
  '%d requests ask for %s, and more than %d could stall the scheduler; join some of them into one request with a count'
  .format([size(a.counts), a.class, size(variables.most[a.class])]))`)
	p.check("tooManyDevices", `
variables.searched.filter(a, size(a.counts) <= size(variables.most[a.class]) && a.counts.sum() > variables.most[a.class][size(a.counts) - 1]).map(a,
  'the claim asks for %d of %s in %d request(s), and more than %d could stall the scheduler; ask for fewer, or for a class with larger shares'
  .format([a.counts.sum(), a.class, size(a.counts), variables.most[a.class][size(a.counts) - 1]]))`)
	p.define("alike", `
!has(variables.devices.constraints) && (size(variables.requests) == 1 ||
  variables.requests.all(r, size(r) == 1 && !r[0].picky && r[0].class == variables.classes[0]))`)
	// A request has the ways of its largest alternative, doubled for each further one, and at most 8 times.
	p.define("inMix", `
variables.requests.map(r, [10 * (size(r) - 1), 30].min() +
  r.map(o, o.class in variables.ours ? `+waysOf("o.class", "o.count")+` : 0).max()).sum()`)
	p.define("onlyOurs", "variables.requests.all(r, r.all(o, o.class in variables.ours))")
	p.check("tooManyKinds", `
variables.alike || (variables.classes.all(class, variables.inMix <= variables.mixed[class]) &&
  (variables.onlyOurs || variables.inMix <= `+literal(besideOthers)+`)) ? [] :
['the claim asks for so many devices with different classes, selectors or constraints that it could stall the scheduler; ask for fewer, or make its requests alike']`)
}
