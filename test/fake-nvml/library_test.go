//go:build cgo

package fakenvml_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// value unwraps an NVML answer. A failure gives the zero value, which no check here accepts.
func value[T any](v T, ret nvml.Return) T {
	if ret != nvml.SUCCESS {
		var zero T
		return zero
	}
	return v
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// A process binds NVML's symbols once, so all cases share one library.
func TestLibraryAnswersGoNVML(t *testing.T) {
	dir := t.TempDir()
	path, err := fakenvml.Build(dir)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(dir, "machine")
	t.Setenv(fakenvml.EnvConfig, file)
	config := fakenvml.Config{Cards: []fakenvml.Card{
		fakenvml.NewCard(0, "Tesla T4", 15360),
		fakenvml.NewCard(1, "NVIDIA A100-SXM4-40GB", 40960),
	}}
	config.Cards[1].MIGs = []fakenvml.MIG{{UUID: "MIG-a", Profile: "1g.5gb", TotalMiB: 4864}}
	write := func(t *testing.T) {
		t.Helper()
		if err := config.Write(file); err != nil {
			t.Fatal(err)
		}
	}

	lib := nvml.New(nvml.WithLibraryPath(path))
	expect(t, "Init without a file", lib.Init(), nvml.ERROR_DRIVER_NOT_LOADED)
	config.InitFails = true
	write(t)
	expect(t, "Init told to fail", lib.Init(), nvml.ERROR_DRIVER_NOT_LOADED)
	config.InitFails = false
	write(t)
	if ret := lib.Init(); ret != nvml.SUCCESS {
		t.Fatalf("Init: %v", ret)
	}
	defer func() { expect(t, "Shutdown", lib.Shutdown(), nvml.SUCCESS) }()
	t4, a100 := value(lib.DeviceGetHandleByIndex(0)), value(lib.DeviceGetHandleByIndex(1))

	t.Run("cards have their facts", func(t *testing.T) {
		expect(t, "count", value(lib.DeviceGetCount()), 2)
		expect(t, "UUID", value(t4.GetUUID()), config.Cards[0].UUID)
		expect(t, "name", value(t4.GetName()), "Tesla T4")
		pci := value(a100.GetPciInfo())
		expect(t, "PCI bus and ID", [2]uint32{pci.Bus, pci.PciDeviceId}, [2]uint32{0xa1, 0x1eb810de})
	})
	t.Run("a MIG device has its own", func(t *testing.T) {
		mig := value(a100.GetMigDeviceHandleByIndex(0))
		expect(t, "UUID", value(mig.GetUUID()), "MIG-a")
		expect(t, "name", value(mig.GetName()), "NVIDIA A100-SXM4-40GB MIG 1g.5gb")
		expect(t, "memory", value(mig.GetMemoryInfo()).Total, 4864<<20)
		_, ret := a100.GetMigDeviceHandleByIndex(1)
		expect(t, "an empty place", ret, nvml.ERROR_NOT_FOUND)
	})
	t.Run("memory follows the file", func(t *testing.T) {
		config.Cards[0].UsedMiB, config.Cards[1].MemoryUnsupported = 360, true
		write(t)
		expect(t, "memory", value(t4.GetMemoryInfo()), nvml.Memory{Total: 15360 << 20, Free: 15000 << 20, Used: 360 << 20})
		_, ret := a100.GetMemoryInfo()
		expect(t, "unsupported memory", ret.Error(), "Not Supported")
	})
	t.Run("an Xid is heard once", func(t *testing.T) {
		set := value(lib.EventSetCreate())
		expect(t, "RegisterEvents", t4.RegisterEvents(nvml.EventTypeXidCriticalError, set), nvml.SUCCESS)
		config.Cards[0].Xid = 79
		write(t)
		expect(t, "Xid", value(set.Wait(1000)).EventData, 79)
		_, ret := set.Wait(0)
		expect(t, "second Wait", ret, nvml.ERROR_TIMEOUT)
		expect(t, "Free", set.Free(), nvml.SUCCESS)
	})
	t.Run("a call hangs alone until released", func(t *testing.T) {
		config.Hang = "nvmlDeviceGetName"
		write(t)
		name := make(chan string, 1)
		go func() { name <- value(t4.GetName()) }()
		select {
		case <-name:
			t.Fatal("GetName did not hang")
		case <-time.After(50 * time.Millisecond):
		}
		expect(t, "count meanwhile", value(lib.DeviceGetCount()), 2)
		config.Hang = ""
		write(t)
		expect(t, "name", <-name, "Tesla T4")
	})
	t.Run("memory limits", func(t *testing.T) { testLimits(t, lib, file) })
}

func TestWriteRefusesACardThatTheLibraryCouldNotRead(t *testing.T) {
	err := fakenvml.Config{Cards: []fakenvml.Card{{UUID: "GPU-a"}}}.Write(filepath.Join(t.TempDir(), "machine"))
	if err == nil || !strings.Contains(err.Error(), "card 0: needs a UUID, a name and a PCI address") {
		t.Errorf("Write = %v, want the card and what it lacks", err)
	}
}
