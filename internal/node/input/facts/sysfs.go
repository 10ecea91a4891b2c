package facts

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// intelID matches the IDs of Intel's GPUs and NPUs: a device node and the plugin's own share index.
var intelID = regexp.MustCompile(`^((card|accel)\d+)(-\d+)?$`)

// sysfsView is one look at a node's /sys.
type sysfsView struct {
	root       string
	partitions func() map[string]partition
}

func newSysfsView(root string) sysfsView {
	return sysfsView{
		root:       root,
		partitions: sync.OnceValue(func() map[string]partition { return readPartitions(root) }),
	}
}

// describe knows the devices whose ID is a PCI address, one of Intel's, or an AMD partition.
// The card is nil for one that is no GPU.
func (s sysfsView) describe(id string) (f rename.Facts, card *Card, ok bool) {
	address, isNPU := s.addressOf(id)
	if address == "" {
		return f, nil, false
	}
	dir := sysfs.CardAt(s.root, address)
	model, ok := device.PCIModel(dir.Text("vendor") + ":" + dir.Text("device"))
	if !ok {
		return f, nil, false
	}
	memory := dir.Memory()
	f = rename.Facts{PCIAddress: address, PCIModel: model, MemoryMiB: memory.TotalMiB}
	if strings.HasPrefix(id, partitionPrefix) || isPartitioned(s.root, address) {
		f.MemoryMiB = s.partitions()[id].mib
	}
	f.NotGPU = !dir.HasGPUClass() || isNPU
	if !f.NotGPU {
		card = &Card{Name: cmp.Or(dir.Text("product_name"), model), UUID: dir.Text("unique_id")}
		if memory.TotalMiB > 0 {
			used := *cmp.Or(memory.UsedMiB, new(int64))
			card.Memory = &Memory{Total: memory.TotalMiB, Used: used, Free: memory.TotalMiB - used}
		}
	}
	return f, card, true
}

// addressOf returns the PCI address behind an ID, or "".
func (s sysfsView) addressOf(id string) (address string, isNPU bool) {
	if strings.HasPrefix(id, partitionPrefix) {
		return s.partitions()[id].card, false
	}
	if m := intelID.FindStringSubmatch(id); m != nil {
		class := "class/drm"
		isNPU = m[2] == "accel"
		if isNPU {
			class = "class/accel"
		}
		target, _ := filepath.EvalSymlinks(filepath.Join(s.root, class, m[1], "device"))
		id = filepath.Base(target)
	}
	address, _ = device.PCIAddress(id)
	return address, isNPU
}

const pciDevices = "bus/pci/devices"

// readText returns "" for a file that cannot be read.
func readText(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}
