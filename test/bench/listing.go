//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// followWithin is how soon a new figure must show. It is too short for a proxy that thinks no card is held.
const followWithin = readEvery + time.Second

// listing has the stand-in NVML list the GPU processes, dealt out over the cards, and checks that a
// proxy measures them. One that did not would look cheaper than it is.
type listing struct {
	lab  *lab
	pids []int
	// mib is what each uses, but the first uses firstMiB if that is more.
	mib, firstMiB int64
}

// grow gives every process a figure that it has not had before.
func (l *listing) grow() error {
	l.mib++
	machine := fakenvml.Config{Cards: slices.Clone(l.lab.gpus.Cards)}
	for i, pid := range l.pids {
		card := &machine.Cards[i%cards]
		card.Busy, card.Processes = 90, append(card.Processes, fakenvml.Process{PID: pid, MiB: l.mib, Busy: 5})
	}
	machine.Cards[0].Processes[0].MiB = max(l.mib, l.firstMiB)
	return machine.Write(filepath.Join(l.lab.dir, "machine"))
}

func (l *listing) clear() error { return l.lab.gpus.Write(filepath.Join(l.lab.dir, "machine")) }

// metric is the line that shows today's figures on the last card.
func (l *listing) metric() string {
	bytes := float64(int64(len(l.pids)/cards) * l.mib << 20)
	return fmt.Sprintf("device_memory_unbooked_bytes{device=%q} %g\n", l.lab.gpus.Cards[cards-1].UUID, bytes)
}

// checkMeasured asks for status last, because that brings on a reading, as a scrape does not.
func (l *listing) checkMeasured(v visitors, pods int) error {
	// One change could be caught by luck.
	for range 2 {
		if err := l.grow(); err != nil {
			return err
		}
		for begun := time.Now(); ; {
			err := v.scrape(l.metric())
			if err == nil {
				break
			} else if time.Since(begun) > followWithin {
				return fmt.Errorf("the proxy does not read every %v: %w", readEvery, err)
			}
			if err := v.rig.sleep(100 * time.Millisecond); err != nil {
				return err
			}
		}
	}
	if err := v.scrape("pod_memory_booked_bytes{"); err != nil {
		return err
	}
	out, err := l.lab.command(v.rig.binary, "status", "--vendor-dir", v.rig.vendorDir(), "-o", "json").Output()
	if err != nil {
		return fmt.Errorf("run status: %w", err)
	}
	return checkStatus(out, len(l.pids), l.mib, pods)
}

// checkStatus wants each GPU process under its own command with its figure, and that many holders.
func checkStatus(text []byte, processes int, mib int64, pods int) error {
	type user struct {
		Name, Command string
		UsedMiB       int64
	}
	var status struct {
		Devices []struct {
			Usage struct{ Pods, Unbooked []user }
		}
	}
	if err := json.Unmarshal(text, &status); err != nil {
		return fmt.Errorf("read status: %w", err)
	}
	var holders, unbooked []user
	for _, d := range status.Devices {
		holders, unbooked = append(holders, d.Usage.Pods...), append(unbooked, d.Usage.Unbooked...)
	}
	for i := range processes {
		if !slices.Contains(unbooked, user{Command: gpuCommand(i), UsedMiB: mib}) {
			return fmt.Errorf("status does not show %s with %d MiB among %v", gpuCommand(i), mib, unbooked)
		}
	}
	if len(holders) != pods {
		return fmt.Errorf("status shows the usage of %d pods, want %d", len(holders), pods)
	}
	return nil
}
