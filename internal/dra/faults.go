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
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The parts of the driver. A fault in any keeps it from preparing claims, and taints every device.
const (
	partServer  = "server"  // the kubelet can call it
	partDevices = "devices" // the published devices are saved
	partState   = "state"   // a claim can be saved
	partSpecs   = "specs"   // a CDI spec can be written
	partClaims  = "claims"  // a claim may be read
)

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

// check tries what every claim needs, until ctx ends. One claim's failure only asks for a check, since it
// may be that claim's own.
func (f *FrontEnd) check(ctx context.Context) {
	for {
		pause := f.checkInterval()
		for part, fault := range map[string]error{
			partState: tryWriting(f.store.dir), partSpecs: tryWriting(f.CDIDir), partClaims: f.tryReadingClaims(ctx),
		} {
			f.core.SetDriverFault(part, fault)
			if fault != nil {
				pause = 2 * f.Timing.Poll
			}
		}
		if !wait.For(ctx, f.checkDue, pause) {
			return
		}
	}
}

// tryReadingClaims takes only a denial for a fault. While the API server is away, no taint could be written either.
func (f *FrontEnd) tryReadingClaims(ctx context.Context) error {
	if len(f.core.Snapshot().Published.Offered) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	if err := f.probeClaims(ctx); kubeapi.Denied(err) {
		return fmt.Errorf("%s: %w", noNewPods, err)
	}
	return nil
}

const noNewPods = "DRA takes no new pod"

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
