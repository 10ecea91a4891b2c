package manifests

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
)

// limits say, by name, what no node could run. Rules differ by node, so the most generous rule counts.
type limits struct {
	// claimOnly has the class of each name that a container's resources cannot ask for.
	claimOnly    map[string]string
	perContainer map[string]int
	// cardUnits is how many units of a memory name the largest card has.
	cardUnits map[string]int64
	unitMiB   map[string]int64
}

func newLimits() limits {
	return limits{
		claimOnly:    map[string]string{},
		perContainer: map[string]int{},
		cardUnits:    map[string]int64{},
		unitMiB:      map[string]int64{},
	}
}

func asExtendedResource(f feed) bool { return !memoryViaDRA(f) || f.converted }
func byLimitViaDRA(f feed) bool      { return f.DRA && asExtendedResource(f) }
func byMemory(f feed) bool           { return f.MemoryUnitMiB > 0 }
func capped(f feed) bool             { return f.MaxPerContainer > 0 }

// podLimits are for what containers ask for as extended resources. A name that may pass through unchanged has no limits.
func podLimits(resources []resource, largestCardMiB int64) limits {
	l := newLimits()
	for _, r := range resources {
		r = r.only(asExtendedResource)
		switch {
		case r.passesThrough:
		case len(r.feeds) == 0:
			l.claimOnly[r.name] = api.ClassName(r.name)
		default:
			l.add(r, largestCardMiB)
		}
	}
	return l
}

// claimLimits are for claims, which only DRA rules can serve.
func claimLimits(resources []resource, largestCardMiB int64) limits {
	l := newLimits()
	for _, r := range resources {
		if r.has(viaDRA) {
			l.add(r.only(viaDRA), largestCardMiB)
		}
		if r.elsewhere { // those nodes may serve the same class
			delete(l.perContainer, r.name)
		}
	}
	return l
}

// add records the limits that all the feeds of a name have.
func (l limits) add(r resource, largestCardMiB int64) {
	for _, f := range r.feeds {
		if r.all(capped) {
			l.perContainer[r.name] = max(l.perContainer[r.name], f.MaxPerContainer)
		}
		if r.all(byMemory) {
			l.unitMiB[r.name] = max(l.unitMiB[r.name], f.MemoryUnitMiB)
		}
		if r.all(byMemory) && largestCardMiB > 0 {
			l.cardUnits[r.name] = max(l.cardUnits[r.name], cmp.Or(f.rule.DeviceMemoryMiB, largestCardMiB)/f.MemoryUnitMiB)
		}
	}
}

// checkLargestCard refuses a size under which a policy would reject every request for some name.
func checkLargestCard(resources []resource, largestCardMiB int64) error {
	for _, r := range resources {
		fits := func(f feed) bool { return cmp.Or(f.rule.DeviceMemoryMiB, largestCardMiB) >= f.MemoryUnitMiB }
		if largestCardMiB > 0 && !r.has(fits) {
			return fmt.Errorf("--largest-card: a card of %d MiB holds no unit of %s; "+
				"give the usable memory of your largest card, as in 80Gi", largestCardMiB, r.name)
		}
	}
	return nil
}

// unchecked names the limits that a user may expect of the policy, and that it lacks.
func unchecked(resources []resource, largestCardMiB int64) (notes []string) {
	var memory []string
	for _, r := range resources {
		if r.has(byMemory) {
			memory = append(memory, r.name)
		}
		if r.passesThrough && !r.elsewhere && (r.has(capped) || r.has(byMemory)) {
			notes = append(notes, fmt.Sprintf("pods are not held to the maxPerContainer or the card's memory of %s, "+
				"since a vendor may list that name for devices that no rule takes; "+
				"give the offer a name of its own, or add a rule without nodes and devices", r.name))
		}
	}
	if largestCardMiB == 0 && len(memory) > 0 {
		notes = append(notes, fmt.Sprintf("the policy does not reject a request for more %s than a card has; "+
			"add --largest-card with the usable memory of your largest card, as in 80Gi", strings.Join(memory, " or ")))
	}
	return notes
}
