package manifests

import (
	"fmt"

	"github.com/share-proxy/share-proxy/internal/api"
)

func hasMemoryLimit(f feed) bool { return f.MemoryLimitPercent > 0 }

// limitedNames returns the names by which a pod can get a memoryLimit. One rule with a limit is enough,
// since a policy cannot know the pod's node.
func limitedNames(resources []resource) (names []string) {
	for _, r := range resources {
		limited := r.only(hasMemoryLimit)
		if limited.has(asExtendedResource) {
			names = append(names, r.name)
		}
		if limited.has(viaDRA) {
			names = append(names, classResourceName(r.name))
		}
	}
	return names
}

// checkOwnLimit rejects a pod that sets the variables from which NVIDIA's hook takes the limit, since a pod's value
// beats a device plugin's. A policy sees neither the keys of an envFrom nor the class of a pod's claim. Those are left
// to the node, which reads each limit back from the driver.
func checkOwnLimit(p *policy, limited []string) {
	p.define("limited", fmt.Sprintf("variables.asks.filter(a, a.name in %s)", literal(limited)))
	p.define("limitVariables", literal([]string{api.EnvNVIDIARequest, api.EnvNVIDIALimit}))
	p.check("setsOwnLimit", `
size(variables.limited) == 0 ? [] : variables.containers.map(c,
  c.?env.orValue([]).filter(e, e.name in variables.limitVariables).map(e,
    'container %s sets %s, and the pod asks for %s, whose memoryLimit decides that value; remove the variable, and ask for the memory that the pod needs'
    .format([c.name, e.name, variables.limited[0].name]))
).filter(found, size(found) > 0).map(found, found[0])`)
}
