// Package config reads share-proxy's configuration, in its own format or in that of NVIDIA's
// time-slicing. A Config that Parse returned is valid, and read-only from then on.
//
// # Adding a key
//
// A contributor who adds a key to share-proxy's own format changes these:
//
//  1. The struct in config.go gets a field, whose zero value keeps today's behaviour.
//  2. The key gets a reader in the table of its section: parseOffer in offer.go, parseRule or
//     parseDevices in rule.go, and Node.fields or readOwn in parse.go.
//  3. The table homes in parse.go says where it belongs, for a user who has put it elsewhere.
//  4. If offers of one name must agree in it, difference in check.go compares it.
//  5. schema.json and docs/reference/configuration.md describe it. A test compares the schema with the readers.
//  6. A field of Offer is stored with DRA's devices: add it to internal/api/stored and to the store's convert.go.
//  7. go test ./cmd/share-proxy -run Released -promise records the key as promised.
//
// What the key does is up to the packages that read the field.
package config

import (
	_ "embed"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/share-proxy/share-proxy/internal/device"
)

// Config says how a node offers its devices.
type Config struct {
	// Rules are tried in order. The first that matches a device takes it.
	Rules []Rule
	Node  Node
	// VendorKeys are the keys of an NVIDIA file that only NVIDIA's plugin acts on.
	VendorKeys []string
	// Warnings name the parts of the file that have no effect, or that NVIDIA's plugin reads
	// otherwise, each with its line and the likely fix. Show them to the user.
	Warnings []string
}

// Node says what is written to the Node object.
type Node struct {
	Facts        bool // labels and annotations about the GPUs
	Allocatable  bool // healthy counts, ahead of the kubelet's own refresh
	VRAMCounters bool // capacities in MiB that attach no device
}

// Rule chooses devices and says how they are offered.
type Rule struct {
	From            []string        // the vendor's resource names; * is a wildcard
	Nodes           labels.Selector // nil matches every node
	Devices         Devices
	DeviceMemoryMiB int64   // overrides the detected size, unless 0
	Offers          []Offer // none hides the device
}

// Devices narrows a rule. Every field that is set must match.
type Devices struct {
	IDs     []string // the vendor's IDs; * is a wildcard
	PCI     []string // models (8086:56a0) or addresses (0000:03:00.0), in lower case
	Indexes []int
	Product string // * is a wildcard

	// These two come only from NVIDIA's format.
	MIGIndexes []string // "<card>:<MIG device>"
	First      int      // this many devices of the resource, in the order of their IDs
}

// Offer is one name under which a rule's devices are listed.
type Offer struct {
	Name             string // empty for the vendor's name; may contain {product}
	Replicas         int    // slots for each device; 1 is exclusive; 0 where the device's size decides
	ReplicasLabel    string // a node label that overrides Replicas
	MemoryUnitMiB    int64  // above 0 in a memory offer
	ReplicaMemoryMiB int64  // above 0 if each replica books that much
	Packed           bool   // fill the busiest device first, not the least-used
	MaxPerContainer  int    // 0 is no limit
	RequireDistinct  bool
	Env              map[string]string // values may contain {memoryMiB} and {memoryFraction}
	DRA              bool              // its rule has via: dra
	KillOveruse      bool              // it has overuse: kill
	ReclaimOveruse   bool              // it has overuse: reclaim

	MemoryLimitPercent int   // a pod's limit as a part of its booking; 0 is no limit
	MemoryOverheadMiB  int64 // taken off the two placeholders of Env
}

// Exclusive reports whether the offer, with Replicas as its count, gives whole devices.
func (o *Offer) Exclusive() bool {
	return device.KindOf(o.Replicas != 1, o.MemoryUnitMiB, o.ReplicaMemoryMiB) == device.Exclusive
}

//go:embed default.yaml
var defaultYAML []byte

// Default returns the built-in config: a node shares its NVIDIA GPUs once it is labelled
// share-proxy.io/replicas=N.
func Default() *Config {
	c, err := Parse(defaultYAML)
	if err != nil {
		panic(err)
	}
	return c
}
