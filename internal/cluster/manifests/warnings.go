package manifests

import "github.com/share-proxy/share-proxy/internal/api"

// podWarnings tells a pod's owner of the traps that the pod is in, and lets it through.
func podWarnings(t traps, converted conversions) policy {
	p := newPodPolicy("pod-warnings", union(keys(t.sameCard), keys(t.preemption), keys(t.variables)), converted)
	p.warns = true
	if len(t.sameCard) > 0 {
		p.define("sameCard", table(t.sameCard))
		p.check("twoNames", `
variables.asks.filter(a, a.name in variables.sameCard).map(a, variables.asks.filter(b, b.name in variables.sameCard[a.name]).map(b,
  '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one name'
  .format([a.name, b.name]))
).filter(found, size(found) > 0).map(found, found[0])`)
	}
	if len(t.preemption) > 0 {
		p.define("preemption", table(t.preemption))
		p.check("preempts", `
variables.asks.filter(a, a.name in variables.preemption &&
  dyn(object).spec.?priority.orValue(0) > 0 && dyn(object).spec.?preemptionPolicy.orValue('') != 'Never').map(a,
  'preempting for %s %s; use a name that has its cards to itself through the device plugin API, or a priority class with preemptionPolicy: Never'
  .format([a.name, variables.preemption[a.name]]) +
  '. With `+api.PreemptKey+`: "true" on that class, share-proxy-controller evicts the right pods')`)
	}
	if len(t.variables) > 0 {
		warnOfDRA(&p, t.variables)
	}
	return p
}

// warnOfDRA adds what differs for a pod when its name is offered through DRA.
func warnOfDRA(p *policy, variables map[string][]string) {
	p.define("setByDRA", table(variables))
	p.define("throughDRA", "variables.asks.filter(a, a.name in variables.setByDRA)")
	p.check("losesVariable", `
variables.throughDRA.map(a, a.by.map(c,
  variables.containers[c.at].?env.orValue([]).filter(e, e.name in variables.setByDRA[a.name]).map(e,
    'container %s sets %s, which %s overrides under DRA; remove it'.format([c.container, e.name, a.name]))
).filter(found, size(found) > 0)).filter(found, size(found) > 0).map(found, found[0][0])`)
	p.check("initSeesFewer", `
variables.throughDRA.map(a, a.by.filter(c, !c.lasts &&
  a.by.exists(next, next.lasts && next.at > c.at) && c.count > a.by.filter(next, next.lasts && next.at > c.at)[0].count).map(c,
  'init container %s asks for more %s than the next container, so under DRA it can see fewer cards than it asks for; give both the same count'
  .format([c.container, a.name]))
).filter(found, size(found) > 0).map(found, found[0])`)
}

// claimWarnings warns of two classes of the same cards. The other traps depend on a claim's pod, which this policy cannot see.
func claimWarnings(t traps) policy {
	sameCard := listsByClass(t.sameCardViaDRA)
	p := newClaimPolicy("claim-warnings", keys(sameCard))
	p.warns = true
	if len(sameCard) > 0 {
		p.define("sameCard", table(sameCard))
		p.define("required", "variables.classes.filter(class, variables.requests.exists(r, r.all(o, o.class == class)))")
		p.check("twoNames", `
variables.required.map(a, variables.required.filter(b, b in variables.sameCard[a]).map(b,
  '%s and %s are offers of the same cards, so they may need a card each, and a container that has both may see only one; ask for one class'
  .format([a, b]))
).filter(found, size(found) > 0).map(found, found[0])`)
	}
	return p
}
