package dra

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/share-proxy/share-proxy/internal/util/atomicfile"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The parts of the driver. A fault in any keeps it from preparing claims, and taints every device.
const (
	partServer  = "server"  // the kubelet can call it
	partDevices = "devices" // the published devices are saved
	partState   = "state"   // a claim can be saved
	partSpecs   = "specs"   // a CDI spec can be written
	partClaims  = "claims"  // a claim can be read
)

// noNewPods starts the text of each fault.
const noNewPods = "DRA takes no new pod"

// errRemount marks the one fault that this process cannot mend. Its mount keeps showing the directory that was deleted.
var errRemount = errors.New("the directory has been deleted on the node; the liveness probe restarts share-proxy's container to mount it again")

// Alive says why only a restart would help the driver.
func (f *FrontEnd) Alive() error {
	for _, fault := range f.core.Snapshot().DriverFaults {
		if errors.Is(fault, errRemount) {
			return fault
		}
	}
	return nil
}

// checkInterval is the time between the checks that no event has asked for.
func (f *FrontEnd) checkInterval() time.Duration { return 60 * f.Timing.Poll }

// checkDirs tries the directories that every claim is written to, until ctx ends. One claim's failure only
// asks for a check, since it may be that claim's own.
func (f *FrontEnd) checkDirs(ctx context.Context) {
	for {
		pause := f.checkInterval()
		for part, dir := range map[string]string{partState: f.store.Dir(), partSpecs: f.CDIDir} {
			fault := tryWriting(dir)
			f.core.SetDriverFault(part, fault)
			if fault != nil {
				pause = 2 * f.Timing.Poll
			}
		}
		if !wait.For(ctx, f.writeFailed, pause) {
			return
		}
	}
}

// tryWriting says why a directory takes no file of a claim's size.
func tryWriting(dir string) error {
	path := filepath.Join(dir, ".share-proxy-probe")
	if err := atomicfile.Write(path, make([]byte, 8<<10)); err != nil {
		return unwritable(dir, err)
	}
	_ = os.Remove(path) // the next try replaces it
	return nil
}

// unwritable words a failed write. It leaves out the file, so that one cause makes one problem.
func unwritable(dir string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: cannot write to %s: %w", noNewPods, dir, errRemount)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("%s: cannot write to %s: %w; mount a writable directory of the node there, or free some of its space", noNewPods, dir, err)
}
