package manifests

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/podstatus"
)

// quotaPolicies returns the policies that keep a namespace to its quota of GPU memory. They run once for
// each ResourceQuota, so a namespace without one is never touched.
func quotaPolicies(prefix string, rules []config.Rule) []object {
	needsGate := variable{Name: "needsGate", Expression: needsQuotaGate(rules)}
	gate := quotaGatePolicy(prefix+"-quota", needsGate)
	pods := quotaPodPolicy(prefix+"-quota-pods", needsGate)
	claims := quotaClaimPolicy(prefix + "-quota-claims")
	return slices.Concat(gate.objects(), pods.objects(), claims.objects())
}

var (
	// limitsMemory is [api.IsQuotaKey] for any key of the quota.
	limitsMemory = fmt.Sprintf("dyn(params).?spec.?hard.orValue({}).exists(key, key.startsWith(%s) || key.endsWith(%s))",
		literal(api.Prefix), literal("."+api.QuotaResource))
	// mayLiftGate asks for a right on a resource that does not exist, so that the controller of every release has it.
	mayLiftGate = mayUpdate("group('share-proxy.io').resource('quotagates')")
)

func mayUpdate(resource string) string {
	return "authorizer." + resource + ".namespace(request.namespace).check('update').allowed()"
}

func hasQuotaGate(pod string) string {
	return fmt.Sprintf("dyn(%s).spec.?schedulingGates.orValue([]).exists(g, g.name == %s)", pod, literal(api.QuotaGate))
}

// needsQuotaGate tells whether a pod may get a card. Admission cannot see a claim's class, so any claim counts.
// A class's own resource name can be requested without a limit. A kubelet's mirror of a static pod is left alone, since that pod runs anyway.
func needsQuotaGate(rules []config.Rule) string {
	return fmt.Sprintf(`!(%s in dyn(object).metadata.?annotations.orValue({}) && 'system:nodes' in request.userInfo.?groups.orValue([])) &&
(size(dyn(object).spec.?resourceClaims.orValue([])) > 0 ||
  (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.?containers.orValue([])).exists(c,
    [c.?resources.?limits.orValue({}), c.?resources.?requests.orValue({})].exists(amounts,
      amounts.exists(name, name.contains('/') && string(amounts[name]) != '0' && name.matches(%s)))))`,
		literal(corev1.MirrorPodAnnotationKey), literal(cardNames(rules)))
}

// cardNames returns a regular expression for every name under which a proxy may give out a card: those
// that pass through, those of the offers, and that of any DeviceClass. So no name needs to be known from a node.
func cardNames(rules []config.Rule) string {
	all := append(slices.Clone(vendorNames), resourcev1.ResourceDeviceClassPrefix+"*")
	for _, r := range rules {
		all = append(all, r.From...)
		for _, o := range r.Offers {
			all = append(all, patterns(r, o)...)
		}
	}
	open := strings.NewReplacer(`\*`, ".*", regexp.QuoteMeta(api.PlaceholderProduct), ".+")
	return "^(" + open.Replace(strings.Join(quoted(union(all)), "|")) + ")$"
}

func quoted(texts []string) (expressions []string) {
	for _, text := range texts {
		expressions = append(expressions, regexp.QuoteMeta(text))
	}
	return expressions
}

// quotaGatePolicy adds the gate. It concerns every pod of the namespace, because the API server
// runs a policy again after a webhook has added a limit only if the policy had matched before.
func quotaGatePolicy(name string, needsGate variable) mutatingPolicy {
	// The API server would refuse a gate beside a nodeName, in words that do not name the quota.
	patch := fmt.Sprintf(`
!variables.needsGate || %s || dyn(object).spec.?nodeName.orValue('') != '' ? [] :
size(dyn(object).spec.?schedulingGates.orValue([])) > 0 ?
  [JSONPatch{op: 'add', path: '/spec/schedulingGates/-', value: {'name': %[2]s}}] :
  [JSONPatch{op: 'add', path: '/spec/schedulingGates', value: [{'name': %[2]s}]}]`, hasQuotaGate("object"), literal(api.QuotaGate))
	return mutatingPolicy{name: name, perQuota: true, concerns: limitsMemory, variables: []variable{needsGate}, patches: []string{patch}}
}

// quotaPodPolicy lets no pod past the gate. The API server itself refuses to bind a pod that has one.
func quotaPodPolicy(name string, needsGate variable) policy {
	p := policy{name: name, on: creationOf("", "pods"), perQuota: true, concerns: limitsMemory, variables: []variable{needsGate}}
	p.on.Operations = append(p.on.Operations, "UPDATE")
	p.define("gated", hasQuotaGate("object"))
	p.check("skipsGate", fmt.Sprintf(`
request.operation != 'CREATE' || !variables.needsGate || variables.gated ? [] :
dyn(object).spec.?nodeName.orValue('') != '' ?
  ['remove nodeName: a pod with nodeName cannot wait for the ResourceQuota %%s; to choose a node, use a nodeSelector on kubernetes.io/hostname'.format([params.metadata.name])] :
  ['the ResourceQuota %%s needs the scheduling gate %s on this pod, and admission has not added it; add it to spec.schedulingGates'.format([params.metadata.name])]`,
		api.QuotaGate))
	p.require(fmt.Sprintf("request.operation != 'UPDATE' || variables.gated || !%s ||\n%s", hasQuotaGate("oldObject"), mayLiftGate),
		"only share-proxy-controller may remove the scheduling gate "+api.QuotaGate+"; it does so once the pod fits the namespace's ResourceQuota")
	// Without the component pod-status, no other policy guards that annotation.
	p.require(fmt.Sprintf("request.operation != 'UPDATE' || object.metadata.?annotations[?%[1]s] == oldObject.metadata.?annotations[?%[1]s] ||\n%[2]s",
		literal(podstatus.Annotation), mayUpdate("group('share-proxy.io').resource('podannotations')")),
		"only share-proxy may change the annotation "+podstatus.Annotation+", by which the namespace's ResourceQuota counts the pod; leave it as it is")
	return p
}

// quotaClaimPolicy keeps a counted claim from being replaced by a larger one. The controller's finalizer holds the claim until its pod
// is bound, and Kubernetes' own from then on. A pod whose claim has lost its owner would get another from the template, which may be a new one.
func quotaClaimPolicy(name string) policy {
	on := resourceRule{APIGroups: []string{resourcev1.GroupName}, APIVersions: []string{"v1"}, Operations: []string{"UPDATE"}, Resources: []string{"resourceclaims"}}
	p := policy{name: name, on: on, perQuota: true, concerns: limitsMemory}
	p.define("removed", "dyn(oldObject).metadata.?finalizers.orValue([]).filter(f, !(f in dyn(object).metadata.?finalizers.orValue([])))")
	// Whoever may write a claim's status, as the scheduler does, could give it any device anyway.
	p.define("trusted", mayLiftGate+" ||\n"+mayUpdate("group('resource.k8s.io').resource('resourceclaims').subresource('status')"))
	p.require(fmt.Sprintf("!variables.removed.exists(f, f == %s || (f == %s && has(oldObject.status.allocation))) || variables.trusted",
		literal(api.QuotaFinalizer), literal(resourcev1.Finalizer)),
		"this claim keeps its finalizers while it counts against the namespace's ResourceQuota; delete its pods first")
	p.require(`
!dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'Pod') ||
dyn(oldObject).metadata.?ownerReferences == dyn(object).metadata.?ownerReferences || variables.trusted`,
		"this claim counts against the namespace's ResourceQuota for the pod that owns it; leave its ownerReferences as they are")
	return p
}
