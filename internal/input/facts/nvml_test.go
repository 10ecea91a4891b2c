//go:build cgo && linux

package facts

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/pkg/rename"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestNVML(t *testing.T) {
	dir := t.TempDir()
	if _, err := readNVML(filepath.Join(dir, fakenvml.Library)); !errors.Is(err, errNoLibrary) {
		t.Errorf("without the library: %v", err)
	}
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	file := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, file)

	testkit.Must(t, fakenvml.Config{InitFails: true}.Write(file))
	if _, err := readNVML(library); err == nil || errors.Is(err, errNoLibrary) {
		t.Errorf("without a driver: %v", err)
	}

	testkit.Must(t, fakenvml.Config{Cards: []fakenvml.Card{
		{
			UUID: "GPU-a", Name: "NVIDIA A100", TotalMiB: 40960, UsedMiB: 960, PCIAddress: "0001:3b:00.0", PCIDevice: 0x20b0,
			MIGs: []fakenvml.MIG{{UUID: "MIG-m", Profile: "1g.5gb", TotalMiB: 4864}, {UUID: "MIG-n", Profile: "2g.10gb", TotalMiB: 9856}},
		},
		{UUID: "GPU-b", Name: "NVIDIA GB10", PCIAddress: "0000:04:00.0", PCIDevice: 0x2e12, MemoryUnsupported: true},
	}}.Write(file))
	a100 := func(mib int64, parent string, index int, profile string) rename.Facts {
		return rename.Facts{
			Index: new(0), Product: "NVIDIA A100", PCIModel: "10de:20b0", PCIAddress: "0001:3b:00.0",
			MemoryMiB: mib, Parent: parent, MIGIndex: index, MIGProfile: profile,
		}
	}
	want := Inventory{
		ByID: map[string]rename.Facts{
			"GPU-a": a100(40960, "", 0, ""), "MIG-m": a100(4864, "GPU-a", 0, "1g.5gb"), "MIG-n": a100(9856, "GPU-a", 1, "2g.10gb"),
			"GPU-b": {Index: new(1), Product: "NVIDIA GB10", PCIModel: "10de:2e12", PCIAddress: "0000:04:00.0"},
		},
		Cards: []Card{{0, "NVIDIA A100", "GPU-a", &Memory{Total: 40960, Free: 40000, Used: 960}}, {1, "NVIDIA GB10", "GPU-b", nil}},
	}
	got, err := readNVML(library)
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}
}
