package api

import "strings"

// The names in the DRA driver's objects.
const (
	Driver = "share-proxy.io"
	// ResourceAttribute has the offer's name. A DeviceClass selects by it.
	ResourceAttribute = "resource"
	// IDAttribute has the vendor's ID.
	IDAttribute = "id"
	// MemoryAttribute has the card's usable memory in MiB.
	MemoryAttribute = "memoryMiB"
	// MemoryCapacity is what a claim asks of a memory offer.
	MemoryCapacity = "memory"
)

// MaxAttribute is the length of the longest text that a device's attribute can have.
const MaxAttribute = 64

// ClassName returns the name of the DeviceClass for an offer's name.
func ClassName(name string) string {
	return "share-proxy." + strings.ToLower(strings.NewReplacer("/", ".", "_", "-").Replace(name))
}
