//go:build cgo && linux

package facts

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Support says whether this binary can use NVML.
const Support = "with NVML support"

func readNVML(library string, cgroups cgroup.Tree) (inventory Inventory, _ error) {
	err := nvmllib.Use(library, false, func(lib nvml.Interface) (err error) {
		inventory, err = readCards(lib, cgroups)
		return err
	})
	return inventory, err
}

func readCards(lib nvml.Interface, cgroups cgroup.Tree) (Inventory, error) {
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
		inventory.ByID[uuid] = withLimits(f, checkLimits(lib, handle, cgroups))
		inventory.Cards = append(inventory.Cards, card)
		if knowsMIG && !addMIG(inventory.ByID, handle, uuid, memoryOf) {
			inventory.Partial = true
		}
	}
	return inventory, nil
}

// checkLimits says why NVIDIA's driver cannot hold a memory limit on a card, if so. The toolkit's hook
// would then fail every container that is given one.
func checkLimits(lib nvml.Interface, card nvml.Device, cgroups cgroup.Tree) error {
	const firstBranch = 615
	if inMIGMode(lib, card) {
		return errors.New("NVIDIA's driver has no limits in MIG mode; offer MIG devices whole, since each has its own memory")
	}
	version, _ := lib.SystemGetDriverVersion()
	digits, _, _ := strings.Cut(version, ".")
	branch, err := strconv.Atoi(digits)
	if (err == nil && branch < firstBranch) || !nvmllib.Has(lib, "nvmlDeviceGetMemoryLimits_v1") {
		return fmt.Errorf("NVIDIA's driver %q has no memory limits; upgrade it to %d or later", version, firstBranch)
	}
	kubepods, err := cgroups.Kubepods()
	if err != nil {
		return err
	}
	if _, ret := card.GetMemoryLimits_v1(string(kubepods)); ret == nvml.ERROR_NOT_SUPPORTED {
		return errors.New("NVIDIA's driver supports no memory limits on this card; use another card for limited offers")
	}
	return nil
}

func inMIGMode(lib nvml.Interface, card nvml.Device) bool {
	if !nvmllib.Has(lib, "nvmlDeviceGetMigMode") {
		return false
	}
	mode, _, ret := card.GetMigMode()
	return ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE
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
