package describe

import (
	"fmt"
	"slices"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wildcard"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Unmatched names the rules, and the items of their selectors, that look like mistakes on a node. In a
// config for several kinds of node, it is normal that a rule matches nothing. So that is noted only
// if a device for which the rule may be meant passes through, or if no node would do better.
func Unmatched(rules []config.Rule, labels map[string]string, assignments []rename.Assignment) (notes []string) {
	o := newOutcome(rules, labels, assignments)
	if len(o.devices) == 0 {
		return nil
	}
	for i := range rules {
		for _, note := range o.notesOn(i) {
			notes = append(notes, fmt.Sprintf("rules[%d]%s", i, note))
		}
	}
	return notes
}

// outcome is what the rules have made of a node's devices.
type outcome struct {
	rules   []config.Rule
	labels  map[string]string
	devices []rename.Device
	// listed has the vendors' resources, and passing those of which a device is left to no rule.
	listed, passing []string
	// unnamed is set if a vendor lists a resource that no rule has in its from.
	unnamed bool
	// took has the rules that took a device. bypassed is set if one was not applied, which is a problem of its own.
	took     sets.Set[int]
	bypassed bool
	// matched has the keys of the selectors that match a device, and matchedPassing of those that match a passing one.
	matched, matchedPassing sets.Set[string]
}

func newOutcome(rules []config.Rule, labels map[string]string, assignments []rename.Assignment) outcome {
	o := outcome{rules: rules, labels: labels, took: sets.New[int]()}
	var passing []rename.Device
	for _, a := range assignments {
		if a.Gone {
			continue
		}
		o.devices = append(o.devices, a.Device)
		switch {
		case a.Rule >= 0:
			o.took.Insert(a.Rule)
		case len(a.Problems) > 0:
			o.bypassed = true
		default:
			passing = append(passing, a.Device)
		}
	}
	o.listed = resourcesOf(o.devices)
	o.passing = resourcesOf(passing)
	o.unnamed = slices.ContainsFunc(o.listed, func(resource string) bool {
		return !slices.ContainsFunc(rules, func(r config.Rule) bool { return wildcard.MatchAny(r.From, resource) })
	})
	o.matched = matching(selectorsOf(rules), o.devices)
	o.matchedPassing = matching(selectorsOf(rules), passing)
	return o
}

// notesOn returns the notes on a rule, each as the text that follows the rule's path.
func (o outcome) notesOn(index int) []string {
	r := o.rules[index]
	key := selectorKey(r.From, r.Devices)
	switch {
	case !takesFromAny(r, o.listed):
		if o.unnamed {
			return []string{fmt.Sprintf(".from matches nothing: the vendors here list %s; check the spelling", strings.Join(o.listed, ", "))}
		}
	case o.excludesNode(r):
		if o.matchedPassing.Has(key) {
			return []string{fmt.Sprintf(".nodes does not match this node: its labels do not satisfy %q; %s", r.Nodes.String(), labelAdvice(r))}
		}
	case !o.matched.Has(key):
		if takesFromAny(r, o.passing) || o.hasPartOfProduct(r) {
			return []string{".devices matches no device; compare it with the IDs, indexes, products and PCI identities listed here"}
		}
	case !o.took.Has(index) && !o.bypassed:
		// A rule that names a device of this node by its ID is no fallback for other nodes.
		if r.Devices.IDs != nil || o.isShadowed(index) {
			return []string{" takes no device, because earlier rules take all that it matches; move it up if it should apply"}
		}
	case takesFromAny(r, o.passing):
		return o.notesOnItems(r)
	}
	return nil
}

// excludesNode reports whether a rule's nodes is known not to match.
func (o outcome) excludesNode(r config.Rule) bool {
	devices := o.devices[:1]
	if SelectsOnLimitLabel(r) { // that label depends on all of them
		devices = o.devices
	}
	return rename.Assign([]config.Rule{{From: []string{"*"}, Nodes: r.Nodes}}, o.labels, devices)[0].Rule < 0
}

// SelectsOnLimitLabel reports whether a rule's nodes names [api.MemoryLimitLabel].
func SelectsOnLimitLabel(r config.Rule) bool {
	if r.Nodes == nil {
		return false
	}
	requirements, _ := r.Nodes.Requirements()
	return slices.ContainsFunc(requirements, func(each k8slabels.Requirement) bool { return each.Key() == api.MemoryLimitLabel })
}

func labelAdvice(r config.Rule) string {
	if SelectsOnLimitLabel(r) {
		return "labelling the node does not change " + api.MemoryLimitLabel + ", which needs a driver that holds limits on every card"
	}
	return "label the node if the rule should apply"
}

func (o outcome) notesOnItems(r config.Rule) (notes []string) {
	for _, item := range items(r.Devices) {
		if !o.matched.Has(selectorKey(r.From, item.alone)) {
			notes = append(notes, fmt.Sprintf(".devices.%s matches no device; check it, or remove it", item.text))
		}
	}
	return notes
}

// hasPartOfProduct reports whether a rule names a product of this node without its first words, as T4 for Tesla T4.
func (o outcome) hasPartOfProduct(r config.Rule) bool {
	return slices.ContainsFunc(partsOfProduct(r), func(d config.Devices) bool { return o.matched.Has(selectorKey(r.From, d)) })
}

func partsOfProduct(r config.Rule) []config.Devices {
	if r.Devices.Product == "" {
		return nil
	}
	end := r.Devices
	middle := r.Devices
	end.Product = "* " + r.Devices.Product
	middle.Product = end.Product + " *"
	return []config.Devices{end, middle}
}

// isShadowed reports whether an earlier rule would take a rule's devices on any other node too.
func (o outcome) isShadowed(index int) bool {
	for earlier := range o.took {
		if earlier < index && covers(o.rules[earlier], o.rules[index]) {
			return true
		}
	}
	return false
}

func takesFromAny(r config.Rule, resources []string) bool {
	return slices.ContainsFunc(resources, func(resource string) bool { return wildcard.MatchAny(r.From, resource) })
}

func resourcesOf(devices []rename.Device) []string {
	resources := sets.New[string]()
	for _, d := range devices {
		resources.Insert(d.Resource)
	}
	return sets.List(resources)
}

// selectorsOf returns, as rules for every node, all the ways to choose devices that the notes ask about.
func selectorsOf(rules []config.Rule) (selectors []config.Rule) {
	for _, r := range rules {
		for _, devices := range append(partsOfProduct(r), r.Devices) {
			selectors = append(selectors, config.Rule{From: r.From, Devices: devices})
		}
		for _, item := range items(r.Devices) {
			selectors = append(selectors, config.Rule{From: r.From, Devices: item.alone})
		}
	}
	return selectors
}

// matching returns the keys of the selectors that match a device. It tries them all at once, as the
// rules of one config, and again without those that took a device, until none does.
func matching(selectors []config.Rule, devices []rename.Device) sets.Set[string] {
	matched := sets.New[string]()
	for len(selectors) > 0 {
		took := sets.New[int]()
		for _, a := range rename.Assign(selectors, nil, devices) {
			if a.Rule >= 0 {
				took.Insert(a.Rule)
			}
		}
		if len(took) == 0 {
			break
		}
		for i := range took {
			matched.Insert(selectorKey(selectors[i].From, selectors[i].Devices))
		}
		selectors = slices.DeleteFunc(selectors, func(r config.Rule) bool { return matched.Has(selectorKey(r.From, r.Devices)) })
	}
	return matched
}

func selectorKey(from []string, d config.Devices) string { return fmt.Sprintf("%q %#v", from, d) }

type item struct {
	text  string
	alone config.Devices
}

func items(d config.Devices) (all []item) {
	for _, id := range d.IDs {
		all = append(all, item{text: fmt.Sprintf("ids: %q", id), alone: config.Devices{IDs: []string{id}}})
	}
	for _, pci := range d.PCI {
		all = append(all, item{text: fmt.Sprintf("pci: %q", pci), alone: config.Devices{PCI: []string{pci}}})
	}
	for _, index := range d.Indexes {
		all = append(all, item{text: fmt.Sprintf("indexes: %d", index), alone: config.Devices{Indexes: []int{index}}})
	}
	return all
}
