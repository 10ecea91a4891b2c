// Package sysfs reads what Linux says of a PCI card under /sys.
package sysfs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const pciDevices = "bus/pci/devices"

// Card is a card's directory.
type Card string

// CardAt returns the card at a PCI address. Root is where sysfs is mounted.
func CardAt(root, address string) Card { return Card(filepath.Join(root, pciDevices, address)) }

// Text returns "" for a file that cannot be read.
func (c Card) Text(file string) string {
	data, _ := os.ReadFile(filepath.Join(string(c), file))
	return strings.TrimSpace(string(data))
}

// Number reports false unless the file has a number from 0 up.
func (c Card) Number(file string) (int64, bool) {
	n, err := strconv.ParseInt(c.Text(file), 10, 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return n, true
}

// HasDRM reports whether it is a GPU or an accelerator, whose driver can report in fdinfo.
func (c Card) HasDRM() bool {
	_, noDRM := os.Stat(filepath.Join(string(c), "drm"))
	_, noAccel := os.Stat(filepath.Join(string(c), "accel"))
	return noDRM == nil || noAccel == nil
}

// Suspended reports whether Linux has powered it down for lack of work. Asking its driver would wake it.
func (c Card) Suspended() bool { return c.Text("power/runtime_status") == "suspended" }

// Memory is what AMD's driver says of a card. Intel's give none of it.
type Memory struct {
	// TotalMiB is 0 if it is unknown, and UsedMiB nil.
	TotalMiB int64
	UsedMiB  *int64
	// Integrated is set for an APU. Programs then use the machine's memory, which the driver calls
	// GTT, as the card's own, so the figures include it.
	Integrated bool
}

// smallestCardMiB is more than the firmware sets aside for an APU by default.
const smallestCardMiB = 1024

// Memory does not wake the card.
func (c Card) Memory() Memory {
	total, _ := c.Number("mem_info_vram_total")
	used, known := c.Number("mem_info_vram_used")
	gttTotal, _ := c.Number("mem_info_gtt_total")
	// The driver itself prefers GTT on an APU that has more of it than of VRAM.
	integrated := gttTotal > total && (total>>20 < smallestCardMiB || c.hasNorthbridge())
	if integrated {
		gttUsed, gttKnown := c.Number("mem_info_gtt_used")
		total += gttTotal
		used += gttUsed
		known = known && gttKnown
	}
	m := Memory{TotalMiB: total >> 20, Integrated: integrated}
	if known {
		m.UsedMiB = new(used >> 20)
	}
	return m
}

// hasNorthbridge reports whether the card has a sensor for the northbridge's voltage, as only APUs do.
func (c Card) hasNorthbridge() bool {
	labels, _ := filepath.Glob(filepath.Join(string(c), "hwmon/*/in1_label"))
	return len(labels) > 0
}
