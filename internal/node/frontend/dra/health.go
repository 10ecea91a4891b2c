package dra

import (
	"context"
	"slices"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

const (
	// healthLease is how long the kubelet believes a report. It is renewed well before that.
	healthLease = 5 * time.Minute
	// emptyLease is the kubelet's default. It applies to a report without devices, since only a device can ask for more.
	emptyLease = 30 * time.Second
)

// WatchHealthStatus tells the kubelet of each change in a device's health, which it shows in the pods' status.
func (p plugin) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	var sent []kubeletplugin.DeviceHealth
	renewAt := time.Now()
	for {
		snap := p.core.Snapshot()
		current := healthOf(p.node, snap.Pool.Entries)
		if !slices.Equal(current, sent) || !time.Now().Before(renewAt) {
			report := kubeletplugin.DeviceHealthReport{Devices: slices.Clone(current)}
			for i := range report.Devices {
				report.Devices[i].LastUpdated = time.Now()
			}
			select {
			case reports <- report:
			case <-ctx.Done():
				return nil
			}
			lease := healthLease
			if len(current) == 0 {
				lease = emptyLease
			}
			sent = current
			renewAt = time.Now().Add(lease / 3)
		}
		if !wait.For(ctx, snap.Changed, time.Until(renewAt)) {
			return nil
		}
	}
}

func healthOf(node string, entries []pool.Entry) []kubeletplugin.DeviceHealth {
	all := make([]kubeletplugin.DeviceHealth, len(entries))
	for i, e := range entries {
		h := kubeletplugin.DeviceHealth{
			PoolName:           node,
			DeviceName:         e.Name,
			Health:             kubeletplugin.HealthStatusHealthy,
			HealthCheckTimeout: healthLease,
		}
		switch {
		case e.Source != nil && e.Source.Faulty:
			h.Health = kubeletplugin.HealthStatusUnhealthy
			h.Message = "the vendor's plugin reports a fault on " + e.ID
		case e.Source == nil || e.Source.Away:
			h.Health = kubeletplugin.HealthStatusUnknown
			h.Message = "the vendor's plugin is not running"
		}
		all[i] = h
	}
	return all
}
