package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Unmatched names the rules, and the items of their selectors, that match nothing on a node.
// In a config for several kinds of node that is normal, so they are no problems.
func Unmatched(rules []config.Rule, labels map[string]string, plan *replicas.Plan) (notes []string) {
	var devices []rename.Device
	took, resources := map[int]bool{}, map[string]bool{}
	for _, u := range plan.Usage() {
		if !u.Gone {
			devices, took[u.Rule], resources[u.Resource] = append(devices, u.Device), true, true
		}
	}
	if len(devices) == 0 {
		return nil
	}
	matches := func(r config.Rule) bool {
		return slices.ContainsFunc(rename.Assign([]config.Rule{r}, labels, devices), func(a rename.Assignment) bool { return a.Rule == 0 })
	}
	for i, r := range rules {
		note := func(format string, args ...any) {
			notes = append(notes, fmt.Sprintf("rules[%d]", i)+fmt.Sprintf(format, args...))
		}
		switch {
		case !matches(config.Rule{From: r.From}):
			note(".from matches nothing: the vendors here list %s; check the spelling", strings.Join(slices.Sorted(maps.Keys(resources)), ", "))
		case !matches(config.Rule{From: r.From, Nodes: r.Nodes}):
			note(".nodes does not match this node: its labels do not satisfy %q; label the node if the rule should apply", r.Nodes.String())
		case !matches(r):
			note(".devices matches no device; compare it with the IDs, indexes, products and PCI identities listed here")
		case !took[i] && !slices.ContainsFunc(plan.Usage(), func(u replicas.Usage) bool { return u.Rule < 0 && len(u.Problems) > 0 }):
			note(" takes no device, because earlier rules take all that it matches; move it up if it should apply")
		default:
			for _, item := range items(r.Devices) {
				if !matches(config.Rule{From: r.From, Devices: item.alone}) {
					note(".devices.%s matches no device; check it, or remove it", item.text)
				}
			}
		}
	}
	return notes
}

type item struct {
	text  string
	alone config.Devices
}

func items(d config.Devices) (all []item) {
	for _, id := range d.IDs {
		all = append(all, item{fmt.Sprintf("ids: %q", id), config.Devices{IDs: []string{id}}})
	}
	for _, pci := range d.PCI {
		all = append(all, item{fmt.Sprintf("pci: %q", pci), config.Devices{PCI: []string{pci}}})
	}
	for _, index := range d.Indexes {
		all = append(all, item{fmt.Sprintf("indexes: %d", index), config.Devices{Indexes: []int{index}}})
	}
	return all
}

// MemoryNotes names the memory that rounding leaves unused, and that which is offered but not there.
func MemoryNotes(plan *replicas.Plan) (notes []string) {
	for _, u := range plan.Usage() {
		if detected := u.Facts.MemoryMiB; detected > 0 && u.SizeMiB > detected {
			notes = append(notes, fmt.Sprintf("rules[%d].deviceMemory is %d MiB, but the device has %d; pods can book memory that is not there",
				u.Rule, u.SizeMiB, detected))
		}
		for _, o := range u.Offers {
			if o.MemoryUnitMiB > 0 && u.SizeMiB%o.MemoryUnitMiB > 0 {
				notes = append(notes, fmt.Sprintf("%s leaves %d MiB unused on each device of %d MiB, which holds %d whole units; a smaller memoryUnit leaves less",
					o.Name, u.SizeMiB%o.MemoryUnitMiB, u.SizeMiB, o.Replicas))
			}
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
