// Package device says what a card is: how it is identified, how the vendors' IDs are spelt, and in
// which ways it can be used. It is pure, and imports nothing else of the project.
//
// A vendor's plugin lists devices. A device is usually a whole card, but it can also be a partition
// of one, or one of the shares that the vendor's own sharing makes of it.
package device

// Ref names one entry of a vendor's list.
type Ref struct {
	// Resource is the vendor's name for the list, such as nvidia.com/gpu.
	Resource string
	ID       string
}

// Key identifies a card. All the vendor's shares of a card have the same one. A partition is
// offered and held by itself, so it counts as a card of its own.
//
// Keys are stored, and the names of DRA counters are made from them, so their text cannot change.
type Key string

// KeyOf returns the key of the card that a device is on.
func KeyOf(resource, id string) Key {
	card, isShare := CardID(id)
	if isShare || IsGlobalID(id) {
		return Key(card)
	}
	return Key(resource + "/" + id)
}

// DriverID is the name under which a driver measures a card: NVIDIA's UUID, or else the PCI address.
// It is wider than a [Key] in one case: AMD's driver measures all the partitions of a card as one.
type DriverID string

// DriverIDOf returns "" for another vendor's device whose PCI address is not known.
func DriverIDOf(id, pciAddress string) DriverID {
	if IsNVIDIA(id) {
		return DriverID(HardwareID(id))
	}
	return DriverID(pciAddress)
}

// IsNVIDIA reports whether NVML measures the card.
func (id DriverID) IsNVIDIA() bool { return IsNVIDIA(string(id)) }

// Slot is an ID that the proxy lists to the kubelet, with the resource name that it is listed under.
type Slot struct{ Name, ID string }
