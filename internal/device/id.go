package device

import "strings"

// Separator comes before the number in the ID of a slot, and in those of NVIDIA's own replicas.
const Separator = "::"

// PackedStem takes the place of the vendor's ID in the slots of a memory offer with policy: packed, which name no card.
const PackedStem = "share-proxy"

// IsPacked reports whether id is that of such a slot.
func IsPacked(id string) bool { return strings.HasPrefix(id, PackedStem+Separator) }

// AMDPartitionPrefix starts the IDs of an AMD card's partitions, except the first.
const AMDPartitionPrefix = "amdgpu_xcp_"

// IsNVIDIA reports whether id is the UUID of an NVIDIA card or MIG device, or starts with one.
func IsNVIDIA(id string) bool { return strings.HasPrefix(id, "GPU-") || strings.HasPrefix(id, "MIG-") }

// IsGlobalID reports whether an ID means the same device whichever plugin lists it, as a UUID or a PCI address does.
func IsGlobalID(id string) bool {
	if IsNVIDIA(id) {
		return true
	}
	_, isAddress := PCIAddress(id)
	return isAddress
}

// NVIDIAReplica reports whether NVIDIA's own time-slicing or MPS has made the ID, and returns the
// UUID in it. Any other ID is returned as it is.
func NVIDIAReplica(id string) (uuid string, isReplica bool) {
	uuid, number, found := strings.Cut(id, Separator)
	if found && IsNVIDIA(id) && isNumber(number) {
		return uuid, true
	}
	return id, false
}

// HardwareID returns the ID under which the facts describe a device. NVML knows nothing of NVIDIA's replicas.
func HardwareID(id string) string {
	uuid, _ := NVIDIAReplica(id)
	return uuid
}

// CardID reports whether a vendor's own sharing has made the ID, and returns the card's part of it.
// Such IDs are NVIDIA's GPU-<uuid>::3, and Intel's card0-3 and accel0-3. Any other is returned as it is.
func CardID(id string) (card string, isShare bool) {
	for _, prefix := range []string{"card", "accel"} {
		rest, found := strings.CutPrefix(id, prefix)
		if !found {
			continue
		}
		number, share, _ := strings.Cut(rest, "-")
		if isNumber(number) && isNumber(share) {
			return id[:len(prefix)+len(number)], true
		}
	}
	return NVIDIAReplica(id)
}

// WithoutSlot returns the vendor's ID in the ID of a slot.
func WithoutSlot(id string) string {
	if i := strings.LastIndex(id, Separator); i > 0 {
		return id[:i]
	}
	return id
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }
