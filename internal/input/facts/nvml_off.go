//go:build !cgo || !linux

package facts

import "fmt"

// Support says whether this binary can use NVML.
const Support = "without NVML support"

func readNVML(string) (Inventory, error) {
	return Inventory{}, fmt.Errorf("%w by a binary built without cgo", errNoLibrary)
}
