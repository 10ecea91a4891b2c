//go:build !cgo || !linux

package facts

import "github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"

// Support says whether this binary can use NVML.
const Support = "without NVML support"

func readNVML(string, cgroup.Tree) (Inventory, error) { return Inventory{}, errNoSupport }
