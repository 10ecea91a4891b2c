package manifests

import "fmt"

// newPodUses returns a policy for the pods that ask for one of the names. Its expressions can read:
//
//	containers  the init containers and then the others
//	uses        for each name that the pod asks for: name and by
//	  by        the containers that ask: container, count, at (its place), lasts (unless a plain init container)
//
// With conversions, each of those containers also has its limit. Once that has become a claim, the limit reads 0 and the count 1, for one device.
func newPodUses(name string, resourceNames []string, converted conversions) policy {
	concerns := fmt.Sprintf(`
(dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
  c.?resources.?limits.orValue({}).exists(name, name in %s))`, literal(resourceNames))
	p := policy{name: name, on: creationOf("", "pods"), concerns: concerns}
	p.define("containers", "dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers")
	p.define("order", "variables.containers.map(c, c.name)")
	p.define("inits", "dyn(object).spec.?initContainers.orValue([]).filter(c, c.?restartPolicy.orValue('') != 'Always').map(c, c.name)")
	// An extended resource always has a limit, and its request is the same.
	asks := "name in c.?resources.?limits.orValue({})"
	amounts := "'count': dyn(" + countOf("c.resources.limits[name]") + ")"
	if len(converted) > 0 {
		converted.findClaims(&p)
		const claimed = "c.name in variables.claimed[?name].orValue([])"
		limit := countOf("c.resources.?limits[?name].orValue('0')")
		asks += " || " + claimed
		amounts = fmt.Sprintf("'limit': dyn(%s),\n    'count': dyn([%[1]s, %s ? 1 : 0].max())", limit, claimed)
	}
	p.define("uses", literal(resourceNames)+`.map(name, {
  'name': dyn(name),
  'by': dyn(variables.containers.filter(c, `+asks+`).map(c, {
    'container': dyn(c.name),
    `+amounts+`,
    'at': dyn(variables.order.indexOf(c.name)),
    'lasts': dyn(!(c.name in variables.inits))
  }).filter(c, c.count > 0))
}).filter(use, size(use.by) > 0)`)
	return p
}

// countOf returns the CEL for a quantity as a number. The cap keeps sums from overflowing.
func countOf(quantity string) string {
	return "int([quantity(string(" + quantity + ")).asApproximateFloat(), 1e15].min())"
}

// newPodPolicy is like newPodUses, and its checks can also read:
//
//	asks      each of the uses, with total and counts
//	  total   the most that the pod holds at one time
//	  counts  the sizes of the DRA requests into which the scheduler splits that total
func newPodPolicy(name string, resourceNames []string, converted conversions) policy {
	p := newPodUses(name, resourceNames, converted)
	// A plain init container runs beside the sidecars before it, and passes its devices on.
	p.define("peaks", `
variables.uses.map(use, {
  'name': use.name, 'by': use.by,
  'lasting': dyn(use.by.filter(c, c.lasts).map(c, int(c.count))),
  'total': dyn(use.by.map(c, int(c.count) + use.by.filter(s, s.lasts && s.at < c.at).map(s, int(s.count)).sum()).max())
})`)
	p.define("asks", `
variables.peaks.map(a, {
  'name': a.name, 'by': a.by, 'total': a.total,
  'counts': dyn((a.lasting + [a.total - a.lasting.map(n, int(n)).sum()]).filter(n, n > 0))
})`)
	return p
}

// podPolicy rejects the pods that no node could run, that could stall the scheduler, or that would change their own memory limit.
func podPolicy(l limits, search map[string]searchLimit, cards cardLimit, limited []string, converted conversions, largerCardAdvice string) policy {
	p := newPodPolicy("pods", union(keys(l.claimOnly), keys(l.cardUnits), keys(l.perContainer), keys(search), limited, keys(converted)), converted)
	if len(l.claimOnly) > 0 {
		p.define("claimOnly", table(l.claimOnly))
		p.check("needsClaim", `
variables.asks.filter(a, a.name in variables.claimOnly).map(a,
  '%s is offered only through DRA, where a count cannot ask for memory; use a claim of the DeviceClass %s with capacity.requests.memory'
  .format([a.name, variables.claimOnly[a.name]]) +
  '. To have such limits turned into claims, an admin can run share-proxy-controller and apply what share-proxy manifests --controller prints')`)
	}
	if len(l.cardUnits) > 0 {
		p.define("cardUnits", table(l.cardUnits))
		p.define("unitMiB", table(l.unitMiB))
		p.check("aboveCard", `
variables.asks.filter(a, a.name in variables.cardUnits && a.total > variables.cardUnits[a.name]).map(a,
  'the pod asks for %d of %s, which must fit one card, and the largest has %d; ask for less, as a plain count of units of %d MiB'
  .format([a.total, a.name, variables.cardUnits[a.name], variables.unitMiB[a.name]])`+andAdvice(largerCardAdvice)+`)`)
	}
	if len(l.perContainer) > 0 {
		p.define("maxPerContainer", table(l.perContainer))
		p.check("aboveMaxPerContainer", `
variables.asks.filter(a, a.name in variables.maxPerContainer).map(a,
  a.by.filter(c, c.count > variables.maxPerContainer[a.name]).map(c,
    'container %s asks for %d of %s, and may have at most %d (maxPerContainer); lower its limit'
    .format([c.container, c.count, a.name, variables.maxPerContainer[a.name]]))
).filter(found, size(found) > 0).map(found, found[0])`)
	}
	if len(converted) > 0 {
		converted.checkConverted(&p)
	}
	if len(cards.names) > 0 {
		p.checkCards(cards)
	}
	if len(search) > 0 {
		checkPodSearch(&p, search)
	}
	if len(limited) > 0 {
		checkOwnLimit(&p, limited)
	}
	return p
}

// nodeNamePolicy rejects the pods that ask for a DRA name and skip the scheduler, which alone makes their
// claim. Such a pod would start with no device, and with every card if its image sets NVIDIA_VISIBLE_DEVICES=all.
// A policy cannot look up a node's front end. So this one stands apart, and an admin can unbind it alone.
func nodeNamePolicy(resources []resource, converted conversions) policy {
	var draNames []string
	for _, r := range resources {
		if !r.has(viaDRA) {
			continue
		}
		if !r.elsewhere {
			draNames = append(draNames, r.name)
		}
		draNames = append(draNames, classResourceName(r.name))
	}
	p := newPodPolicy("node-name", draNames, converted)
	// A kubelet creates only the mirrors of static pods. Rejecting one would hide the pod, and not stop it.
	const pinnedByUser = "dyn(object).spec.?nodeName.orValue('') != '' && !('system:nodes' in request.userInfo.?groups.orValue([]))"
	p.concerns = pinnedByUser + " &&" + p.concerns
	if len(draNames) > 0 {
		p.check("skipsScheduler", `
variables.asks.map(a,
  'remove nodeName: a pod with nodeName skips the scheduler, so DRA books it no %s, and a CUDA image would see every card; to choose a node, use a nodeSelector on kubernetes.io/hostname'
  .format([a.name]))`)
	}
	return p
}

func checkPodSearch(p *policy, search map[string]searchLimit) {
	p.defineSearchLimits(search)
	p.define("searched", "variables.asks.filter(a, a.name in variables.most)")
	p.check("tooManyContainers", `
variables.searched.filter(a, size(a.counts) > size(variables.most[a.name])).map(a,
  '%d containers ask for %s, and more than %d could stall the scheduler; split the pod, or let its containers share one claim'
  .format([size(a.counts), a.name, size(variables.most[a.name])]))`)
	p.check("tooManyDevices", `
variables.searched.filter(a, size(a.counts) <= size(variables.most[a.name]) && a.total > variables.most[a.name][size(a.counts) - 1]).map(a,
  'the pod asks for %d of %s in %d container(s), and more than %d could stall the scheduler; ask for fewer, or for a name with larger shares'
  .format([a.total, a.name, size(a.counts), variables.most[a.name][size(a.counts) - 1]]))`)
	p.define("inMix", "variables.searched.map(a, a.counts.map(n, "+waysOf("a.name", "n")+").sum()).sum()")
	p.check("tooManyNames", `
size(variables.searched) < 2 ? [] : variables.searched.filter(a, variables.inMix > variables.mixed[a.name]).map(a,
  'the pod asks for so many of %s at once that it could stall the scheduler; ask for fewer, or for only one of these names'
  .format([variables.searched.map(b, string(b.name)).join(' and ')]))`)
}
