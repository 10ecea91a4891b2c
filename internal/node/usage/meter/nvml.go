//go:build cgo && linux

package meter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
)

// ReadNVML returns a reading for each UUID. It can hang for as long as the driver does.
func ReadNVML(library string, q Query) (readings Readings, _ error) {
	err := nvmllib.Use(library, q.KeepOpen, func(lib nvml.Interface) error {
		readings = Readings{}
		r := newNVMLReader(lib)
		for _, uuid := range q.UUIDs {
			readings[uuid] = r.read(uuid, q)
		}
		return nil
	})
	return readings, err
}

type processList func(nvml.Device) ([]nvml.ProcessInfo, nvml.Return)

// nvmlReader reads cards with the calls that the installed driver's library has.
type nvmlReader struct {
	lib      nvml.Interface
	memoryOf func(nvml.Device) *nvmllib.Memory
	lists    []processList
	// cannotList says why the lists must not be asked for.
	cannotList error
	// These are set if the library has the calls for the utilisation of cores, of video engines and of processes.
	cardBusy, videoBusy, processBusy bool
}

func newNVMLReader(lib nvml.Interface) nvmlReader {
	r := nvmlReader{
		lib:         lib,
		memoryOf:    nvmllib.MemoryReader(lib),
		cannotList:  checkDriver(lib),
		cardBusy:    nvmllib.Has(lib, "nvmlDeviceGetUtilizationRates"),
		videoBusy:   nvmllib.Has(lib, "nvmlDeviceGetEncoderUtilization") && nvmllib.Has(lib, "nvmlDeviceGetDecoderUtilization"),
		processBusy: nvmllib.Has(lib, "nvmlDeviceGetProcessUtilization"),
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

// checkDriver finds the first drivers of the 535 branch. Their lists have larger entries under the
// same function names, so they would write past the end of the binding's buffer.
func checkDriver(lib nvml.Interface) error {
	version, ret := lib.SystemGetDriverVersion()
	if ret != nvml.SUCCESS {
		return fmt.Errorf("NVML does not give the driver's version (%w)", ret)
	}
	var branch, release int
	if _, err := fmt.Sscanf(version, "%d.%d", &branch, &release); err == nil && branch == 535 && release < 98 {
		return fmt.Errorf("driver %q %w", version, ErrListFormat)
	}
	return nil
}

func (r nvmlReader) read(uuid device.DriverID, q Query) Reading {
	reading := Reading{At: time.Now()}
	handle, ret := r.lib.DeviceGetHandleByUUID(string(uuid))
	if ret != nvml.SUCCESS {
		reading.Err = fmt.Errorf("NVML cannot find it (%w)", ret)
		return reading
	}
	if m := r.memoryOf(handle); m != nil {
		reading.TotalMiB = m.Usable()
		reading.UsedMiB = &m.Used
	}
	reading.Busy, reading.Load = r.load(handle)
	reading.Limits = readLimits(q.Cgroups, q.LimitedPods[uuid], nvmlLimits(r.lib, handle, q.Cgroups))
	if q.Processes {
		reading.Uses, reading.Err = r.processes(handle, reading.TotalMiB)
		reading.Listed = reading.Err == nil
		if len(reading.Uses) > 0 && r.processBusy {
			addBusy(reading.Uses, handle, q.Since)
		}
	}
	return reading
}

// load returns the utilisation of the card's cores, and of all its engines. A figure above 100 is garbage.
func (r nvmlReader) load(handle nvml.Device) (cores *int, _ *Load) {
	if !r.cardBusy {
		return nil, nil
	}
	rates, ret := handle.GetUtilizationRates()
	if ret != nvml.SUCCESS || rates.Gpu > 100 {
		return nil, nil
	}
	cores = new(int(rates.Gpu))
	if !r.videoBusy {
		return cores, nil
	}
	encoder, encoderKnown := videoLoad(handle.GetEncoderUtilization())
	decoder, decoderKnown := videoLoad(handle.GetDecoderUtilization())
	if !encoderKnown || !decoderKnown {
		return cores, nil
	}
	return cores, &Load{Cores: *cores, Encoder: encoder, Decoder: decoder}
}

// videoLoad takes NVML's answer about the encoder or the decoder. A card that has none does no such work.
func videoLoad(percent, _ uint32, ret nvml.Return) (_ int, known bool) {
	if ret == nvml.ERROR_NOT_SUPPORTED {
		return 0, true
	}
	return int(percent), ret == nvml.SUCCESS && percent <= 100
}

// processes joins the lists. A process that is in several has all its memory in each.
func (r nvmlReader) processes(handle nvml.Device, totalMiB int64) (uses []Use, _ error) {
	if r.cannotList != nil {
		return nil, r.cannotList
	}
	bytes := map[uint32]uint64{}
	supported := false
	for _, list := range r.lists {
		processes, ret := list(handle)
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

// addBusy gives each process the work that NVML credits to it. A process without a sample may have
// worked all the same: NVML can lose samples, or credit them to another PID.
func addBusy(uses []Use, handle nvml.Device, since time.Time) {
	// The binding panics if the samples multiply between its two calls. The figures then stay unknown.
	defer func() { _ = recover() }()
	samples, ret := handle.GetProcessUtilization(uint64(max(0, since.UnixMicro())))
	if ret != nvml.SUCCESS {
		return
	}
	slices.SortStableFunc(samples, func(a, b nvml.ProcessUtilizationSample) int { return cmp.Compare(a.TimeStamp, b.TimeStamp) })
	for _, s := range samples {
		load := Load{Cores: int(s.SmUtil), Encoder: int(s.EncUtil), Decoder: int(s.DecUtil)}
		i := slices.IndexFunc(uses, func(u Use) bool { return u.PID == int(s.Pid) })
		if i < 0 || load.Busiest() > 100 {
			continue
		}
		u := &uses[i]
		u.Load = load // the newest is the nearest in time to the card's own figure
		if busy := load.Busiest(); busy > 0 && (u.Busy == nil || busy > *u.Busy) {
			u.Busy = &busy
		}
	}
}
