package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// maxFaults bounds the faults that are spelt out; some plugins list thousands of devices.
const maxFaults = 16

// Fault is a faulty card.
type Fault struct {
	Card device.Key
	// Name tells an admin which card that is.
	Name string
	// Cause also has the fix.
	Cause string
}

// faults returns each faulty card once.
func (inv *inventory) faults(devices []rename.Assignment) (faults []Fault) {
	seen := sets.New[device.Key]()
	for _, a := range devices {
		if !a.Faulty {
			continue
		}
		card := cardOf(a.Device)
		cause := inv.causeOfFault(a.Device)
		if cause == "" || seen.Has(card) {
			continue
		}
		seen.Insert(card)
		id, _ := device.CardID(a.ID)
		faults = append(faults, Fault{Card: card, Name: nameCard(id, a.Facts), Cause: cause})
	}
	return faults
}

// describeFaults returns the problems that faults are, sorted.
func describeFaults(faults []Fault) (problems []string) {
	for _, fault := range faults[:min(len(faults), maxFaults)] {
		problems = append(problems, fmt.Sprintf("%s takes no new pod: %s", fault.Name, fault.Cause))
	}
	if more := len(faults) - maxFaults; more > 0 {
		problems = append(problems, fmt.Sprintf("%d more devices are faulty; share-proxy status shows them", more))
	}
	slices.Sort(problems)
	return problems
}

// PodsOnFaultyCards returns, by [Fault.Card], the pods that are known to hold each. A pod may come twice.
// Watched are those that the Pod watch has shown, if there is one.
func (s Snapshot) PodsOnFaultyCards(watched Pods) map[device.Key][]PodRef {
	if len(s.FaultyCards) == 0 {
		return nil
	}
	pods := map[device.Key][]PodRef{}
	for _, u := range s.Pool.Occupancy() {
		card := device.KeyOf(u.Resource, u.ID)
		for _, h := range u.Holds {
			if !h.DRA && h.UID != "" {
				pods[card] = append(pods[card], PodRef{UID: h.UID, Name: h.Pod})
			}
		}
	}
	for _, claim := range s.Pool.Claims {
		for _, use := range claim.Uses {
			if e := s.Pool.Lookup(use.Device); e != nil {
				pods[e.Card()] = append(pods[e.Card()], podsWith(claim, watched)...)
			}
		}
	}
	onFaulty := make(map[device.Key][]PodRef, len(s.FaultyCards))
	for _, fault := range s.FaultyCards {
		onFaulty[fault.Card] = pods[fault.Card]
	}
	return onFaulty
}

// causeOfFault returns "" for hardware that has changed while its vendor is away, which is how
// cards are partitioned.
func (inv *inventory) causeOfFault(d rename.Device) string {
	vendor := inv.vendors[d.Resource]
	listed, isListed := vendor.Devices[d.ID]
	switch {
	case !isListed:
		return fmt.Sprintf("the vendor's plugin for %s no longer lists it, and pods still hold it; see that plugin's log", d.Resource)
	case !d.Gone || listed.Faulty:
		return fmt.Sprintf("the vendor's plugin for %s reports it unhealthy; see that plugin's log and the node's dmesg, "+
			"and restart the plugin's container once the card is repaired", d.Resource)
	case vendor.Answers:
		return fmt.Sprintf("the vendor's plugin for %s lists it, but NVML or sysfs no longer shows it; if the card was partitioned anew, "+
			"restart that plugin's container, and otherwise see whether dmesg says that it has fallen off the bus", d.Resource)
	}
	return ""
}

// nameCard gives what an admin needs to find a card in the machine.
func nameCard(id string, f rename.Facts) string {
	var known []string
	if f.Index != nil {
		known = append(known, fmt.Sprintf("index %d", *f.Index))
	}
	for _, fact := range []string{cmp.Or(f.Product, f.PCIModel), f.PCIAddress} {
		if fact != "" && fact != id {
			known = append(known, fact)
		}
	}
	if known == nil {
		return "device " + id
	}
	return fmt.Sprintf("device %s (%s)", id, strings.Join(known, ", "))
}
