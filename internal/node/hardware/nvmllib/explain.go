package nvmllib

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Explain gives the cause and the fix for an error of this package, or of NVML.
func Explain(err error) error {
	switch {
	case errors.Is(err, ErrNoLibrary):
		return errors.New("NVML's library, " + Library + ", is not in share-proxy's container; " +
			"run it with NVIDIA's container runtime, which adds it")
	case errors.Is(err, ErrNoSupport):
		return errors.New("NVML cannot be used by a binary built without cgo; build share-proxy with a C compiler")
	case errors.Is(err, ErrNoAnswer):
		return errors.New("NVML has not answered; if that lasts, check the driver with nvidia-smi")
	case errors.Is(err, ErrDenied):
		return fmt.Errorf("%w, as after systemctl daemon-reload under the container toolkit's legacy mode; "+
			"restart this container by deleting its pod, and use CDI so that it does not happen again", ErrDenied)
	}
	return fmt.Errorf("NVML fails (%w); check the driver with nvidia-smi", err)
}

// controlDevice is the first device that NVML opens.
const controlDevice = "/dev/nvidiactl"

// whyInitFailed tells a container that has lost its devices, for which NVML only says "Unknown Error",
// from a fault of the driver. A cgroup refuses a device with EPERM, and file modes with EACCES.
func whyInitFailed(ret error, open func(name string) (*os.File, error)) error {
	file, err := open(controlDevice)
	if errors.Is(err, syscall.EPERM) {
		return ErrDenied
	}
	if err == nil {
		_ = file.Close()
	}
	return fmt.Errorf("start NVML: %w", ret)
}
