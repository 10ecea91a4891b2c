// Package rename decides which rule takes each device, and under which names it is offered.
// It is pure: values in, values out.
package rename

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/counts"
	"github.com/share-proxy/share-proxy/internal/device"
)

// Device is one entry of a vendor's list, and what else is known about it.
type Device struct {
	Resource string // the vendor's name for it
	ID       string
	NUMA     []int64
	// Faulty is set when the vendor reports it unhealthy, or no longer reports it.
	Faulty bool
	// Away is set while the vendor's plugin cannot be reached.
	Away bool
	// Replayable is set when the vendor's reply for it is kept, so that it can be shared while Away.
	Replayable bool
	// Refused is set while the vendor lists it but refuses to allocate it.
	Refused bool
	// Cordoned is set while an admin keeps new pods off its card.
	Cordoned bool
	// Gone is set on a device that is remembered only for the pods that still hold it.
	Gone  bool
	Facts Facts
	// WhyNoFacts gives the cause and the fix if NVML should have described it and has not.
	WhyNoFacts string
}

// Facts describe the hardware behind a device. A zero field is unknown.
// A MIG device or other partition has its card's index, product and PCI facts, and its own memory.
type Facts struct {
	Index      *int // as nvidia-smi shows
	Product    string
	MemoryMiB  int64  // without what the driver reserves
	PCIModel   string // 10de:1eb8
	PCIAddress string // 0000:03:00.0
	Parent     string // the ID of a MIG device's card
	MIGIndex   int    // its place on that card
	MIGProfile string // 1g.5gb
	// DriverLimits is set if its driver can hold a pod to a memory limit on this node. Otherwise
	// WhyNoLimit gives the cause and the fix.
	DriverLimits bool
	WhyNoLimit   string
	// NotGPU is set for a device of another class, such as an NPU or a network card.
	NotGPU bool
}

// Assignment is the verdict on one device.
type Assignment struct {
	Device
	// Rule is the index of the rule that took the device or cannot be judged; -1 passes it through.
	Rule int
	// SizeMiB is the rule's deviceMemory, or else the detected size.
	SizeMiB int64
	// Offers have their final Name, and in Replicas their number of slots on this device.
	Offers []config.Offer
	// Problems say why something is withheld, and what to do. They do not name the device,
	// so that equal ones can be reported once.
	Problems []string
	// LacksFacts is set if one of the problems is that NVML has not described the device.
	LacksFacts bool
	// BadLabels has the keys of the node's labels that one of the problems names as no count.
	BadLabels []string
	// ShareOf is set on a vendor's own share of a card that a rule divides. It is the ID of the
	// share that stands for the card, and has all its offers.
	ShareOf string
}

// Assign applies the rules to the devices of a node. Nil labels stand for labels not yet read.
// The label share-proxy.io/memory-limit is not taken from them, but from [CanLimit].
// The result is sorted by resource and ID, so that the vendor's order never shows.
func Assign(rules []config.Rule, labels map[string]string, devices []Device) []Assignment {
	all := make([]Assignment, len(devices))
	for i, d := range devices {
		all[i] = Assignment{Device: d, Rule: -1, SizeMiB: d.Facts.MemoryMiB}
	}
	slices.SortFunc(all, func(a, b Assignment) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.ID, b.ID))
	})
	drivers, _ := judgeDrivers(all)
	onNode := make([]verdict, len(rules))
	for i, r := range rules {
		onNode[i] = matchNode(r.Nodes, labels, drivers)
	}
	ranks := map[string]int{}
	indexes := map[class]*ruleIndex{}
	for i := range all {
		a := &all[i]
		if a.Gone {
			continue
		}
		c := classOf(a.Device)
		rank := ranks[a.Resource]
		if indexes[c] == nil {
			indexes[c] = newRuleIndex(rules, onNode, a.Device)
		}
		rule, v := indexes[c].first(a.Device, func(rule int) verdict {
			return onNode[rule].and(matchDevice(rules[rule].Devices, a.Device, rank))
		})
		a.assign(rules, rule, v, labels)
		ranks[a.Resource]++
	}
	joinShares(all, rules, labels)
	dropLimitsOfWholeCards(all)
	return all
}

// assign acts on the verdict of the first rule that did not say no.
func (a *Assignment) assign(rules []config.Rule, rule int, v verdict, labels map[string]string) {
	_, replicated := device.NVIDIAReplica(a.ID)
	switch {
	case v == no:
		a.passThrough()
	case v != yes:
		a.Rule = rule
		a.problem("may or may not match some devices, so those are withheld", v.unknown)
	case replicated && divides(rules[rule], labels):
		// Under MPS each of NVIDIA's replicas is capped at its share, so none can stand for the card.
		a.Problems = append(a.Problems, fmt.Sprintf("rules[%d] is not applied to %s, which passes through: NVIDIA's plugin "+
			"has already replicated it; remove sharing from that plugin's own config", rule, a.Resource))
		a.passThrough()
	default:
		a.take(rule, rules[rule], labels)
	}
}

func (a *Assignment) passThrough() {
	a.Offers = []config.Offer{{Name: a.Resource, Replicas: 1}}
}

func (a *Assignment) take(index int, r config.Rule, labels map[string]string) {
	a.Rule = index
	a.SizeMiB = cmp.Or(r.DeviceMemoryMiB, a.SizeMiB)
	for i, o := range r.Offers {
		o, err := a.resolve(o, labels)
		if err == nil {
			err = cmp.Or(a.checkOverhead(o), a.checkLimit(o))
		}
		if err != nil {
			a.problem(fmt.Sprintf("has offer[%d] withheld", i), err)
		} else {
			a.Offers = append(a.Offers, o)
		}
	}
}

func (a *Assignment) problem(effect string, cause error) {
	a.Problems = append(a.Problems, fmt.Sprintf("rules[%d] %s: %v", a.Rule, effect, cause))
	if _, lacksFacts := errors.AsType[noFacts](cause); lacksFacts {
		a.LacksFacts = true
	}
	if bad, isBadLabel := errors.AsType[counts.BadLabel](cause); isBadLabel {
		a.BadLabels = append(a.BadLabels, bad.Key)
	}
}

// resolve gives an offer its name and its count on this device.
func (a *Assignment) resolve(o config.Offer, labels map[string]string) (_ config.Offer, err error) {
	o.Name = cmp.Or(o.Name, a.Resource)
	if strings.Contains(o.Name, api.PlaceholderProduct) {
		if a.Facts.Product == "" && !a.isNVIDIA() {
			return o, fmt.Errorf("only NVIDIA's devices have a %s, not those of %s; choose them by pci and give a fixed name", api.PlaceholderProduct, a.Resource)
		} else if a.Facts.Product == "" {
			return o, fmt.Errorf("its name uses %s, and %w", api.PlaceholderProduct, a.needsNVML("the product"))
		}
		o.Name = strings.ReplaceAll(o.Name, api.PlaceholderProduct, api.Slug(a.Facts.Product))
		if err := api.CheckResource(o.Name); err != nil {
			return o, err
		}
	}
	if slices.ContainsFunc(a.Offers, func(other config.Offer) bool { return other.Name == o.Name }) {
		return o, fmt.Errorf("an earlier offer of the rule is also named %s; give each a name of its own", o.Name)
	}
	if a.SizeMiB == 0 && needsSize(o) {
		size := "the memory size of a device of " + a.Resource
		if a.isNVIDIA() {
			return o, fmt.Errorf("%w; or set deviceMemory in the rule", a.needsNVML(size))
		}
		return o, fmt.Errorf("%s is unknown; set deviceMemory in the rule", size)
	}
	slotMiB := o.MemoryUnitMiB
	key := "memoryUnit"
	if slotMiB == 0 {
		slotMiB = o.ReplicaMemoryMiB
		key = "replicaMemory"
	}
	if slotMiB == 0 {
		o.Replicas, err = counts.Replicas(o, labels)
		return o, err
	}
	o.Replicas = int(a.SizeMiB / slotMiB)
	if o.Replicas == 0 {
		return o, fmt.Errorf("a device of %d MiB is smaller than one unit of %s; lower %s", a.SizeMiB, o.Name, key)
	}
	return o, nil
}

func needsSize(o config.Offer) bool {
	booksMemory := o.MemoryUnitMiB > 0 || o.ReplicaMemoryMiB > 0
	return booksMemory || o.MemoryLimitPercent > 0 || o.MemoryOverheadMiB > 0 || api.UsesPlaceholder(o.Env, api.PlaceholderMemoryMiB)
}
