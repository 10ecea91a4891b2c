package facts

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// mi300x writes two cards in a mode, and returns the IDs that AMD's plugin would list in CPX.
func mi300x(t *testing.T, root, mode string, topology bool) (ids []string) {
	for card, bus := range []int{0x05, 0x27} {
		address := fmt.Sprintf("0000:%02x:00.0", bus)
		writeFiles(t, filepath.Join(root, pciDevices, address), map[string]string{
			"vendor": "0x1002", "device": "0x74a1", "class": "0x120000", "mem_info_vram_total": fmt.Sprint(192 << 30), modeFile: mode,
		})
		for i := range 8 {
			id, parent, minor := address, pciDevices, 128+8*card+i
			if i > 0 {
				id, parent = fmt.Sprintf("amdgpu_xcp_%d", 7*card+i-1), "devices/platform"
			}
			ids = append(ids, id)
			writeFiles(t, filepath.Join(root, parent, id, "drm"), map[string]string{
				fmt.Sprintf("renderD%d/dev", minor): "", fmt.Sprintf("card%d/dev", minor-127): "",
			})
			if topology {
				writeFiles(t, filepath.Join(root, "class/kfd/kfd/topology/nodes", fmt.Sprint(minor-126)), map[string]string{
					"properties":             fmt.Sprintf("location_id %d\ndomain 0\ndrm_render_minor %d\nunique_id 16404946649897475633", bus<<8|i, minor),
					"mem_banks/0/properties": fmt.Sprintf("heap_type 1\nsize_in_bytes %d", 24<<30),
				})
			}
		}
	}
	return ids
}

func TestAnAMDPartitionHasItsCardsIdentityAndItsOwnSizeOrNone(t *testing.T) {
	hideFirst := []config.Rule{{From: []string{"*"}, Devices: config.Devices{PCI: []string{"0000:05:00.0"}}}}
	for topology, mib := range map[bool]int64{true: 24 << 10, false: 0} {
		root := t.TempDir()
		ids := mi300x(t, root, "CPX", topology)
		got := withSysfs(Inventory{}, root, ids)
		var devices []rename.Device
		for i, id := range ids {
			if want := (rename.Facts{PCIModel: "1002:74a1", PCIAddress: ids[i/8*8], MemoryMiB: mib}); got.ByID[id] != want {
				t.Errorf("topology %v: %s has %+v, want %+v", topology, id, got.ByID[id], want)
			}
			devices = append(devices, rename.Device{Resource: "amd.com/gpu", ID: id, Facts: got.ByID[id]})
		}
		if len(got.Cards) != 2 || got.Cards[1].Memory.Total != 192<<10 {
			t.Errorf("topology %v: the cards are %+v, want two of 192 GiB", topology, got.Cards)
		}
		left := slices.DeleteFunc(rename.Assign(hideFirst, nil, devices), func(a rename.Assignment) bool { return len(a.Offers) == 0 })
		if len(left) != 8 {
			t.Errorf("topology %v: hiding a card leaves %d devices, want 8", topology, len(left))
		}
	}
}

func TestAnAMDCardHasItsWholeSizeOnlyWhileItIsNotPartitioned(t *testing.T) {
	for mode, want := range map[string]int64{"SPX": 192 << 10, "DPX": 0, "UNKNOWN": 0} {
		root := t.TempDir()
		id := mi300x(t, root, mode, false)[0]
		if got := withSysfs(Inventory{}, root, []string{id}).ByID[id].MemoryMiB; got != want {
			t.Errorf("%s: %d MiB, want %d", mode, got, want)
		}
	}
}

func TestTheOrderOfRenderNodesPlacesOnlyWhatItProves(t *testing.T) {
	// A capital is a card, x is a partition, and a dot is another driver's node.
	for nodes, want := range map[string]string{
		".AxxxxxxxBxxxxxxx":       "AAAAAAABBBBBBB",
		"AxxxxxxxBxxxxxx":         "AAAAAAABBBBBB", // the kernel ran out of minors
		"ABxxxxxxxxxxxxxx":        "??????????????",
		"Axxx.xxxxBxxxxxxx":       "AAA???????????",
		"AxxxxxxxBxxxxxxxxxxxxxx": "AAAAAAABBBBBBB???????", // A was bound again
	} {
		ids := map[int]string{}
		for minor, node := range nodes {
			if node == 'x' {
				ids[minor] = fmt.Sprint(partitionPrefix, minor)
			} else if node != '.' {
				ids[minor] = string(node)
			}
		}
		placed, got := inDriverOrder(ids), ""
		for _, minor := range slices.Sorted(maps.Keys(ids)) {
			if p, ok := placed[ids[minor]]; ok {
				got += p.card
			} else if nodes[minor] == 'x' {
				got += "?"
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got)\n%s", nodes, diff)
		}
	}
}
