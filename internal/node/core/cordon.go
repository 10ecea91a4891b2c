package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Cordon is the cards that an admin has taken out of service. It is read-only.
type Cordon struct {
	// Entries are those of the annotation, and Unknown those among them that name no device.
	Entries, Unknown []string
	// Problem explains the unknown ones, and the devices that are closed for want of facts. It may be empty.
	Problem string
}

// SetCordon gives the entries of the Node's cordon annotation.
func (c *Core) SetCordon(entries []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(entries, c.cordon) {
		c.cordon = slices.Clone(entries)
		c.inputsChanged()
	}
}

// applyCordon returns the devices with those marked that the entries name. A device whose facts are
// missing is marked too if they could show that an entry means it.
func applyCordon(entries []string, devices []rename.Device) ([]rename.Device, Cordon) {
	result := Cordon{Entries: entries}
	if len(entries) == 0 || len(devices) == 0 {
		return devices, result
	}
	known := make([]cordon.Device, len(devices))
	for i, d := range devices {
		known[i] = cordon.Device{ID: d.ID, Parent: d.Facts.Parent, Index: d.Facts.Index, PCIAddress: d.Facts.PCIAddress}
	}
	devices = slices.Clone(devices)
	var inDoubt bool
	for _, entry := range entries {
		matched := cordon.Match(entry, known)
		for _, i := range matched {
			devices[i].Cordoned = true
		}
		if matched == nil {
			result.Unknown = append(result.Unknown, entry)
		}
		for i, d := range devices {
			mayBeMeant := matched == nil && mayMean(entry, d)
			if mayBeMeant || mayBePartition(entry, d) {
				devices[i].Cordoned = true
				inDoubt = true
			}
		}
	}
	var problems []string
	if result.Unknown != nil {
		problems = append(problems, fmt.Sprintf("the annotation %s has %.200q, which names no card of this node; "+
			"write an ID or index that share-proxy status shows, or remove it", cordon.Annotation, strings.Join(result.Unknown, ",")))
	}
	if inDoubt {
		problems = append(problems, fmt.Sprintf("devices that NVML or sysfs does not describe take no new pod, since %s may mean them", cordon.Annotation))
	}
	result.Problem = strings.Join(problems, "\n")
	return devices, result
}

// mayBePartition is for AMD's plugin, which names only a card's first partition by the card's address.
func mayBePartition(entry string, d rename.Device) bool {
	_, isAddress := device.PCIAddress(entry)
	return isAddress && strings.HasPrefix(d.ID, device.AMDPartitionPrefix) && d.Facts.PCIAddress == ""
}

func mayMean(entry string, d rename.Device) bool {
	_, isAddress := device.PCIAddress(entry)
	_, isShare := device.CardID(d.ID)
	if device.IsNVIDIA(d.ID) {
		isIndex := strings.Trim(entry, "0123456789") == ""
		mayBeParent := strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(d.ID, "MIG-")
		return d.Facts.Index == nil && (isIndex || isAddress || mayBeParent)
	}
	return isAddress && isShare && d.Facts.PCIAddress == ""
}
