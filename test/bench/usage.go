//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	usageTargetPercent = 1.0
	// usageTargetRatio bounds the median admission with --usage, as a ratio to that without.
	usageTargetRatio = 1.05
	// usageHolders are pods that keep a slot, three on each card.
	usageHolders = 3 * cards
	// readEvery is the proxy's time between two readings while a card is held.
	readEvery = 2 * time.Second
)

// usageCost is what one proxy takes beside the crowd.
type usageCost struct {
	footprint
	admissions samples
}

func measureUsage(ctx context.Context, l *lab, s settings) (t table, _ error) {
	// A whole number of readings, and at least three.
	window, pods := max(s.idle, 3*readEvery).Truncate(readEvery), max(s.pods, usageHolders)
	var without, with usageCost
	var loanPercent float64
	err := withCrowd(ctx, l.dir, func(c crowd) (err error) {
		without, with, err = compareUsage(ctx, l, c, pods, s.rounds, window)
		if err == nil {
			loanPercent, err = measureLoan(ctx, l, c, pods, window)
		}
		return err
	})
	if err != nil {
		return t, err
	}
	drm, err := measureDRM(ctx, l, window)
	if err != nil {
		return t, err
	}

	t.add("Figure", "Without --usage", "With --usage", "Target", "Result")
	cpuTarget := fmt.Sprintf("under %v%% of a core", usageTargetPercent)
	t.add("CPU of the proxy, on NVML", fmt.Sprintf("%.3f%%", without.cpuPercent), fmt.Sprintf("%.3f%%", with.cpuPercent),
		cpuTarget, verdict(with.cpuPercent, usageTargetPercent))
	t.add("Resident memory", fmt.Sprintf("%.1f MiB", without.memory.resident), fmt.Sprintf("%.1f MiB", with.memory.resident), "", "")
	slower := ratio(with.admissions.median(), without.admissions.median())
	t.add("Admission, median", formatTime(without.admissions.median()), fmt.Sprintf("%s (× %.3f)", formatTime(with.admissions.median()), slower),
		fmt.Sprint("at most × ", usageTargetRatio), verdict(slower, usageTargetRatio))
	t.add("Admission, 99th percentile", formatTime(without.admissions.quantile(0.99)), formatTime(with.admissions.quantile(0.99)), "", "")
	t.add("Admission, slowest", formatTime(slices.Max(without.admissions)), formatTime(slices.Max(with.admissions)), "", "")
	drmPercent := 100 * ratio(drm.CPU, readEvery)
	t.add("CPU of the DRM reader alone", "", fmt.Sprintf("%.3f%% (%s a reading)", drmPercent, formatTime(drm.CPU)),
		cpuTarget, verdict(drmPercent, usageTargetPercent))
	t.add("Its first reading", "", formatTime(drm.First), "", "")
	loanTarget := fmt.Sprintf("under %v%% of a core", loanTargetPercent)
	t.add("With a loan out: CPU of the proxy, on NVML", "", fmt.Sprintf("%.3f%%", loanPercent), loanTarget, verdict(loanPercent, loanTargetPercent))
	drmLoanPercent := 100 * ratio(drm.CPU, loanReadEvery)
	t.add("With a loan out: the DRM reader, calculated", "", fmt.Sprintf("%.3f%%", drmLoanPercent),
		loanTarget, verdict(drmLoanPercent, loanTargetPercent))
	t.method = fmt.Sprintf("On %d cards, with %d GPU processes and %d others, all real and asleep.\n\n"+
		"NVML: two proxies run side by side, each with %d pods that hold a slot, and one with --usage and --pod-metrics. "+
		"CPU and memory are over %v of probes and scrapes, with a reading every %v. Then come %d interleaved admissions on each, over at least as long. "+
		"The stand-in NVML lists the GPU processes, so the CPU includes the stand-in's and not a real driver's. They are in no pod, "+
		"so their cgroups are read each time. The run fails unless status shows each with its figure, and the metrics follow changes within %v.\n\n"+
		"DRM: the proxy's reader runs alone in a process, once every %v for %v, on the real /proc. "+
		"Each GPU process is in a pod that holds its card, and has about %d real descriptors, one of them on a plain file named dri/renderD128. "+
		"The others have about 3. Made-up files are mounted over a GPU process's cgroup and fdinfo, so what a driver spends on fdinfo is left out. "+
		"The run fails unless each reading has every GPU process with its figure.\n\n"+
		"With a loan out: a third proxy runs alone under overuse: reclaim, and so reads every %v. A made-up cgroup file puts one GPU process in a pod. "+
		"The run fails unless the metrics show its loan. The DRM reader's figure is the CPU of one reading, at that pace.",
		cards, gpuProcesses, otherProcesses, pods, window, readEvery, len(with.admissions), followWithin, readEvery, window, gpuDescriptors, loanReadEvery)
	return t, nil
}

// measuringProxy is the binary under test with all of its measuring on.
func measuringProxy(r *rig) error { return r.startProxy("device-plugin", "--usage", "--pod-metrics") }

func compareUsage(ctx context.Context, l *lab, c crowd, pods, rounds int, window time.Duration) (without, with usageCost, err error) {
	listed := &listing{lab: l, pids: c.gpu}
	defer func() { err = errors.Join(err, listed.clear()) }()
	if err := listed.grow(); err != nil {
		return without, with, err
	}
	rigs, visits := make([]*rig, 2), make([]visitors, 2)
	for i, proxy := range []func(*rig) error{shareProxy, measuringProxy} {
		if rigs[i], err = l.newRig(ctx, smallNode, proxy, plainNVIDIA); err != nil {
			return without, with, err
		}
		defer rigs[i].close()
		if _, err = runPods(rigs[i], 0); err == nil {
			visits[i], err = newVisitors(rigs[i])
		}
		if err != nil {
			return without, with, rigs[i].explain(err)
		}
	}
	clients, err := newClients(rigs, pods)
	if err != nil {
		return without, with, err
	}

	var withoutErr, withErr error
	var group sync.WaitGroup
	group.Go(func() { without.footprint, withoutErr = rigs[0].idle(visits[0], window) })
	group.Go(func() { with.footprint, withErr = rigs[1].idle(visits[1], window) })
	group.Wait()
	if err := errors.Join(withoutErr, withErr); err != nil {
		return without, with, err
	}
	if err := listed.checkMeasured(visits[1], pods); err != nil {
		return without, with, rigs[1].explain(err)
	}

	if err := listed.grow(); err != nil {
		return without, with, err
	}
	times, err := timeAdmissions(rigs, clients, rounds, window)
	if err != nil {
		return without, with, err
	}
	without.admissions, with.admissions = times[0], times[1]
	if err := visits[1].scrape(listed.metric()); err != nil {
		return without, with, rigs[1].explain(fmt.Errorf("no reading fell among the admissions: %w", err))
	}
	return without, with, nil
}
