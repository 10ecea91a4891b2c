package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/device"
)

// AMD's plugin names the first partition of a card by the card's PCI address, and the others by
// their platform devices, amdgpu_xcp_N. Nothing in sysfs links those to their card, so the two are
// joined by the minor numbers of their render nodes.
const (
	partitionPrefix = device.AMDPartitionPrefix
	// partitionsPerCard is how many render nodes the driver makes for a card that can be
	// partitioned, whatever its mode.
	partitionsPerCard = 8
	modeFile          = "current_compute_partition"
)

// partition is a part of an AMD card.
type partition struct {
	card string // its PCI address
	mib  int64  // 0 if unknown
}

// isPartitioned reports whether a card may be split now. A mode that cannot be read counts as that.
func isPartitioned(root, address string) bool {
	mode, err := os.ReadFile(filepath.Join(root, pciDevices, address, modeFile))
	return !errors.Is(err, fs.ErrNotExist) && strings.TrimSpace(string(mode)) != "SPX"
}

// readPartitions returns the partitions whose card is known, by the IDs that AMD's plugin gives them.
func readPartitions(root string) map[string]partition {
	ids := map[int]string{}
	cards, _ := filepath.Glob(filepath.Join(root, pciDevices, "*", modeFile))
	for i, file := range cards {
		cards[i] = filepath.Dir(file)
	}
	others, _ := filepath.Glob(filepath.Join(root, "devices/platform", partitionPrefix+"*"))
	for _, dir := range slices.Concat(cards, others) {
		nodes, _ := os.ReadDir(filepath.Join(dir, "drm"))
		for _, node := range nodes {
			if minor, err := strconv.Atoi(strings.TrimPrefix(node.Name(), "renderD")); err == nil {
				ids[minor] = filepath.Base(dir)
			}
		}
	}
	partitions := inDriverOrder(ids)
	for minor, p := range readTopology(root) {
		if id, ok := ids[minor]; ok {
			partitions[id] = p
		}
	}
	return partitions
}

// inDriverOrder finds each partition's card from the IDs by minor. The driver numbers a card and then
// its other partitions, so an unbroken run belongs to the card that starts it. After a run that was
// cut short, that card's remaining partitions could be anywhere, so no later one is placed.
func inDriverOrder(ids map[int]string) map[string]partition {
	partitions := map[string]partition{}
	for _, first := range slices.Sorted(maps.Keys(ids)) {
		if strings.HasPrefix(ids[first], partitionPrefix) {
			continue
		}
		for minor := first + 1; minor < first+partitionsPerCard; minor++ {
			if !strings.HasPrefix(ids[minor], partitionPrefix) {
				return partitions
			}
			partitions[ids[minor]] = partition{card: ids[first]}
		}
	}
	return partitions
}

// readTopology returns what the compute driver says of each minor. The kernel shows that only to
// a container that may open the render node, such as a privileged one.
func readTopology(root string) map[int]partition {
	byMinor := map[int]partition{}
	nodes, _ := filepath.Glob(filepath.Join(root, "class/kfd/kfd/topology/nodes/*"))
	for _, node := range nodes {
		p := readProperties(filepath.Join(node, "properties"))
		// The bits of the PCI function hold the partition's number.
		if location, ok := p["location_id"]; ok && p["drm_render_minor"] > 0 {
			byMinor[int(p["drm_render_minor"])] = partition{
				card: fmt.Sprintf("%04x:%02x:%02x.0", p["domain"], location>>8&0xff, location>>3&0x1f),
				mib:  readProperties(filepath.Join(node, "mem_banks/0/properties"))["size_in_bytes"] >> 20,
			}
		}
	}
	return byMinor
}

// readProperties reads lines of a name and a number.
func readProperties(path string) map[string]int64 {
	properties := map[string]int64{}
	for line := range strings.Lines(readText(path)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			properties[name] = n
		}
	}
	return properties
}
