//go:build cgo && linux

package facts

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestNVML(t *testing.T) {
	dir := t.TempDir()
	if _, err := readNVML(filepath.Join(dir, fakenvml.Library), ""); !errors.Is(err, ErrNoLibrary) {
		t.Errorf("without the library: %v", err)
	}
	library, err := fakenvml.Build(dir)
	testkit.Must(t, err)
	file := filepath.Join(dir, "cards")
	t.Setenv(fakenvml.EnvConfig, file)

	testkit.Must(t, fakenvml.Config{InitFails: true}.Write(file))
	if _, err := readNVML(library, ""); err == nil || errors.Is(err, ErrNoLibrary) {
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
			WhyNoLimit: "NVIDIA's driver has no limits in MIG mode; offer MIG devices whole, since each has its own memory",
		}
	}
	want := Inventory{
		ByID: map[string]rename.Facts{
			"GPU-a": a100(40960, "", 0, ""), "MIG-m": a100(4864, "GPU-a", 0, "1g.5gb"), "MIG-n": a100(9856, "GPU-a", 1, "2g.10gb"),
			"GPU-b": {
				Index: new(1), Product: "NVIDIA GB10", PCIModel: "10de:2e12", PCIAddress: "0000:04:00.0",
				WhyNoLimit: `NVIDIA's driver "580.0.0" has no memory limits; upgrade it to 615 or later`,
			},
		},
		Cards: []Card{{0, "NVIDIA A100", "GPU-a", &Memory{Total: 40960, Free: 40000, Used: 960}}, {1, "NVIDIA GB10", "GPU-b", nil}},
	}
	got, err := readNVML(library, "")
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got)\n%s", err, diff)
	}

	// A process binds NVML's functions to the first library that it loads, so one test has them all.
	checkWhoHoldsLimits(t, library, file)
	old, err := fakenvml.BuildOld(t.TempDir())
	testkit.Must(t, err)
	t4, lost := fakenvml.NewCard(0, "Tesla T4", 15360), fakenvml.NewCard(1, "Tesla T4", 15360)
	t4.ReservedMiB, t4.UsedMiB, lost.Lost = 393, 100, true
	testkit.Must(t, fakenvml.Config{Cards: []fakenvml.Card{t4, lost}}.Write(file))
	for name, tc := range map[string]struct {
		library string
		usable  int64
		memory  Memory
	}{
		"reserved memory is neither usable nor used": {library, 14967, Memory{Total: 15360, Reserved: 393, Free: 14867, Used: 100}},
		"an old driver counts it as used":            {old, 15360, Memory{Total: 15360, Free: 14867, Used: 493}},
	} {
		got, err := readNVML(tc.library, "")
		testkit.Must(t, err)
		if size := got.ByID[t4.UUID].MemoryMiB; size != tc.usable || len(got.Cards) != 1 || *got.Cards[0].Memory != tc.memory {
			t.Errorf("%s: %d MiB are usable, and the cards are %+v", name, size, got.Cards)
		}
		if why := got.WhyNoFacts(); !got.Partial || !strings.HasPrefix(why, "NVML cannot reach GPU 1 (GPU is lost)") {
			t.Errorf("%s: the lost card is explained as %q", name, why)
		}
	}
}

func checkWhoHoldsLimits(t *testing.T, library, file string) {
	tree := cgroup.Tree(fakecgroup.New(t, "").Root)
	for name, tc := range map[string]struct {
		driver      string
		unsupported bool
		cgroups     cgroup.Tree
		whyNot      string
	}{
		"a new driver on cgroup v2": {driver: "615.10", cgroups: tree},
		"an old driver":             {driver: "610.99", cgroups: tree, whyNot: "upgrade it to 615"},
		"no mount":                  {driver: "615.10", whyNot: "add the kustomize component memory-limit"},
		"a card without support":    {driver: "615.10", cgroups: tree, unsupported: true, whyNot: "on this card"},
	} {
		card := fakenvml.NewCard(0, "Tesla T4", 15360)
		card.LimitsUnsupported = tc.unsupported
		testkit.Must(t, fakenvml.Config{Driver: tc.driver, Cards: []fakenvml.Card{card}}.Write(file))
		got, err := readNVML(library, tc.cgroups)
		testkit.Must(t, err)
		if f := got.ByID[card.UUID]; f.DriverLimits != (tc.whyNot == "") || !strings.Contains(f.WhyNoLimit, tc.whyNot) {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}
