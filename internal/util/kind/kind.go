// Package kind names the three ways in which a device is offered and used.
package kind

// Kind is a way to use a device. Its text appears in messages and in the JSON of status.
type Kind string

// The kinds of use.
const (
	Exclusive Kind = "exclusive" // one pod has the whole device
	Replicas  Kind = "replicas"  // pods share it, up to a count
	Memory    Kind = "memory"    // pods share it, up to its memory
)

// Of returns the kind of an offer or a hold. Shared says whether the device is divided into slots,
// and unitMiB is the memory that a slot books, or 0.
func Of(shared bool, unitMiB int64) Kind {
	switch {
	case unitMiB > 0:
		return Memory
	case shared:
		return Replicas
	}
	return Exclusive
}
