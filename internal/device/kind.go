package device

// Kind is a way to use a device. Its text appears in messages and in the JSON of status.
type Kind string

// The kinds of use.
const (
	Exclusive Kind = "exclusive" // one pod has the whole device
	Replicas  Kind = "replicas"  // pods share it, up to a count
	Slices    Kind = "slices"    // pods share it in replicas that each book a fixed part of its memory
	Memory    Kind = "memory"    // pods share it, up to its memory
)

// KindOf returns the kind of an offer or a hold. Shared says whether the device is divided into slots.
// A slot books unitMiB under a memory offer, sliceMiB as a slice, and otherwise nothing.
func KindOf(shared bool, unitMiB, sliceMiB int64) Kind {
	switch {
	case unitMiB > 0:
		return Memory
	case sliceMiB > 0:
		return Slices
	case shared:
		return Replicas
	}
	return Exclusive
}
