package rename

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
)

func matchPCI(wanted []string, d Device) verdict {
	f := d.Facts
	_, isAddress := device.PCIAddress(d.ID)
	switch {
	case slices.Contains(wanted, f.PCIModel) || slices.Contains(wanted, f.PCIAddress):
		return yes
	case f.PCIModel != "" && f.PCIAddress != "", !slices.ContainsFunc(wanted, d.mayBe):
		return no
	case d.isNVIDIA() && !isAddress:
		return verdict{unknown: d.needsNVML("the PCI identity")}
	case strings.HasPrefix(d.ID, device.AMDPartitionPrefix):
		return verdict{unknown: errors.New("sysfs does not show which card an AMD partition is on; run share-proxy's container privileged, " +
			"so that it may read the KFD topology, or choose partitions by ids")}
	}
	return verdict{unknown: fmt.Errorf("sysfs shows no PCI identity for a device of %s; choose it by ids, or narrow the rule's from", d.Resource)}
}

// mayBe reports whether a device without PCI facts could have this model or address. Its resource
// and its ID can rule that out.
func (d Device) mayBe(identity string) bool {
	domain, name, _ := strings.Cut(d.Resource, "/")
	// Intel's monitoring resource is a view of all its cards, and SGX is a part of the CPU.
	if domain == "gpu.intel.com" && strings.HasSuffix(name, "monitoring") || domain == "sgx.intel.com" {
		return false
	}
	if _, isModel := device.PCIModel(identity); isModel {
		return strings.HasPrefix(identity, d.pciVendor())
	}
	own, isAddress := device.PCIAddress(d.ID)
	return !isAddress || own == identity
}

// pciVendor returns the vendor's part of a PCI model if the ID gives it away, and otherwise "".
// A domain alone does not: nvidia.com also has network cards of another vendor.
func (d Device) pciVendor() string {
	switch {
	case device.IsNVIDIA(d.ID):
		return "10de"
	case strings.HasPrefix(d.ID, device.AMDPartitionPrefix):
		return "1002"
	case strings.HasPrefix(d.Resource, "gpu.intel.com/"), strings.HasPrefix(d.Resource, "npu.intel.com/"):
		return "8086"
	}
	return ""
}
