package usage

import (
	"errors"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file says what the proxy's container lacks for measuring, and how to add it.

// Access has a reason for each thing that the proxy cannot do.
type Access struct {
	// NoProcesses is about seeing them at all, and NoFDInfo about reading their descriptors.
	NoProcesses, NoFDInfo error
	// Settled is false while the kubelet cannot be asked. The monitor then checks again.
	Settled bool
}

const (
	fixUsage = "add the kustomize component usage, or set the chart's usage.enabled"
	fixDRM   = "add the kustomize component usage-drm, or set the chart's usage.drm"
)

// checkAccess looks for the kubelet's process. A proxy that cannot see it is not in the node's PID namespace.
func checkAccess(fs proc.FS, enabled bool, kubeletSocket string) Access {
	a := Access{Settled: true}
	if !fs.Has(proc.SysPtrace, proc.DACReadSearch) {
		a.NoFDInfo = errors.New("the proxy lacks the capabilities SYS_PTRACE and DAC_READ_SEARCH, " +
			"which AMD's and Intel's cards need; " + fixDRM)
	}
	if !enabled {
		a.NoProcesses = errors.New("the proxy runs without --usage; " + fixUsage)
		return a
	}
	kubelet, err := proc.Listener(kubeletSocket)
	switch {
	case err != nil:
		a.NoProcesses = errors.New("the kubelet does not answer, so the proxy cannot tell whether it is in the host's PID namespace; " +
			"see the kubelet's log")
		a.Settled = false
	case kubelet == 0:
		a.NoProcesses = errors.New("the proxy is not in the host's PID namespace (hostPID); " + fixUsage)
	}
	return a
}
