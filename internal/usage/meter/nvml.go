//go:build cgo && linux

package meter

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
)

// ReadNVML returns a reading for each UUID. It can hang for as long as the driver does.
func ReadNVML(library string, q Query) (readings map[string]Reading, _ error) {
	err := nvmllib.Use(library, q.KeepOpen, func(lib nvml.Interface) error {
		readings = map[string]Reading{}
		r := newNVMLReader(lib)
		for _, uuid := range q.UUIDs {
			readings[uuid] = r.read(uuid, q)
		}
		return nil
	})
	return readings, err
}

type processList func(nvml.Device) ([]nvml.ProcessInfo, nvml.Return)

// nvmlReader has what this driver's library can do.
type nvmlReader struct {
	lib      nvml.Interface
	memoryOf func(nvml.Device) *nvmllib.Memory
	lists    []processList
	// These are set if it has the calls for the utilisation of cards and of processes.
	cardBusy, processBusy bool
}

func newNVMLReader(lib nvml.Interface) nvmlReader {
	r := nvmlReader{
		lib: lib, memoryOf: nvmllib.MemoryReader(lib),
		cardBusy: nvmllib.Has(lib, "nvmlDeviceGetUtilizationRates"), processBusy: nvmllib.Has(lib, "nvmlDeviceGetProcessUtilization"),
	}
	for function, list := range map[string]processList{
		"nvmlDeviceGetComputeRunningProcesses":    nvml.Device.GetComputeRunningProcesses,
		"nvmlDeviceGetGraphicsRunningProcesses":   nvml.Device.GetGraphicsRunningProcesses,
		"nvmlDeviceGetMPSComputeRunningProcesses": nvml.Device.GetMPSComputeRunningProcesses,
	} {
		if nvmllib.Has(lib, function) || nvmllib.Has(lib, function+"_v2") || nvmllib.Has(lib, function+"_v3") {
			r.lists = append(r.lists, list)
		}
	}
	return r
}

func (r nvmlReader) read(uuid string, q Query) Reading {
	reading := Reading{At: time.Now()}
	device, ret := r.lib.DeviceGetHandleByUUID(uuid)
	if ret != nvml.SUCCESS {
		reading.Err = fmt.Errorf("NVML cannot find it (%w)", ret)
		return reading
	}
	if m := r.memoryOf(device); m != nil {
		reading.TotalMiB, reading.UsedMiB = m.Usable(), &m.Used
	}
	if r.cardBusy {
		if rates, ret := device.GetUtilizationRates(); ret == nvml.SUCCESS {
			reading.Busy = new(int(min(rates.Gpu, 100)))
		}
	}
	if q.Processes {
		reading.Uses, reading.Err = r.processes(device, reading.TotalMiB)
		if reading.Listed = reading.Err == nil; len(reading.Uses) > 0 && r.processBusy {
			addBusy(reading.Uses, device, q.Since)
		}
	}
	return reading
}

// processes joins the lists. A process that is in several has all its memory in each.
func (r nvmlReader) processes(device nvml.Device, totalMiB int64) (uses []Use, _ error) {
	bytes, supported := map[uint32]uint64{}, false
	for _, list := range r.lists {
		processes, ret := list(device)
		if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED {
			return nil, fmt.Errorf("NVML does not list its processes (%w)", ret)
		}
		for _, p := range processes {
			bytes[p.Pid] = max(bytes[p.Pid], p.UsedGpuMemory)
		}
		supported = supported || ret == nvml.SUCCESS
	}
	if !supported {
		return nil, ErrNoList
	}
	// NVML gives the largest number for "not available". More than the card has is no figure either.
	limit := uint64(1 << 50)
	if totalMiB > 0 {
		limit = uint64(totalMiB+1) << 20
	}
	for _, pid := range slices.Sorted(maps.Keys(bytes)) {
		u := Use{PID: int(pid), NoFigure: bytes[pid] > limit, MayBeStale: true}
		if !u.NoFigure {
			u.Bytes = int64(bytes[pid])
		}
		uses = append(uses, u)
	}
	return uses, nil
}

// addBusy gives each process the most that it has used of the cores, the encoder or the decoder.
// NVML has samples only of those that did something, and none on a MIG device.
func addBusy(uses []Use, device nvml.Device, since time.Time) {
	// The binding panics if the samples multiply between its two calls. The figures then stay unknown.
	defer func() { _ = recover() }()
	samples, ret := device.GetProcessUtilization(uint64(max(0, since.UnixMicro())))
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_FOUND {
		return
	}
	busy := map[int]uint32{}
	for _, s := range samples {
		busy[int(s.Pid)] = max(busy[int(s.Pid)], s.SmUtil, s.EncUtil, s.DecUtil)
	}
	for i := range uses {
		uses[i].Busy = new(int(min(busy[uses[i].PID], 100)))
	}
}
