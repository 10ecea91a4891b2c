// Package facts finds out what hardware stands behind the vendors' IDs, from NVML and sysfs.
// It works apart from admissions, so a slow or hung driver delays none.
package facts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Card is a physical GPU.
type Card struct {
	Index      int
	Name, UUID string
	// Memory is nil if the card does not report it.
	Memory *Memory
}

// Memory is a card's memory, in MiB.
type Memory = nvmllib.Memory

// Inventory is what is known of a node's hardware.
type Inventory struct {
	ByID  map[string]rename.Facts
	Cards []Card
	// Partial is set while NVML is present but has not answered for every card.
	Partial bool
	// IDs are the vendors' IDs, sorted, that have been looked up.
	IDs []string
	// Err says why the latest read of NVML gave nothing.
	Err error
	// Unreachable describes the cards that NVML counts but cannot ask.
	Unreachable []string
}

var (
	// ErrNoLibrary is the normal state of a node without NVIDIA's driver.
	ErrNoLibrary = nvmllib.ErrNoLibrary
	errNoSupport = nvmllib.ErrNoSupport
	errNoAnswer  = nvmllib.ErrNoAnswer
)

// ReadNVML asks NVIDIA's driver once. Without the node's cgroup tree, no card can hold a memory limit.
func ReadNVML(cgroups cgroup.Tree) (Inventory, error) { return readNVML(nvmllib.Library, cgroups) }

// WhyNoFacts gives the cause and the fix for an NVIDIA device that is not in the inventory.
func (inv Inventory) WhyNoFacts() string {
	switch {
	case inv.Err != nil:
		return nvmllib.Explain(inv.Err).Error()
	case len(inv.Unreachable) > 0:
		return fmt.Sprintf("NVML cannot reach %s; look for an Xid in the node's dmesg, "+
			"and reset the card or reboot the node if it has fallen off the bus", strings.Join(inv.Unreachable, ", "))
	}
	return "NVML works but does not show the device; check that nvidia-smi -L lists it, and that share-proxy's container may see it"
}

// suspended reports whether all of NVIDIA's cards are powered down.
func (inv Inventory) suspended(root string) bool {
	for _, f := range inv.ByID {
		if !sysfs.CardAt(root, f.PCIAddress).Suspended() {
			return false
		}
	}
	return len(inv.ByID) > 0
}

// keepKnown fills in what NVML reported before but not now. Whole devices are carried over only
// from a partial answer, since otherwise they have really gone.
func keepKnown(now, before Inventory) Inventory {
	for id, old := range before.ByID {
		if f, ok := now.ByID[id]; ok {
			f.MemoryMiB = cmp.Or(f.MemoryMiB, old.MemoryMiB)
			f.Product = cmp.Or(f.Product, old.Product)
			f.PCIModel = cmp.Or(f.PCIModel, old.PCIModel)
			f.PCIAddress = cmp.Or(f.PCIAddress, old.PCIAddress)
			now.ByID[id] = f
		} else if now.Partial {
			now.ByID[id] = old
		}
	}
	for _, old := range before.Cards {
		if i := slices.IndexFunc(now.Cards, func(c Card) bool { return c.UUID == old.UUID }); i >= 0 {
			card := &now.Cards[i]
			card.Name = cmp.Or(card.Name, old.Name)
			card.Memory = cmp.Or(card.Memory, old.Memory)
		} else if now.Partial {
			now.Cards = append(now.Cards, old)
		}
	}
	slices.SortFunc(now.Cards, func(a, b Card) int { return cmp.Compare(a.Index, b.Index) })
	return now
}

// withSysfs adds the devices that NVML does not know. Their cards are numbered after NVIDIA's.
func withSysfs(nvidia Inventory, root string, ids []string) Inventory {
	all := nvidia
	all.IDs = ids
	all.Cards = slices.Clone(nvidia.Cards)
	all.ByID = map[string]rename.Facts{}
	maps.Copy(all.ByID, nvidia.ByID)

	nvidiaAddresses := sets.New[string]()
	for _, f := range nvidia.ByID {
		nvidiaAddresses.Insert(f.PCIAddress)
	}
	sys := newSysfsView(root)
	others := map[string]Card{} // by PCI address
	for _, id := range ids {
		f, card, ok := sys.describe(id)
		if !ok {
			continue
		}
		all.ByID[id] = f
		if card != nil && !nvidiaAddresses.Has(f.PCIAddress) {
			others[f.PCIAddress] = *card
		}
	}
	for _, address := range slices.Sorted(maps.Keys(others)) {
		card := others[address]
		if n := len(all.Cards); n > 0 {
			card.Index = all.Cards[n-1].Index + 1
		}
		all.Cards = append(all.Cards, card)
	}
	return all
}
