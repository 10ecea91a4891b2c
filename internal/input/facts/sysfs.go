package facts

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/util/pci"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// drmID matches Intel's IDs: a DRM card and the plugin's own share index.
var drmID = regexp.MustCompile(`^(card\d+)(-\d+)?$`)

// readSysfs describes a device whose ID is a PCI address, as AMD's are, or a DRM card.
// The card is nil for one that is no GPU.
func readSysfs(root, id string) (f rename.Facts, card *Card, ok bool) {
	address, ok := pci.Address(id)
	if m := drmID.FindStringSubmatch(id); m != nil {
		target, _ := filepath.EvalSymlinks(filepath.Join(root, "class/drm", m[1], "device"))
		address, ok = pci.Address(filepath.Base(target))
	}
	if !ok {
		return f, nil, false
	}
	read := func(file string) string {
		data, _ := os.ReadFile(filepath.Join(root, "bus/pci/devices", address, file))
		return strings.TrimSpace(string(data))
	}
	mib := func(file string) int64 {
		n, _ := strconv.ParseInt(read(file), 10, 64)
		return n >> 20
	}
	model, ok := pci.Model(read("vendor") + ":" + read("device"))
	if !ok {
		return f, nil, false
	}
	f = rename.Facts{PCIAddress: address, PCIModel: model, MemoryMiB: mib("mem_info_vram_total")}
	// Display controllers, and the processing accelerators among which AMD's Instinct cards are.
	if class := read("class"); strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12") {
		card = &Card{Name: cmp.Or(read("product_name"), model), UUID: read("unique_id")}
		if used := mib("mem_info_vram_used"); f.MemoryMiB > 0 {
			card.Memory = &Memory{Total: f.MemoryMiB, Used: used, Free: f.MemoryMiB - used}
		}
	}
	return f, card, true
}
