package facts

import (
	"errors"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// withLimits notes whether a device's driver can hold memory limits. WhyNot is nil if it can.
func withLimits(f rename.Facts, whyNot error) rename.Facts {
	f.DriverLimits = whyNot == nil
	if whyNot != nil {
		f.WhyNoLimit = whyNot.Error()
	}
	return f
}

// addDmem notes, for each device that is not NVIDIA's, whether the proxy can limit pods on it through the kernel.
func addDmem(byID map[string]rename.Facts, sysfsRoot string, cgroups cgroup.Tree) {
	whyNot := map[string]error{} // by PCI address, since a card can have many shares
	for id, f := range byID {
		if device.IsNVIDIA(id) {
			continue
		}
		if _, checked := whyNot[f.PCIAddress]; !checked {
			whyNot[f.PCIAddress] = checkDmem(f.PCIAddress, sysfsRoot, cgroups)
		}
		byID[id] = withLimits(f, whyNot[f.PCIAddress])
	}
}

// checkDmem says why the proxy cannot limit pods on the AMD or Intel card at a PCI address, if so.
func checkDmem(pciAddress, sysfsRoot string, cgroups cgroup.Tree) error {
	if sysfs.CardAt(sysfsRoot, pciAddress).Memory().Integrated {
		return errors.New("an APU uses the machine's memory, which the cgroup controller dmem does not count; use another card for limited offers")
	}
	if _, err := cgroups.Capacity(pciAddress); err != nil {
		return err
	}
	return cgroups.CheckWritable()
}
