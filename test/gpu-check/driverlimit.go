//go:build linux && cgo

package main

import (
	"errors"
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
)

// setLimit makes the call that NVIDIA's hook makes from the proxy's variables: a hard limit, and no soft one.
func setLimit(uuid, cgroupDir string, mib uint64) error {
	return callCard(uuid, "nvmlDeviceSetMemoryLimits_v1", func(card nvml.Device) nvml.Return {
		return card.SetMemoryLimits_v1(cgroupDir, 0, mib<<20)
	})
}

func readLimit(uuid, cgroupDir string) (driverLimit, error) {
	var got nvml.MemoryLimits_v1
	err := callCard(uuid, "nvmlDeviceGetMemoryLimits_v1", func(card nvml.Device) (ret nvml.Return) {
		got, ret = card.GetMemoryLimits_v1(cgroupDir)
		return ret
	})
	return driverLimit{hardBytes: got.HardLimit, chargedBytes: int64(got.CurrentUsed)}, err
}

func callCard(uuid, function string, call func(nvml.Device) nvml.Return) error {
	return nvmllib.Use(nvmllib.Library, true, func(lib nvml.Interface) error {
		if !nvmllib.Has(lib, function) {
			return fmt.Errorf("NVML has no %s", function)
		}
		card, ret := lib.DeviceGetHandleByUUID(uuid)
		if ret == nvml.SUCCESS {
			ret = call(card)
		}
		switch ret {
		case nvml.SUCCESS:
			return nil
		case nvml.ERROR_NO_PERMISSION:
			return errors.New("NVML denies this user the permission; run gpu-check as root")
		}
		return fmt.Errorf("%s fails (%w); see dmesg, and report this output", function, ret)
	})
}
