//go:build cgo && linux

package meter

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
)

// nvmlLimits reads the limits that the hook of NVIDIA's toolkit has set on a pod's containers.
func nvmlLimits(lib nvml.Interface, card nvml.Device, cgroups cgroup.Tree) limitReader {
	readController := sync.OnceValue(cgroups.NVIDIAController)
	return func(_ cgroup.Dir, containers []cgroup.Dir) (limits []Limit, _ error) {
		if !nvmllib.Has(lib, "nvmlDeviceGetMemoryLimits_v1") {
			return nil, errors.New("NVML has no function for that")
		}
		controller := readController()
		for _, dir := range containers {
			// Under crun, a container's processes are in a cgroup below its own.
			if leaf := dir + "/container"; leaf.Exists() {
				dir = leaf
			}
			got, ret := card.GetMemoryLimits_v1(string(dir))
			unlimited := ret == nvml.ERROR_NOT_FOUND || (ret == nvml.SUCCESS && got.HardLimit > math.MaxInt64)
			if unlimited || !dir.Exists() {
				continue
			}
			if ret != nvml.SUCCESS {
				return nil, fmt.Errorf("NVML fails (%w)", ret)
			}
			limit := Limit{MaxBytes: int64(got.HardLimit), ChargedBytes: int64(min(got.CurrentUsed, math.MaxInt64))}
			if !dir.HasController(controller) {
				limit.LacksController = controller
			}
			limits = append(limits, limit)
		}
		return limits, nil
	}
}
