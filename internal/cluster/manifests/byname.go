package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
)

// anyCardMiB is far more than a card has. It stands in for an unknown largest card, so that 10Gi is never taken for a count.
const anyCardMiB = 2 << 20

// limitRangerAnnotation is where Kubernetes names the limits that it has filled in from a LimitRange.
const limitRangerAnnotation = "kubernetes.io/limit-ranger"

// conversions are the memory names for which a container's limit is turned into a claim. The limit is removed,
// and not set to 0: a kubelet that has known the name from a device plugin would refuse the pod.
type conversions map[string]conversion

type conversion struct {
	unitMiB int64
	// most is the largest count that is converted. A pod with more keeps its limits, and the policy for pods says what is wrong with them.
	most int64
}

// markConverted marks the feeds of the names whose limits become claims, and has notes on the other memory names under DRA.
func markConverted(resources []resource) (notes []string) {
	for _, r := range resources {
		hasSameUnit := func(f feed) bool { return f.MemoryUnitMiB == r.feeds[0].MemoryUnitMiB }
		switch {
		case !r.has(memoryViaDRA):
		case r.passesThrough || !r.all(memoryViaDRA):
			notes = append(notes, fmt.Sprintf("a limit on %s does not become a claim, since some nodes may offer that name "+
				"through the device plugin API; such a pod runs only on those", r.name))
		case !r.all(hasSameUnit):
			notes = append(notes, fmt.Sprintf("a limit on %s does not become a claim, since its rules differ in memoryUnit; "+
				"give them the same", r.name))
		default:
			for i := range r.feeds {
				r.feeds[i].converted = true
			}
		}
	}
	return notes
}

func isConverted(f feed) bool { return f.converted }

func conversionsOf(resources []resource, largestCardMiB int64) conversions {
	all := conversions{}
	for _, r := range resources {
		if r.has(isConverted) {
			all[r.name] = conversion{unitMiB: r.feeds[0].MemoryUnitMiB, most: mostUnits(r, largestCardMiB)}
		}
	}
	return all
}

func mostUnits(r resource, largestCardMiB int64) int64 {
	l := newLimits()
	l.add(r, cmp.Or(largestCardMiB, anyCardMiB))
	if perContainer, capped := l.perContainer[r.name]; capped {
		return min(l.cardUnits[r.name], int64(perContainer))
	}
	return l.cardUnits[r.name]
}

// findClaims makes the policy concern converted pods too, and adds the variable claimed.
// For each converted name, that has the containers that use a claim from one of its templates.
func (all conversions) findClaims(p *policy) {
	patterns := map[string]string{}
	for name := range all {
		patterns[name] = claimtemplate.Pattern(api.ClassName(name))
	}
	p.concerns = fmt.Sprintf(`
(%s ||
  dyn(object).spec.?resourceClaims.orValue([]).exists(claim, claim.?resourceClaimTemplateName.orValue('').matches(%s)))`,
		strings.TrimSpace(p.concerns), literal(strings.Join(slices.Sorted(maps.Values(patterns)), "|")))
	p.define("podClaims", "dyn(object).spec.?resourceClaims.orValue([])")
	p.define("claimed", table(patterns)+`.transformMap(name, pattern,
  variables.containers.filter(c, c.?resources.?claims.orValue([]).exists(used, variables.podClaims.exists(claim,
    claim.name == used.name && claim.?resourceClaimTemplateName.orValue('').matches(pattern)))).map(c, string(c.name)))`)
}

func (all conversions) defineSizes(p *policy) {
	p.define("convertedMiB", tableOf(all, func(c conversion) int64 { return c.unitMiB }))
	p.define("convertedUpTo", tableOf(all, func(c conversion) int64 { return c.most }))
}

// byNamePolicy gives each container that has such a limit a claim. The plain init containers share one: that of the largest
// container that starts after them all, raised to what they need, or else one of their own. It leaves a name's limits
// as they are if one of them is wrong. When admission runs again, a LimitRange puts its default
// where a limit was removed. Such a limit is only removed again, since its container has a claim.
//
// It concerns only the pods that have such a limit, so that it cannot affect others. The API server
// therefore does not run it for a pod that gets its first such limit from a webhook.
//
// Its variables, after those of [newPodUses]:
//
//	wanted      for each name whose limits are all right, the containers that have one
//	unclaimed   the same, without the containers that have their claim already
//	afterInits  adds later: the containers that start after all the plain init containers
//	sharing     adds shared: the place of the container whose claim those init containers use
//	limits      each limit to remove, with its path
//	users       each container that gets a claim, with a key for that claim
//	claims      those keys, once each; templates and freeNames have the template and the name at the same place
func byNamePolicy(name string, all conversions) mutatingPolicy {
	if len(all) == 0 {
		// It is printed all the same, to replace that of an earlier config.
		return mutatingPolicy{name: name, concerns: "false", patches: []string{"[JSONPatch{op: 'test', path: '/kind', value: 'Pod'}]"}}
	}
	p := newPodUses(name, keys(all), all)
	all.defineSizes(&p)
	classes := map[string]string{}
	for converted := range all {
		classes[converted] = api.ClassName(converted)
	}
	p.define("classes", table(classes))
	p.define("defaulted", fmt.Sprintf("dyn(object).?metadata.?annotations[?%s].orValue('')", literal(limitRangerAnnotation)))
	p.define("wanted", `
variables.uses.map(use, {'name': use.name, 'by': dyn(use.by.filter(c, c.limit > 0))}).filter(w, size(w.by) > 0 && w.by.all(c,
  c.limit <= variables.convertedUpTo[w.name] && (!(c.container in variables.claimed[w.name]) || variables.defaulted.contains(w.name)) &&
  [variables.containers[c.at].?resources.?limits[?w.name], variables.containers[c.at].?resources.?requests[?w.name]].all(amount,
    quantity(string(amount.orValue('0'))).compareTo(quantity(string(c.limit))) == 0)))`)
	p.define("unclaimed", `
variables.wanted.map(w, {'name': w.name, 'by': dyn(w.by.filter(c, !(c.container in variables.claimed[w.name])))}).filter(w, size(w.by) > 0)`)
	p.define("afterInits", `
variables.unclaimed.map(w, {'name': w.name, 'by': w.by, 'later': dyn(w.by.filter(c, c.lasts && w.by.all(i, i.lasts || i.at < c.at)))})`)
	p.define("sharing", `
variables.afterInits.map(w, {
  'name': w.name, 'by': w.by,
  'shared': dyn((w.later.filter(c, w.later.all(other, other.limit <= c.limit)) + w.by.filter(c, !c.lasts))[0].at)
})`)
	p.define("initCount", "size(dyn(object).spec.?initContainers.orValue([]))")
	p.define("paths", `
variables.order.transformList(at, name, at < variables.initCount ?
  '/spec/initContainers/%d/resources'.format([at]) : '/spec/containers/%d/resources'.format([at - variables.initCount]))`)
	p.define("limits", "variables.wanted.map(w, w.by.map(c, {'name': string(w.name), 'path': variables.paths[c.at]})).flatten()")
	p.define("users", `
variables.sharing.map(w, w.by.map(c, {
  'name': w.name, 'limit': c.limit,
  'claim': dyn('%s %d'.format([w.name, c.lasts ? c.at : w.shared])),
  'hasClaims': dyn(size(variables.containers[c.at].resources.?claims.orValue([])) > 0),
  'path': dyn(variables.paths[c.at])
})).flatten()`)
	p.define("claims", "variables.users.map(u, string(u.claim)).distinct()")
	p.define("templates", `
variables.claims.map(claim, variables.users.filter(u, u.claim == claim)).map(users,
  '%s.%d`+claimtemplate.Suffix+`'.format([variables.classes[users[0].name], users.map(u, int(u.limit)).max() * variables.convertedMiB[users[0].name]]))`)
	p.define("freeNames", `
lists.range(size(variables.podClaims) + size(variables.claims)).map(i, 'gpu-memory-%d'.format([i]))
  .filter(name, !variables.podClaims.exists(claim, claim.name == name))`)
	const patch = `
variables.claims.filter(claim, size(variables.podClaims) == 0).map(claim, JSONPatch{op: 'add', path: '/spec/resourceClaims', value: []}) +
variables.templates.transformList(i, template, JSONPatch{op: 'add', path: '/spec/resourceClaims/-',
  value: {'name': string(variables.freeNames[i]), 'resourceClaimTemplateName': string(template)}}) +
variables.users.filter(u, !u.hasClaims).map(u, JSONPatch{op: 'add', path: string(u.path) + '/claims', value: []}) +
variables.users.map(u, JSONPatch{op: 'add', path: string(u.path) + '/claims/-',
  value: {'name': variables.freeNames[variables.claims.indexOf(string(u.claim))]}}) +
variables.limits.map(l, JSONPatch{op: 'remove', path: string(l.path) + '/limits/' + jsonpatch.escapeKey(string(l.name))}) +
variables.limits.map(l, JSONPatch{op: 'remove', path: string(l.path) + '/requests/' + jsonpatch.escapeKey(string(l.name))})`
	// A static pod can have no claim.
	notMirror := fmt.Sprintf("!(%s in dyn(object).?metadata.?annotations.orValue({})) &&", literal(corev1.MirrorPodAnnotationKey))
	return mutatingPolicy{name: name, concerns: notMirror + p.concerns, variables: p.variables, patches: []string{patch}}
}

// checkConverted rejects a pod whose limit has stayed, and that no check of its size has rejected.
func (all conversions) checkConverted(p *policy) {
	all.defineSizes(p)
	p.define("unconverted", `
variables.asks.filter(a, a.name in variables.claimed).map(a, a.by.filter(c, c.limit > 0).map(c,
  {'name': a.name, 'container': c.container, 'limit': c.limit})).flatten()`)
	p.check("aboveAnyCard", `
variables.unconverted.filter(c, c.limit > variables.convertedUpTo[c.name]).map(c,
  'container %s asks for %d of %s, which no card has; ask for less, as a plain count of units of %d MiB'
  .format([c.container, c.limit, c.name, variables.convertedMiB[c.name]]))`)
	p.check("limitAndClaim", `
variables.unconverted.filter(c, c.container in variables.claimed[c.name]).map(c,
  'container %s has a limit on %s, and also the claim that such a limit becomes; remove that claim from the container and the pod'
  .format([c.container, c.name]))`)
	p.check("notConverted", `
variables.unconverted.map(c,
  '%s is offered only through DRA, and the limit has not become a claim; ask an admin to check the policy memory-by-name'
  .format([c.name]) + '. If a webhook adds the limit, write it in the manifest instead')`)
}
