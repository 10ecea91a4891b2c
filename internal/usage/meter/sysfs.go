package meter

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// HasDRM reports whether the device at a PCI address is a GPU or an accelerator, whose driver can report in fdinfo.
func HasDRM(root, address string) bool {
	_, noDRM := os.Stat(filepath.Join(root, pciDevices, address, "drm"))
	_, noAccel := os.Stat(filepath.Join(root, pciDevices, address, "accel"))
	return noDRM == nil || noAccel == nil
}

const pciDevices = "bus/pci/devices"

// ReadSysfs reads the card at a PCI address, without its processes. AMD's driver gives these figures,
// and Intel's do not.
func ReadSysfs(root, address string) Reading {
	read := func(file string) (int64, bool) {
		text, _ := os.ReadFile(filepath.Join(root, pciDevices, address, file))
		n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return n, err == nil && n >= 0
	}
	r := Reading{At: time.Now()}
	if total, ok := read("mem_info_vram_total"); ok {
		r.TotalMiB = total >> 20
	}
	if used, ok := read("mem_info_vram_used"); ok {
		r.UsedMiB = new(used >> 20)
	}
	if busy, ok := read("gpu_busy_percent"); ok {
		r.Busy = new(int(min(busy, 100)))
	}
	return r
}
