// Package presence decides whether a node has no GPU for the pod's plugins, so that the proxy may be ready and idle.
//
// A GPU node that is broken must stay unready. So that verdict takes evidence from both the machine,
// which shows a card even without its driver, and the Node, which remembers one that has left the bus.
package presence

import (
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"
	"github.com/share-proxy/share-proxy/internal/node/hardware/sysfs"
)

// Vendor is a maker of GPUs, by the domain of its plugin's resources.
type Vendor string

// The vendors whose cards can be recognised.
const (
	NVIDIA Vendor = "nvidia.com"
	AMD    Vendor = "amd.com"
	Intel  Vendor = "gpu.intel.com"
)

var pciIDs = map[Vendor]string{NVIDIA: "0x10de", AMD: "0x1002", Intel: "0x8086"}

// Verdict is what is known of a node's GPUs.
type Verdict int

// The verdicts.
const (
	Unknown  Verdict = iota
	None             // the node has no GPU, and has had none
	Expected         // it has one, or has had one and may still
	Lost             // it has had one, and has none now
)

// finding is one source's answer to whether there is a GPU.
type finding int

const (
	doubt finding = iota
	no
	yes
)

func decide(machine, node finding) Verdict {
	switch {
	case machine == no && node == no:
		return None
	case machine == no && node == yes:
		return Lost
	case machine == yes || node == yes:
		return Expected
	}
	return Unknown
}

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

// Verdict is about the GPUs of all the vendors that are served.
func (j *Judge) Verdict() Verdict {
	if len(j.served) == 0 {
		return Unknown
	}
	node := j.node()
	history := inCapacity(node, j.served...)
	if history == no && inSummary(node) {
		history = yes
	}
	return decide(j.inMachine(j.served...), history)
}

// Idle reports whether the verdict is [None].
func (j *Judge) Idle() bool { return j.Verdict() == None }

// Lacks reports whether the plugin of a domain is known to have no card here, whatever other plugins have.
func (j *Judge) Lacks(domain string) bool {
	return decide(j.inMachine(Vendor(domain)), inCapacity(j.node(), Vendor(domain))) == None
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

// inCapacity relies on the kubelet, which keeps a resource on the Node for good, with a count of 0 once its plugin has left.
func inCapacity(node *corev1.Node, vendors ...Vendor) finding {
	if node == nil {
		return doubt
	}
	for name := range node.Status.Capacity {
		domain, _, _ := strings.Cut(string(name), "/")
		if slices.Contains(vendors, Vendor(domain)) {
			return yes
		}
	}
	return no
}

// inSummary finds the cards that the capacity does not show: those under DRA, or under names of another domain.
func inSummary(node *corev1.Node) bool {
	last, _ := summary.Parse(node.Annotations[summary.Annotation]) // a missing or damaged one shows none
	return len(last.Cards) > 0 || len(last.FormerNames) > 0 || last.GPU == summary.GPUExpected
}
