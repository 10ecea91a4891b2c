// Package presence decides whether a node has no GPU for the pod's plugins, so that the proxy may be ready and idle.
//
// A GPU node that is broken must stay unready. So that verdict takes evidence from both the machine,
// which shows a card even without its driver, and the Node, which remembers one that has left the bus.
package presence

import (
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
)

// Vendor is a maker of GPUs.
type Vendor string

// The vendors whose cards can be recognised.
const (
	NVIDIA Vendor = "NVIDIA"
	AMD    Vendor = "AMD"
	Intel  Vendor = "Intel"
)

var pciIDs = map[Vendor]string{NVIDIA: "0x10de", AMD: "0x1002", Intel: "0x8086"}

// Verdict is what is known of a node's GPUs.
type Verdict int

// The verdicts.
const (
	Unknown  Verdict = iota
	None             // the node has no GPU, and has had none
	Expected         // it has one, or has had one
)

// finding is the machine's answer to whether there is a GPU.
type finding int

const (
	doubt finding = iota
	no
	yes
)

// Judge keeps what the machine has shown. Its methods may be called from any goroutine.
type Judge struct {
	sysfs  string
	served []Vendor
	node   func() *corev1.Node

	mu      sync.Mutex
	machine map[Vendor]finding
}

// New returns a judge for a pod that has the plugins of those vendors, and no others. Without any, it
// never calls the node idle. The function returns the Node, or nil until that has been read.
func New(sysfs string, served []Vendor, node func() *corev1.Node) *Judge {
	return &Judge{sysfs: sysfs, served: served, node: node, machine: map[Vendor]finding{}}
}

// Look reads the machine again. It takes the outcome of the latest read of NVML. A card that was seen once still counts.
func (j *Judge) Look(nvmlErr error) {
	found := readMachine(j.sysfs, nvmlErr)
	j.mu.Lock()
	defer j.mu.Unlock()
	for vendor := range pciIDs {
		if j.machine[vendor] != yes {
			j.machine[vendor] = found[vendor]
		}
	}
}

func readMachine(root string, nvmlErr error) map[Vendor]finding {
	found := map[Vendor]finding{}
	onBus, err := sysfs.GPUVendors(root)
	for vendor, id := range pciIDs {
		switch {
		case err != nil:
			found[vendor] = doubt
		case slices.Contains(onBus, id):
			found[vendor] = yes
		default:
			found[vendor] = no
		}
	}
	switch {
	case nvmlErr == nil || sysfs.IsTegra(root): // NVML starts only where its driver has found a GPU
		found[NVIDIA] = yes
	case errors.Is(nvmlErr, nvmllib.ErrNoAnswer) && found[NVIDIA] == no:
		found[NVIDIA] = doubt
	}
	return found
}

// Verdict is about the GPUs of all the vendors that are served. If the machine shows none, the note says what follows from that.
func (j *Judge) Verdict() (_ Verdict, note string) {
	machine := j.inMachine(j.served...)
	node := j.node()
	switch {
	case machine == yes:
		return Expected, ""
	case len(j.served) == 0 || node == nil:
		return Unknown, ""
	}
	forget, remembered := formerGPU(node, j.served)
	switch {
	case remembered && machine == doubt:
		return Expected, ""
	case remembered:
		return Expected, "the node has had GPUs, and its PCI bus shows none now, so the proxy stays unready; " +
			"if they were taken out on purpose, " + forget
	case machine == doubt:
		return Unknown, ""
	}
	// This is not Expected, which the summary would keep after the mark has been removed.
	if mark, found := gpuMark(node, j.served); found {
		return Unknown, "the node has " + mark + ", and its PCI bus shows no such GPU, so the proxy stays unready; " +
			"if it is meant to have none, remove that"
	}
	return None, j.idleNote()
}

// Idle reports whether the verdict is [None].
func (j *Judge) Idle() bool {
	verdict, _ := j.Verdict()
	return verdict == None
}

func (j *Judge) idleNote() string {
	note := "the proxy is idle, because the node has no GPU for this install's plugins"
	for _, vendor := range slices.Sorted(maps.Keys(pciIDs)) {
		if j.inMachine(vendor) == yes {
			note += "; it has one of " + string(vendor) + "'s, whose plugin is not among them"
		}
	}
	return note + "; a node selector would keep the proxy off such nodes"
}

func (j *Judge) inMachine(vendors ...Vendor) finding {
	j.mu.Lock()
	defer j.mu.Unlock()
	all := no
	for _, vendor := range vendors {
		switch j.machine[vendor] {
		case yes:
			return yes
		case doubt:
			all = doubt
		}
	}
	return all
}
