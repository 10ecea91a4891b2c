package nvmllib

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAContainerThatHasLostItsDevicesIsToldToRestart(t *testing.T) {
	for errno, want := range map[syscall.Errno]string{
		syscall.EPERM:  "restart this container by deleting its pod, and use CDI",
		syscall.ENOENT: "NVML fails (start NVML: unknown error); check the driver with nvidia-smi",
	} {
		open := func(name string) (*os.File, error) { return nil, &fs.PathError{Op: "open", Path: name, Err: errno} }
		if got := Explain(whyInitFailed(errors.New("unknown error"), open)).Error(); !strings.Contains(got, want) {
			t.Errorf("with %v the advice is %q, want %q", errno, got, want)
		}
	}
}
