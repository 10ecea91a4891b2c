package sysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// HasGPUClass reports whether it is a display controller, or a processing accelerator as AMD's Instinct cards are.
func (c Card) HasGPUClass() bool {
	class := c.Text("class")
	return strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12")
}

// GPUVendors returns the vendor's ID, such as 0x10de, of each GPU on the PCI bus, with or without a driver.
// It wakes no card, and fails unless it could read every device.
func GPUVendors(root string) (ids []string, _ error) {
	devices, err := os.ReadDir(filepath.Join(root, pciDevices))
	if err != nil {
		return nil, err
	}
	for _, device := range devices {
		card := CardAt(root, device.Name())
		vendor := card.Text("vendor")
		if vendor == "" || card.Text("class") == "" {
			return nil, fmt.Errorf("cannot read the vendor and the class of %s", card)
		}
		if card.HasGPUClass() {
			ids = append(ids, vendor)
		}
	}
	return ids, nil
}

// IsTegra reports whether the machine is built on one of NVIDIA's chips whose GPU is not on the PCI bus, as a Jetson is.
func IsTegra(root string) bool {
	family, _ := os.ReadFile(filepath.Join(root, "devices/soc0/family"))
	return strings.HasPrefix(strings.ToLower(string(family)), "tegra")
}
