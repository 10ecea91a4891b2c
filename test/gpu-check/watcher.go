//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// watcher reads one device with the proxy's meter. It keeps NVML open, as the proxy does while a card is held.
type watcher struct {
	uuid string
	// since is the time from which utilisation counts.
	since    time.Time
	patience time.Duration
}

// readUntil returns the first reading that is done, or else the last one within the time limit.
func (w watcher) readUntil(ctx context.Context, limit time.Duration, done func(meter.Reading) bool) (meter.Reading, error) {
	id := device.DriverID(w.uuid)
	for begun := time.Now(); ; wait.Sleep(ctx, 20*time.Millisecond) {
		all, err := readUsage(ctx, w.patience, meter.Query{UUIDs: []device.DriverID{id}, Processes: true, Since: w.since, KeepOpen: true})
		r := all[id]
		if r.Err != nil {
			err = unlistedError{r.Err}
		}
		if err != nil || done(r) || time.Since(begun) >= min(limit, w.patience) {
			return r, err
		}
	}
}

func (w watcher) freeMiB(ctx context.Context) (int64, error) {
	id := device.DriverID(w.uuid)
	all, err := readUsage(ctx, w.patience, meter.Query{UUIDs: []device.DriverID{id}, KeepOpen: true})
	return freeMiB(all[id]), err
}

func (w watcher) close(ctx context.Context) { _, _ = readUsage(ctx, w.patience, meter.Query{}) }

// freeMiB is 0 for a device that reports no memory.
func freeMiB(r meter.Reading) int64 {
	if r.UsedMiB == nil {
		return 0
	}
	return r.TotalMiB - *r.UsedMiB
}

// unlistedError is the meter's reason for having no list of a device's processes.
type unlistedError struct{ error }

// unsupported tells a driver that has no such list from one whose list fails.
func (e unlistedError) unsupported() bool { return errors.Is(e.error, meter.ErrNoList) }

func readUsage(ctx context.Context, patience time.Duration, q meter.Query) (meter.Readings, error) {
	readings, err := within(ctx, patience, func() (meter.Readings, error) { return meter.ReadNVML(nvmllib.Library, q) })
	if err != nil {
		return nil, fmt.Errorf("read NVML: %w; check the driver with nvidia-smi", err)
	}
	return readings, nil
}
