//go:build !cgo || !linux

package facts

// Support says whether this binary can use NVML.
const Support = "without NVML support"

func readNVML(string) (Inventory, error) { return Inventory{}, errNoSupport }
