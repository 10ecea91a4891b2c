//go:build cgo

package fakenvml_test

import (
	"cmp"
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testLimits(t *testing.T, lib nvml.Interface, file string) {
	const gib, noLimit = 1 << 30, nvml.DEVICE_MEMORY_LIMIT_MAX
	config := fakenvml.Config{Driver: fakenvml.DriverWithLimits}
	for i := range 4 {
		config.Cards = append(config.Cards, fakenvml.NewCard(i, "Tesla T4", 15360))
	}
	config.Cards[2].LimitsUnsupported = true
	config.Cards[3].MIGs = []fakenvml.MIG{{UUID: "MIG-a", Profile: "1g.5gb", TotalMiB: 4864}}
	check(t, config.Write(file))
	card := func(i int) nvml.Device { return value(lib.DeviceGetHandleByIndex(i)) }
	mig := value(card(3).GetMigDeviceHandleByIndex(0))
	expect(t, "driver", value(lib.SystemGetDriverVersion()), "615.0.0")

	t.Run("each card has a line in the cgroup's files", func(t *testing.T) {
		dir := t.TempDir()
		expect(t, "first Set", card(0).SetMemoryLimits_v1(dir, 0, 15*gib), nvml.SUCCESS)
		expect(t, "Set on another card", card(1).SetMemoryLimits_v1(dir, 0, gib), nvml.SUCCESS)
		expect(t, "second Set", card(0).SetMemoryLimits_v1(dir, gib, 2*gib), nvml.SUCCESS)
		text, err := os.ReadFile(filepath.Join(dir, "dmem.max"))
		check(t, err)
		expect(t, "dmem.max", string(text), "nvidia/00000000:a1:00.0/vidmem 1073741824\nnvidia/00000000:a0:00.0/vidmem 2147483648\n")

		check(t, os.WriteFile(filepath.Join(dir, "dmem.current"), []byte(config.Cards[0].Region()+" 4096\n"), 0o600))
		want := nvml.MemoryLimits_v1{NameSpace: dir, SoftLimit: gib, HardLimit: 2 * gib, CurrentUsed: 4096}
		expect(t, "Get", value(card(0).GetMemoryLimits_v1(dir)), want)

		expect(t, "clearing", card(0).SetMemoryLimits_v1(dir, 0, noLimit), nvml.SUCCESS)
		_, ret := card(0).GetMemoryLimits_v1(dir)
		expect(t, "Get after clearing", ret, nvml.ERROR_NOT_FOUND)
		expect(t, "Get on the other card", value(card(1).GetMemoryLimits_v1(dir)), nvml.MemoryLimits_v1{NameSpace: dir, HardLimit: gib})
	})
	for name, tc := range map[string]struct {
		driver     string
		device     nvml.Device
		subdir     string
		soft, hard uint64
		set, get   nvml.Return
	}{
		"soft above hard":   {device: card(0), soft: 2 * gib, hard: gib, set: nvml.ERROR_INVALID_ARGUMENT, get: nvml.ERROR_NOT_FOUND},
		"hard above card":   {device: card(0), hard: 15*gib + 1, set: nvml.ERROR_INVALID_ARGUMENT, get: nvml.ERROR_NOT_FOUND},
		"soft above card":   {device: card(0), soft: 16 * gib, hard: noLimit, set: nvml.ERROR_INVALID_ARGUMENT, get: nvml.ERROR_NOT_FOUND},
		"no such cgroup":    {device: card(0), subdir: "gone", set: nvml.ERROR_OPERATING_SYSTEM, get: nvml.ERROR_OPERATING_SYSTEM},
		"driver before 615": {device: card(0), driver: "610.9", set: nvml.ERROR_NOT_SUPPORTED, get: nvml.ERROR_NOT_SUPPORTED},
		"unsupported card":  {device: card(2), set: nvml.ERROR_NOT_SUPPORTED, get: nvml.ERROR_NOT_SUPPORTED},
		"card in MIG mode":  {device: card(3), set: nvml.ERROR_NOT_SUPPORTED, get: nvml.ERROR_NOT_SUPPORTED},
		"MIG device":        {device: mig, set: nvml.ERROR_NOT_SUPPORTED, get: nvml.ERROR_NOT_SUPPORTED},
	} {
		t.Run(name, func(t *testing.T) {
			config.Driver = cmp.Or(tc.driver, fakenvml.DriverWithLimits)
			check(t, config.Write(file))
			dir := filepath.Join(t.TempDir(), tc.subdir)
			expect(t, "Set", tc.device.SetMemoryLimits_v1(dir, tc.soft, tc.hard), tc.set)
			_, ret := tc.device.GetMemoryLimits_v1(dir)
			expect(t, "Get", ret, tc.get)
		})
	}
}

func TestOlderLibrariesLackTheCallsForLimits(t *testing.T) {
	for name, tc := range map[string]struct {
		build func(string) (string, error)
		want  int
	}{
		"Build":              {build: fakenvml.Build, want: 2},
		"BuildWithoutLimits": {build: fakenvml.BuildWithoutLimits},
		"BuildOld":           {build: fakenvml.BuildOld},
	} {
		t.Run(name, func(t *testing.T) {
			path, err := tc.build(t.TempDir())
			check(t, err)
			library, err := elf.Open(path)
			check(t, err)
			defer func() { _ = library.Close() }()
			symbols, err := library.DynamicSymbols()
			check(t, err)
			calls := 0
			for _, symbol := range symbols {
				if strings.Contains(symbol.Name, "MemoryLimits") {
					calls++
				}
			}
			expect(t, "calls for limits", calls, tc.want)
		})
	}
}
