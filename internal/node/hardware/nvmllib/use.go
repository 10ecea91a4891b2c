//go:build cgo && linux

package nvmllib

import (
	"os"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

var (
	mu sync.Mutex
	// kept is the library as the last caller left it open, or nil.
	kept nvml.Interface
)

// Use calls read with the library open, after any other caller has finished.
//
// An open library is in the way of a driver upgrade or a reset of a card, so it is opened anew and
// closed again. A caller that comes back every few seconds sets keepOpen, since opening is slow.
// The next call without that, or the next error, closes it.
func Use(library string, keepOpen bool, read func(nvml.Interface) error) error {
	mu.Lock()
	defer mu.Unlock()
	lib := kept
	kept = nil
	if lib != nil && !keepOpen {
		_ = lib.Shutdown()
	}
	if lib == nil || !keepOpen {
		lib = nvml.New(nvml.WithLibraryPath(library))
		ret := lib.Init()
		if ret == nvml.ERROR_LIBRARY_NOT_FOUND {
			return ErrNoLibrary
		}
		if ret != nvml.SUCCESS {
			return whyInitFailed(ret, os.Open)
		}
	}
	err := read(lib)
	if keepOpen && err == nil {
		kept = lib
	} else {
		_ = lib.Shutdown()
	}
	return err
}

// Has reports whether the library has a function. Calling one that an old driver lacks would end the process.
func Has(lib nvml.Interface, function string) bool {
	return lib.Extensions().LookupSymbol(function) == nil
}

// MemoryReader returns the best way to read a device's memory. That gives nil if the device does not report it.
func MemoryReader(lib nvml.Interface) func(nvml.Device) *Memory {
	if Has(lib, "nvmlDeviceGetMemoryInfo_v2") {
		return memoryV2
	}
	return memoryV1
}

// memoryV2 gives the figures that nvidia-smi shows.
func memoryV2(device nvml.Device) *Memory {
	m, ret := device.GetMemoryInfo_v2()
	switch ret {
	case nvml.SUCCESS:
		total := int64(m.Total >> 20)
		// What is usable is rounded down, so that it is never more than the card has.
		usable := int64((m.Total - min(m.Reserved, m.Total)) >> 20)
		return &Memory{
			Total:    total,
			Reserved: total - usable,
			Free:     int64(m.Free >> 20),
			Used:     int64(m.Used >> 20),
		}
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND, nvml.ERROR_ARGUMENT_VERSION_MISMATCH:
		return memoryV1(device)
	default:
		return nil
	}
}

// memoryV1 counts what the driver reserves as used, as nvidia-smi did before driver 510.
func memoryV1(device nvml.Device) *Memory {
	m, ret := device.GetMemoryInfo()
	if ret != nvml.SUCCESS {
		return nil
	}
	return &Memory{Total: int64(m.Total >> 20), Free: int64(m.Free >> 20), Used: int64(m.Used >> 20)}
}
