package usage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/usage/meter"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/nvmllib"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file says what the proxy's container lacks for measuring and for killing, and how to add it.

// access has a reason for each thing that the proxy cannot do.
type access struct {
	// processes is about seeing them at all, and fdinfo about reading their descriptors.
	processes, fdinfo, kill error
	// settled is false while the kubelet cannot be asked.
	settled bool
}

const (
	fixUsage   = "add the kustomize component usage, or set the chart's usage.enabled"
	fixDRM     = "add the kustomize component usage-drm, or set the chart's usage.drm"
	fixOveruse = "add the kustomize component overuse, or set the chart's overuse.enabled"
)

// checkAccess goes by the kubelet. A proxy that cannot see that process is not in the node's PID
// namespace, and one that may not signal it is confined.
func checkAccess(fs proc.FS, enabled bool, kubeletSocket string) access {
	a := access{settled: true}
	if !fs.Has(proc.SysPtrace, proc.DACReadSearch) {
		a.fdinfo = errors.New("the proxy lacks the capabilities SYS_PTRACE and DAC_READ_SEARCH, which AMD's and Intel's cards need; " + fixDRM)
	}
	// Root's processes can be killed without it, but then only some pods would be held to their booking.
	if !fs.Has(proc.Kill) {
		a.kill = errors.New("the proxy lacks the capability KILL; " + fixOveruse)
	}
	if !enabled {
		a.processes = errors.New("the proxy runs without --usage; " + fixUsage)
		return a
	}
	kubelet, err := proc.Listener(kubeletSocket)
	switch {
	case err != nil:
		a.processes, a.settled = errors.New("the kubelet does not answer, so the proxy cannot tell whether it is in the host's PID namespace; see the kubelet's log"), false
	case kubelet == 0:
		a.processes = errors.New("the proxy is not in the host's PID namespace (hostPID); " + fixUsage)
	case a.kill == nil:
		if err := fs.MaySignal(kubelet); errors.Is(err, proc.ErrGone) {
			a.kill, a.settled = errors.New("the kubelet is restarting"), false
		} else if err != nil {
			a.kill = cannotSignal(err)
		}
	}
	return a
}

func cannotSignal(err error) error {
	return fmt.Errorf("the proxy may not signal other processes (%w); that needs Linux 5.1, and no AppArmor or SELinux profile in the way: %s", err, fixOveruse)
}

// whyUnmeasured explains each way in which --usage has no effect.
func whyUnmeasured(a access, last meter.Readings) error {
	var causes []string
	for _, r := range last {
		if r.Err != nil {
			causes = append(causes, r.Err.Error())
		}
	}
	if a.processes != nil {
		causes = []string{a.processes.Error()}
	}
	slices.Sort(causes)
	return listOf("what pods use is not measured", slices.Compact(causes))
}

// whyDenied returns the one failure of NVML that is a problem even without --usage, since it
// freezes the cards' figures and facts until someone acts.
func whyDenied(last meter.Readings) error {
	for _, r := range last {
		if errors.Is(r.Err, nvmllib.ErrDenied) {
			return r.Err
		}
	}
	return nil
}

// whyKillIsOff explains each way in which an offer's overuse: kill has no effect.
func whyKillIsOff(devices []rename.Assignment, a access, last meter.Readings, hasPodWatch bool) error {
	var causes []string
	add := func(err error) {
		if err != nil && !slices.Contains(causes, err.Error()) {
			causes = append(causes, err.Error())
		}
	}
	for _, d := range devices {
		for _, o := range d.Offers {
			if o.KillOveruse && !o.Exclusive() {
				add(a.processes)
				add(a.kill)
				if a.processes == nil {
					add(whyNoFigures(d, last))
				}
				add(whyNoBooking(d, o, hasPodWatch))
			}
		}
	}
	return listOf(`"overuse: kill" does not work`, causes)
}

func whyNoFigures(d rename.Assignment, last meter.Readings) error {
	key := core.DriverIDOf(d.Device)
	r, measured := last[key]
	switch {
	case !measured:
		return fmt.Errorf("the devices of %s cannot be measured, only NVIDIA's, AMD's and Intel's GPUs; remove it from rules[%d]", d.Resource, d.Rule)
	case slices.ContainsFunc(r.Uses, func(u meter.Use) bool { return u.NoFigure }):
		return fmt.Errorf("the driver does not say how much memory a process has on %s; a newer driver or kernel may", key)
	}
	return r.Err
}

func whyNoBooking(d rename.Assignment, o config.Offer, hasPodWatch bool) error {
	switch {
	case d.SizeMiB == 0:
		return fmt.Errorf("the size of a device of %s is unknown, so a replica books no memory; set deviceMemory in rules[%d]", d.Resource, d.Rule)
	case o.DRA && !hasPodWatch:
		return errors.New("under DRA it needs the Pod watch, to know which pods share a claim; turn that on")
	}
	return nil
}

// listOf returns a problem with a line for each cause, or nil if there is none.
func listOf(effect string, causes []string) error {
	if len(causes) == 0 {
		return nil
	}
	text := effect + ": " + causes[0]
	for _, cause := range causes[1:] {
		text += "\nand " + cause
	}
	return errors.New(text)
}
