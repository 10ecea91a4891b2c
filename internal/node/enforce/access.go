package enforce

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// This file says what the proxy lacks for killing, and how to add it.

const fixOveruse = "add the kustomize component overuse, or set the chart's overuse.enabled"

// access is the outcome of a check that the proxy may kill.
type access struct {
	// noKill says why it may not.
	noKill error
	// settled is false if the check is to be made again.
	settled bool
}

// WhyCannotKill returns "" if this process was started with what a kill takes. Measures is set under --usage.
func WhyCannotKill(measures bool) string {
	if measures && proc.Host.Has(proc.Kill) {
		return ""
	}
	return "the proxy needs --usage and the capability KILL; " +
		"add the kustomize components usage and overuse, or set the chart's usage.enabled and overuse.enabled"
}

// checkAccess tries the null signal on the kubelet. A proxy that may not signal that process is confined.
func checkAccess(fs proc.FS, seesProcesses bool, kubeletSocket string) access {
	// Root's processes can be killed without the capability, but then only some pods would be held to their booking.
	if !fs.Has(proc.Kill) {
		return access{noKill: errors.New("the proxy lacks the capability KILL; " + fixOveruse), settled: true}
	}
	if !seesProcesses { // there is no process to judge yet, and none to try
		return access{}
	}
	restarting := access{noKill: errors.New("the kubelet is restarting")}
	kubelet, err := proc.Listener(kubeletSocket)
	if err != nil {
		return restarting
	}
	err = maySignal(kubelet)
	switch {
	case errors.Is(err, proc.ErrGone):
		return restarting
	case err != nil:
		return access{noKill: cannotSignal(err), settled: true}
	}
	return access{settled: true}
}

func cannotSignal(err error) error {
	return fmt.Errorf("the proxy may not signal other processes (%w); "+
		"that needs Linux 5.1, and no AppArmor or SELinux profile in the way: %s", err, fixOveruse)
}

// whyKillIsOff explains each way in which an offer's overuse: kill or reclaim has no effect, on a line of its own.
func whyKillIsOff(devices []rename.Assignment, last usage.Measurement, noKill error, hasPodWatch bool) error {
	var causes []string
	settings := sets.New[string]()
	add := func(o config.Offer, err error) {
		if err == nil {
			return
		}
		settings.Insert(settingOf(o))
		if !slices.Contains(causes, err.Error()) {
			causes = append(causes, err.Error())
		}
	}
	for _, d := range devices {
		for _, o := range d.Offers {
			if (o.KillOveruse || o.ReclaimOveruse) && !o.Exclusive() {
				add(o, last.NoProcesses)
				add(o, noKill)
				if last.NoProcesses == nil {
					add(o, whyNoFigures(d, last.Readings))
					add(o, whyNoFreeMemory(d, o, last.Readings))
				}
				add(o, whyNoBooking(d, o, hasPodWatch))
			}
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("%s does not work: %s", strings.Join(sets.List(settings), " or "), strings.Join(causes, "\nand "))
}

func settingOf(o config.Offer) string {
	if o.ReclaimOveruse {
		return `"overuse: reclaim"`
	}
	return `"overuse: kill"`
}

func whyNoFreeMemory(d rename.Assignment, o config.Offer, last meter.Readings) error {
	key := core.DriverIDOf(d.Device)
	if r := last[key]; o.ReclaimOveruse && key.IsNVIDIA() && r.Listed && r.UsedMiB == nil {
		return fmt.Errorf("NVML does not say how much of %s is free, so no loan is taken back there; check it with nvidia-smi", key)
	}
	return nil
}

func whyNoFigures(d rename.Assignment, last meter.Readings) error {
	key := core.DriverIDOf(d.Device)
	r, measured := last[key]
	switch {
	case !measured:
		return fmt.Errorf("the devices of %s cannot be measured, only NVIDIA's, AMD's and Intel's GPUs; "+
			"remove it from rules[%d]", d.Resource, d.Rule)
	case slices.ContainsFunc(r.Uses, func(u meter.Use) bool { return u.NoFigure }):
		return fmt.Errorf("the driver does not say how much memory a process has on %s; a newer driver or kernel may", key)
	}
	return r.Err
}

func whyNoBooking(d rename.Assignment, o config.Offer, hasPodWatch bool) error {
	switch {
	case d.SizeMiB == 0:
		return fmt.Errorf("the size of a device of %s is unknown, so a replica books no memory; "+
			"set deviceMemory in rules[%d]", d.Resource, d.Rule)
	case o.DRA && !hasPodWatch:
		return errors.New("under DRA it needs the Pod watch, to know which pods share a claim; turn that on")
	}
	return nil
}
