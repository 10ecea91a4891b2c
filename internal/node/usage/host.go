package usage

import (
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// Host is the machine that the monitor measures. Tests make one up.
type Host struct {
	Processes   ProcessTable
	Meters      meter.Meters
	CheckAccess func() Access
	// BootID is empty if it is not known.
	BootID string
}

// ProcessTable is the part of [proc.FS] that says who has a PID.
type ProcessTable interface {
	Process(pid int) (proc.Process, error)
	Pod(pid int) string
}

func realHost(opts Options) *Host {
	return &Host{
		Processes:   proc.Host,
		Meters:      meter.New(meter.Host(opts.Cgroups)),
		CheckAccess: func() Access { return checkAccess(proc.Host, opts.Processes, opts.KubeletSocket) },
		BootID:      proc.Host.BootID(),
	}
}
