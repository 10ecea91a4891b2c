//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

const (
	residentTargetMiB = 42
	idleTargetPercent = 0.05
	// admissionsBefore gives the heap and the code of an admission time to become resident.
	admissionsBefore = 200
)

// footprint is what a proxy uses while no pod comes or goes.
type footprint struct {
	memory     memory
	cpuPercent float64
	reads      int // of PodResources
	writes     writes
}

// idleCase is a state in which the proxy is left alone.
type idleCase struct {
	name  string
	proxy func(*rig) error
	held  int // pods that keep their slot
}

var idleCases = []idleCase{
	{"Nothing held", shareProxy, 0},
	{"A pod holds a slot", shareProxy, 1},
	{"DRA: a claim holds a slot", draProxy, 1},
	{"The same, from the build's own file", uninstalledDRAProxy, 1},
}

// uninstalledDRAProxy shows how much of the resident memory depends on how Linux has cached the binary.
func uninstalledDRAProxy(r *rig) error {
	r.binary = r.lab.built
	return draProxy(r)
}

func measureFootprint(ctx context.Context, l *lab, s settings) (t table, _ error) {
	// CPU is counted for each process, so the cases can share one wait.
	results, errs := make([]footprint, len(idleCases)), make([]error, len(idleCases))
	var group sync.WaitGroup
	for i, c := range idleCases {
		group.Go(func() { results[i], errs[i] = idleFootprint(ctx, l, c, s.idle) })
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return t, err
	}

	t.add("State", "Resident (anonymous + file)", fmt.Sprintf("At most %d MiB", residentTargetMiB),
		"Idle CPU", fmt.Sprintf("Under %v%% of a core", idleTargetPercent), "PodResources reads",
		"Writes to resource.k8s.io", "None", "Node writes", "Other writes")
	for i, f := range results {
		t.add(idleCases[i].name, fmt.Sprintf("%.1f MiB (%.1f + %.1f)", f.memory.resident, f.memory.anonymous, f.memory.file),
			verdict(f.memory.resident, residentTargetMiB),
			fmt.Sprintf("%.3f%%", f.cpuPercent), verdict(f.cpuPercent, idleTargetPercent), strconv.Itoa(f.reads),
			strconv.Itoa(f.writes.resources), verdict(f.writes.resources, 0), strconv.Itoa(f.writes.node), strconv.Itoa(f.writes.other))
	}
	t.method = fmt.Sprintf("At %d IDs, after %d admissions or claims, over %v of probes, scrapes, a watched Node of %d KiB and the Pod watch. "+
		"Memory is the larger VmRSS of the window's two ends, with the stand-in NVML in place of NVIDIA's library. "+
		"All rows but the last run an installed copy of the binary. Writes are the requests of that window.",
		smallNode, admissionsBefore, s.idle, len(encode(newNode()))>>10)
	return t, nil
}

func idleFootprint(ctx context.Context, l *lab, c idleCase, window time.Duration) (f footprint, _ error) {
	r, err := l.newRig(ctx, smallNode, c.proxy, plainNVIDIA)
	if err != nil {
		return f, err
	}
	defer r.close()
	held, err := runPods(r, c.held)
	if err != nil {
		return f, r.explain(err)
	}
	visitors, err := newVisitors(r)
	if err != nil {
		return f, err
	}
	if f, err = r.idle(visitors, window); err != nil {
		return f, err
	}
	// A proxy that has let go of its claim would look cheaper than it is.
	for _, claim := range held {
		if err := r.claims.checkPrepared(claim); err != nil {
			return f, r.explain(err)
		}
	}
	return f, nil
}

// idle leaves the proxy to its visitors, and reads its meters at both ends of the window.
func (r *rig) idle(visitors visitors, window time.Duration) (f footprint, _ error) {
	// Noticing that the pods have gone is the end of their admissions, and no part of being idle.
	if err := errors.Join(r.sleep(5*time.Second), visitors.visitAll()); err != nil {
		return f, r.explain(err)
	}

	before, err := r.read()
	if err != nil {
		return f, err
	}
	if err := visitors.visitFor(window); err != nil {
		return f, r.explain(err)
	}
	after, err := r.read()
	if err != nil {
		return f, err
	}
	if f.memory = after.memory; before.memory.resident > after.memory.resident {
		f.memory = before.memory
	}
	f.cpuPercent = 100 * ratio(after.cpu-before.cpu, after.at.Sub(before.at))
	f.reads, f.writes = after.reads-before.reads, after.writes.since(before.writes)
	return f, nil
}

// runPods starts admissionsBefore pods in turn, and ends all but the last few. Under DRA it returns their claims.
func runPods(r *rig, keep int) (held []preparedClaim, _ error) {
	for i := range admissionsBefore {
		name, stays := fmt.Sprint("pod-", i), i >= admissionsBefore-keep
		if r.claims != nil {
			claim, err := r.claims.prepare(r.ctx, name)
			if err != nil {
				return nil, err
			}
			if stays {
				held = append(held, claim)
			} else if err := r.claims.unprepare(r.ctx, claim); err != nil {
				return nil, err
			}
		}
		// Under DRA no plugin lists the resource, so this only shows the pod to the proxy's watch.
		_, err := r.kubelet.Admit(r.ctx, fakekubelet.NewPod(name, resource, 1))
		if err == nil && !stays {
			err = r.kubelet.Delete(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

// reading is the proxy's meters at one moment.
type reading struct {
	at     time.Time
	cpu    time.Duration
	memory memory
	reads  int
	writes writes
}

func (r *rig) read() (reading, error) {
	cpu, cpuErr := cpuOf(r.proxy.PID())
	memory, memoryErr := memoryOf(r.proxy)
	return reading{time.Now(), cpu, memory, r.kubelet.State().ListAnswers, r.api.writesSoFar()}, errors.Join(cpuErr, memoryErr)
}
