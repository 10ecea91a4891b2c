//go:build cgo && linux

package facts

import (
	"fmt"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Support says whether this binary can use NVML.
const Support = "with NVML support"

func readNVML(library string) (inventory Inventory, _ error) {
	err := nvmllib.Use(library, false, func(lib nvml.Interface) (err error) {
		inventory, err = readCards(lib)
		return err
	})
	return inventory, err
}

func readCards(lib nvml.Interface) (Inventory, error) {
	count, ret := lib.DeviceGetCount()
	if ret != nvml.SUCCESS {
		return Inventory{}, fmt.Errorf("count the GPUs: %w", ret)
	}
	knowsMIG := nvmllib.Has(lib, "nvmlDeviceGetMigMode")
	memoryOf := nvmllib.MemoryReader(lib)
	inventory := Inventory{ByID: map[string]rename.Facts{}}
	for index := range count {
		// A card that has fallen off the bus must not hide the others.
		var uuid string
		handle, ret := lib.DeviceGetHandleByIndex(index)
		if ret == nvml.SUCCESS {
			uuid, ret = handle.GetUUID()
		}
		if ret != nvml.SUCCESS {
			inventory.Partial = true
			inventory.Unreachable = append(inventory.Unreachable, fmt.Sprintf("GPU %d (%v)", index, ret))
			continue
		}
		name, _ := handle.GetName()
		card := Card{Index: index, Name: name, UUID: uuid, Memory: memoryOf(handle)}
		f := rename.Facts{Index: &index, Product: name, MemoryMiB: card.Memory.Usable()}
		if info, ret := handle.GetPciInfo(); ret == nvml.SUCCESS {
			f.PCIModel = fmt.Sprintf("%04x:%04x", info.PciDeviceId&0xffff, info.PciDeviceId>>16)
			f.PCIAddress, _ = device.PCIAddress(fmt.Sprintf("%04x:%02x:%02x.0", info.Domain, info.Bus, info.Device))
		}
		inventory.ByID[uuid] = f
		inventory.Cards = append(inventory.Cards, card)
		if knowsMIG && !addMIG(inventory.ByID, handle, uuid, memoryOf) {
			inventory.Partial = true
		}
	}
	return inventory, nil
}

// addMIG adds a card's MIG devices, and reports whether it can be sure to have them all.
func addMIG(facts map[string]rename.Facts, card nvml.Device, parent string, memoryOf func(nvml.Device) *Memory) (complete bool) {
	if mode, _, ret := card.GetMigMode(); ret != nvml.SUCCESS || mode != nvml.DEVICE_MIG_ENABLE {
		return ret == nvml.SUCCESS || ret == nvml.ERROR_NOT_SUPPORTED
	}
	places, ret := card.GetMaxMigDeviceCount()
	complete = ret == nvml.SUCCESS
	for i := range places {
		var uuid string
		handle, ret := card.GetMigDeviceHandleByIndex(i)
		if ret == nvml.ERROR_NOT_FOUND { // an empty place
			continue
		}
		if ret == nvml.SUCCESS {
			uuid, ret = handle.GetUUID()
		}
		if ret != nvml.SUCCESS {
			complete = false
			continue
		}
		f := facts[parent]
		name, _ := handle.GetName()
		_, f.MIGProfile, _ = strings.Cut(name, " MIG ")
		f.Parent = parent
		f.MIGIndex = i
		f.MemoryMiB = memoryOf(handle).Usable()
		facts[uuid] = f
	}
	return complete
}
