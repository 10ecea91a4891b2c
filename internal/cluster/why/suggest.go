package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/spelling"
)

// hamiMemory is HAMi's name for GPU memory, which counts MiB.
const hamiMemory = "nvidia.com/gpumem"

const listsAll = "kubectl share-proxy status lists them all."

// unknown takes a name for a mistake of ours if it has the domain or nearly the spelling of one of ours.
func (c catalog) unknown(a ask) (f *Finding, ours bool) {
	const typo = 2 // letters
	f = &Finding{Cause: unknownName, Resource: a.name, Message: "No node offers " + a.name, Fix: "Check the name, and that its plugin runs."}
	name, distance := nearest(a, c.offered())
	if name == "" {
		return f, a.claim
	}
	// Beyond a typo, the meaning counts: the spelling of nvidia.com/gpumem is nearest to a whole card.
	domain, word, _ := strings.Cut(strings.ToLower(a.name), "/")
	switch {
	case distance <= typo || !strings.Contains(word, "gpu"):
		f.Fix = suggest(a, name)
	case strings.Contains(word, "mem"):
		f.Fix = c.suggestMemory(a)
	case strings.Contains(word, "core"):
		f.Fix = "share-proxy does not divide a card's compute, so remove this limit."
	case strings.Contains(word, "shar") && c.offeredAs(device.Replicas) != nil:
		shared, _ := nearest(a, c.offeredAs(device.Replicas))
		f.Fix = suggest(a, shared)
	default:
		f.Fix = suggest(a, name)
	}
	return f, a.claim || distance <= typo+1 || strings.HasPrefix(name, domain+"/")
}

func suggest(a ask, name string) string {
	return fmt.Sprintf("The nearest name that share-proxy offers is %s; %s", a.spell(name), listsAll)
}

func (c catalog) suggestMemory(a ask) string {
	name, _ := nearest(a, c.offeredAs(device.Memory))
	if name == "" {
		name, _ = nearest(a, c.offeredAs(device.Slices))
	}
	const inPlace = "in place of this limit and of any for a whole card"
	switch l := c[name]; {
	case name == "":
		return "No name of share-proxy books GPU memory. An admin can add an offer with memoryUnit or replicaMemory; " +
			"kubectl share-proxy status lists the names that there are."
	case !l.byLimit:
		return fmt.Sprintf("For GPU memory, use a claim of the class %s with capacity.requests.memory, %s.", api.ClassName(name), inPlace)
	case a.name == hamiMemory && l.kind == device.Memory:
		return fmt.Sprintf("For %s, write %s: %d, %s. Each books %s.",
			term.Size(a.count), name, divideUp(a.count, l.unitMiB), inPlace, term.Size(l.unitMiB))
	default:
		return fmt.Sprintf("For GPU memory, ask for %s, %s. Each books %s.", name, inPlace, term.Size(l.unitMiB))
	}
}

func (c catalog) offeredAs(k device.Kind) (names []string) {
	for _, name := range c.offered() {
		if c[name].kind == k {
			names = append(names, name)
		}
	}
	return names
}

// nearest returns "" if there are no names.
func nearest(a ask, names []string) (name string, distance int) {
	if len(names) == 0 {
		return "", 0
	}
	distanceTo := func(name string) int { return spelling.Distance(a.name, a.spell(name)) }
	name = slices.MinFunc(names, func(x, y string) int { return distanceTo(x) - distanceTo(y) })
	return name, distanceTo(name)
}

// spell returns a name as this ask would have to write it.
func (a ask) spell(name string) string {
	if a.claim {
		return api.ClassName(name)
	}
	return name
}
