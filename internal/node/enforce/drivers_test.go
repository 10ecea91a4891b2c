//go:build cgo && linux

package enforce

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// This file has the property test's pods use their cards, and shows that as each driver would, with
// all its faults. The real meters read it.

const (
	// hostPID is an MPS server's, which works for its clients.
	hostPID = 1
	// stalePID stays in NVML's list of the first card after its process has ended.
	stalePID = 2
)

// worldProcess is the truth about a process. Its arrays are by card.
type worldProcess struct {
	pid int
	// commonMiB is a buffer that all the processes of its pod have.
	privateMiB, commonMiB, purgeableMiB [2]int64
	// rocm is set if it works through the KFD, and peers if its GPUs can then reach each other's memory.
	rocm, peers bool
	// nanoseconds are its engines' counters.
	nanoseconds [2]int64
}

func (w *world) startProcesses() {
	for i, p := range w.all {
		rocm := w.hardware.isAMD() && w.chance(0.6)
		for j := range 1 + w.random.IntN(2) {
			process := &worldProcess{pid: 100 + 10*i + j, rocm: rocm, peers: rocm && w.chance(0.7)}
			p.processes = append(p.processes, process)
			w.Spawn(process.pid, p.uid)
			if w.hardware != nvidia {
				w.openCards(process, p)
			}
		}
	}
	w.Spawn(hostPID, "")
}

func (w *world) openCards(process *worldProcess, p *worldPod) {
	w.Write(fmt.Sprint(process.pid, "/cgroup"), "0::/kubepods/pod"+p.uid+"/c")
	dir := filepath.Join(w.Sysfs, fmt.Sprint(process.pid, "/fd"))
	testkit.Must(w, os.Mkdir(dir, 0o700))
	for card := range w.cards {
		if p.holds(card) {
			testkit.Must(w, os.Symlink(fmt.Sprint("/dev/dri/renderD", 128+card), filepath.Join(dir, fmt.Sprint(card))))
		}
	}
	if process.rocm {
		testkit.Must(w, os.Symlink("/dev/kfd", filepath.Join(dir, "9")))
	}
}

// changeUse gives a pod another use of its cards. Mostly that is at or near the edge of what it may have.
func (w *world) changeUse(p *worldPod) {
	for card := range w.cards {
		if !p.holds(card) {
			continue
		}
		own, all := p.grantedMiB[card], p.grantedMiB[card]+p.sharedMiB[card]
		p.usedMiB[card] = max(100, pick(w, 0, own, own, all-50, all, all+300))
		p.works[card] = w.chance(0.5)
		common := pick(w, 0, 0, 100, p.usedMiB[card]/2)
		left := p.usedMiB[card] - common
		for i, process := range p.processes {
			process.commonMiB[card] = common
			process.purgeableMiB[card] = pick[int64](w, 0, 600)
			process.privateMiB[card] = left / int64(len(p.processes)-i)
			left -= process.privateMiB[card]
		}
	}
	w.tell("%s uses %v MiB, and works %v", p.uid, p.usedMiB, p.works)
}

func (w *world) usedMiB(card int) (mib int64) {
	for _, p := range w.all {
		mib += p.usedMiB[card]
	}
	return mib
}

// showNVML writes the stand-in's file. Its cards are large, since the pods may add up to anything.
func (w *world) showNVML(file string, withStale bool) {
	var machine fakenvml.Config
	for card, uuid := range w.cards {
		c := fakenvml.NewCard(card, "Tesla T4", 8*deviceMiB)
		c.UUID = uuid
		host := fakenvml.Process{PID: hostPID}
		for _, p := range slices.DeleteFunc(slices.Clone(w.all), func(p *worldPod) bool { return !p.holds(card) }) {
			for _, process := range p.processes {
				// NVML cannot say that a buffer is shared, so here it counts for each process.
				c.Processes = append(c.Processes, fakenvml.Process{PID: process.pid, MiB: process.privateMiB[card] + process.commonMiB[card]})
			}
			if p.works[card] {
				w.creditWork(&c, &c.Processes[len(c.Processes)-1], &host)
			}
		}
		c.Processes = append(c.Processes, host)
		if withStale && card == 0 {
			c.Processes = append(c.Processes, fakenvml.Process{PID: stalePID, MiB: 3000})
		}
		machine.Cards = append(machine.Cards, c)
	}
	testkit.Must(w, machine.Write(file))
}

// creditWork adds a pod's work to its card, and credits it to its own process, to the host's, or to none.
func (w *world) creditWork(card *fakenvml.Card, own, host *fakenvml.Process) {
	percent := pick(w, 1, 20)
	credited := pick(w, own, own, host)
	if w.chance(0.3) {
		credited.Encoder += percent
		return
	}
	card.Busy += percent
	if credited == own && w.chance(0.5) {
		own.Busy = pick(w, 0, 4000)
	} else {
		credited.Busy += percent
	}
}

// readStandIn is the real meter. Only the cards' own use is replaced, which the stand-in takes to be the sum of its lists.
func (w *world) readStandIn(library string, q meter.Query, staleMiB int64) (meter.Readings, error) {
	all, err := meter.ReadNVML(library, q)
	for card, uuid := range w.cards {
		r := all[device.DriverID(uuid)]
		r.UsedMiB = new(w.usedMiB(card))
		if card == 0 {
			*r.UsedMiB += staleMiB
		}
		all[device.DriverID(uuid)] = r
	}
	return all, err
}

// showDRM writes sysfs and each process's fdinfo. CacheMiB is memory of each card that no process has.
func (w *world) showDRM(cacheMiB int64) {
	for card, address := range w.cards {
		busy := 0
		for _, p := range slices.DeleteFunc(slices.Clone(w.all), func(p *worldPod) bool { return !p.holds(card) }) {
			if worker := p.processes[0]; p.works[card] {
				// AMD's figure for the card leaves out its video engines, and fdinfo leaves out ROCm.
				if !worker.rocm {
					worker.nanoseconds[card] += pick[int64](w, 1, 5e8)
				}
				busy += map[bool]int{true: 20, false: pick(w, 0, 20)}[worker.rocm]
			}
			for _, process := range p.processes {
				w.Write(fmt.Sprint(process.pid, "/fdinfo/", card), w.fdinfo(process, card))
				w.Write(fmt.Sprint("class/kfd/kfd/proc/", process.pid, "/vram_", 5000+card), fmt.Sprint(process.ownMiB(card, p)<<20))
			}
		}
		dir := "bus/pci/devices/" + address
		w.Write(dir+"/drm/card0", "")
		if w.hardware.isAMD() {
			w.Write(dir+"/mem_info_vram_used", fmt.Sprint((w.usedMiB(card)+cacheMiB)<<20))
			w.Write(dir+"/gpu_busy_percent", fmt.Sprint(busy))
		}
	}
}

// ownMiB is what the KFD says that it has allocated. The pod's first process has made the common buffer.
func (process *worldProcess) ownMiB(card int, p *worldPod) int64 {
	if process == p.processes[0] {
		return process.privateMiB[card] + process.commonMiB[card]
	}
	return process.privateMiB[card]
}

func (w *world) fdinfo(process *worldProcess, card int) string {
	text := fmt.Sprintf("drm-pdev:\t%s\ndrm-client-id:\t%d\n", w.cards[card], process.pid)
	resident := process.privateMiB[card] + process.commonMiB[card]
	if process.peers {
		resident += process.privateMiB[1-card]
	}
	region := map[hardware]string{amdgpu: "vram", i915: "local0", oldXe: "vram0"}[w.hardware]
	if w.hardware == oldAmdgpu {
		text += fmt.Sprintf("drm-memory-vram:\t%d KiB\n", resident<<10)
	} else {
		text += fmt.Sprintf("drm-resident-%[1]s:\t%[2]d MiB\ndrm-shared-%[1]s:\t%[3]d MiB\ndrm-purgeable-%[1]s:\t%[4]d MiB\n",
			region, resident+process.purgeableMiB[card], process.commonMiB[card], process.purgeableMiB[card])
	}
	if w.hardware != oldXe {
		text += fmt.Sprintf("drm-engine-gfx:\t%d ns\n", process.nanoseconds[card])
	}
	return text
}
