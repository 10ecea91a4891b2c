// Package nvmllib is the process's one way into NVIDIA's management library. Its Go binding keeps
// global state, so two callers must not load it at once.
package nvmllib

import "errors"

// Library is the name under which the driver's library is looked for.
const Library = "libnvidia-ml.so.1"

var (
	// ErrNoLibrary is the normal state of a node without NVIDIA's driver.
	ErrNoLibrary = errors.New(Library + " cannot be loaded")
	// ErrNoSupport is what a binary without cgo answers in place of NVML.
	ErrNoSupport = errors.New("this binary was built without cgo")
	// ErrDenied says that the container's cgroup no longer lets it open NVIDIA's devices.
	ErrDenied = errors.New("share-proxy's container has lost its access to NVIDIA's devices")
	// ErrNoAnswer is for a caller that has stopped waiting.
	ErrNoAnswer = errors.New("no answer")
)

// Memory is in MiB. Reserved is the driver's own part of Total, and is neither free nor used.
type Memory struct{ Total, Reserved, Free, Used int64 }

// Usable is what pods can have of a card, or 0 if m is nil.
func (m *Memory) Usable() int64 {
	if m == nil {
		return 0
	}
	return m.Total - m.Reserved
}
