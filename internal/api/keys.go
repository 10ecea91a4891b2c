// Package api has the names and formats that cross a process: between the proxy, the kubectl plugin,
// the kubelet, the API server, a container, and a later release that reads what this one stored.
// All of them are promised, so they may gain parts and never lose one.
//
// This package has the plain names. Each format with a structure has a package below it.
package api

// Prefix starts each of share-proxy's labels and annotations.
const Prefix = "share-proxy.io/"

// The keys that the proxy writes on its Node. The admission policy in deploy/ allows the same ones.
// Packages summary and cordon each have one more.
const (
	// SharingLabel says whether any card of the node is shared.
	SharingLabel = Prefix + "sharing"
	// MemoryLimitLabel is "driver" on a node where the drivers of all cards can hold a memory limit.
	MemoryLimitLabel = Prefix + "memory-limit"
	// MemoryLimitByDriver is that label's only value.
	MemoryLimitByDriver = "driver"
	// ProductLabelPrefix starts the labels that count the cards of each product.
	ProductLabelPrefix = Prefix + "product."
	// DeviceAnnotationPrefix starts the annotations that describe one card, by its index.
	DeviceAnnotationPrefix = Prefix + "devices."
	// SumAnnotationPrefix starts the annotations with the memory of all the cards together.
	SumAnnotationPrefix = Prefix + "sum.memory."
	// VRAMCounter is the capacity that node.vramCounters publishes for the whole node.
	VRAMCounter = Prefix + "vram"
	// DeviceCounterPrefix starts the capacities that it publishes for each card.
	DeviceCounterPrefix = VRAMCounter + ".devices."
)

// GeneratedLabel is on each object that share-proxy manifests prints.
const GeneratedLabel = Prefix + "generated"

// NeedsControllerLabel is on those of them that must go when share-proxy-controller does, since pods would wait for it.
const NeedsControllerLabel = Prefix + "needs-controller"

// The files in the kubelet's device plugin directory.
const (
	KubeletSocket  = "kubelet.sock"
	CheckpointFile = "kubelet_internal_checkpoint"
	// SocketPrefix starts the names of the proxy's own sockets.
	SocketPrefix = "share-proxy-"
)

// NVIDIAConfigFile is a file that the proxy writes in --vendor-dir. The manifests give it to NVIDIA's plugin as its CONFIG_FILE.
const NVIDIAConfigFile = "nvidia-plugin.yaml"

// UnnamedPodPrefix and a UID stand for a pod whose namespace and name are not known.
const UnnamedPodPrefix = "uid:"
