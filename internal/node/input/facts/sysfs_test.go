package facts

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fakeSysfs has an Intel iGPU, an Arc card, an NPU, an AMD card and a crypto accelerator.
func fakeSysfs(t *testing.T) string {
	root := t.TempDir()
	for address, files := range map[string]map[string]string{
		"0000:00:02.0": {"vendor": "0x8086", "device": "0x4680", "class": "0x030000"},
		"0000:03:00.0": {"vendor": "0x8086", "device": "0x56a0", "class": "0x030000"},
		"0000:0a:00.0": {
			"vendor": "0x1002", "device": "0x740f", "class": "0x038000", "product_name": "AMD Instinct MI210", "unique_id": "abc",
			"mem_info_vram_total": "68702699520", "mem_info_vram_used": "10485760",
		},
		"0000:00:0b.0": {"vendor": "0x8086", "device": "0x7d1d", "class": "0x120000"},
		"0000:0b:00.0": {"vendor": "0x8086", "device": "0x37c9", "class": "0x0b4000"},
	} {
		writeFiles(t, filepath.Join(root, pciDevices, address), files)
	}
	for card, address := range map[string]string{"drm/card0": "0000:00:02.0", "drm/card1": "0000:03:00.0", "accel/accel0": "0000:00:0b.0"} {
		dir := filepath.Join(root, "class", card)
		testkit.Must(t, os.MkdirAll(dir, 0o755))
		testkit.Must(t, os.Symlink("../../../bus/pci/devices/"+address, filepath.Join(dir, "device")))
	}
	return root
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		testkit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600))
	}
}

func TestSysfsTellsCardsApart(t *testing.T) {
	nvidia := Inventory{Cards: []Card{{Index: 0, Name: "Tesla T4"}}}
	got := withSysfs(nvidia, fakeSysfs(t), []string{"0000:0a:00.0", "0000:0b:00.0", "0000:0c:00.0", "card0-0", "card1-0", "card1-1", "card7-0", "../x", "all", "accel0-0"})
	arc := rename.Facts{PCIModel: "8086:56a0", PCIAddress: "0000:03:00.0"}
	want := Inventory{
		ByID: map[string]rename.Facts{
			"card0-0": {PCIModel: "8086:4680", PCIAddress: "0000:00:02.0"}, "card1-0": arc, "card1-1": arc,
			"0000:0a:00.0": {PCIModel: "1002:740f", PCIAddress: "0000:0a:00.0", MemoryMiB: 65520},
			"accel0-0":     {PCIModel: "8086:7d1d", PCIAddress: "0000:00:0b.0", NotGPU: true},
			"0000:0b:00.0": {PCIModel: "8086:37c9", PCIAddress: "0000:0b:00.0", NotGPU: true},
		},
		Cards: []Card{
			{Index: 0, Name: "Tesla T4"}, {Index: 1, Name: "8086:4680"}, {Index: 2, Name: "8086:56a0"},
			{Index: 3, Name: "AMD Instinct MI210", UUID: "abc", Memory: &Memory{Total: 65520, Free: 65510, Used: 10}},
		},
	}
	want.IDs = got.IDs
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
