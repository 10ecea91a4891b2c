package dra

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// This file has the names and the words under which the driver's parts report to the core.

// The parts of the driver. A fault in any keeps it from preparing claims, and taints every device.
const (
	partServer  = "server"  // the kubelet can call it
	partDevices = "devices" // the published devices are saved
	partState   = "state"   // a claim can be saved
	partSpecs   = "specs"   // a CDI spec can be written
	partClaims  = "claims"  // a claim can be read
)

// The subjects of the driver's problems. A problem taints nothing.
const (
	subjectDriver  = "dra"         // pods have claims, but the driver cannot run
	subjectDevices = "dra devices" // the file of the devices is damaged
	subjectOwner   = "dra owner"   // the Node cannot be read
	subjectSlices  = "dra slices"  // the slices cannot be written
	subjectSurvey  = "dra survey"  // the latest survey failed
	subjectClasses = "dra classes" // a DeviceClass is missing or wrong
)

func claimSubject(uid string) string { return "dra claim " + uid }

const (
	// noNewPods starts the text of each fault.
	noNewPods    = "DRA takes no new pod"
	fixManifests = "add the kustomize component dra, or set the chart's dra.enabled"
)

// errRemount marks the one fault that this process cannot mend. Its mount keeps showing the directory that was deleted.
var errRemount = errors.New("the directory has been deleted on the node; " +
	"the liveness probe restarts share-proxy's container to mount it again")

// checkInterval is the time between the checks that no event has asked for.
func checkInterval(t timing.Timing) time.Duration { return 60 * t.Poll }

// explainRequest adds the fix to a failed request to the API server. Task follows "cannot".
func explainRequest(task string, err error) error {
	if kubeapi.Denied(err) {
		return fmt.Errorf("cannot %s: %w; %s", task, err, fixManifests)
	}
	return fmt.Errorf("cannot %s: %w; check that the API server can be reached from this pod", task, err)
}

// explainWrite adds the fix to a failed write. It leaves out the file's name, so that one cause makes one problem.
func explainWrite(dir string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: cannot write to %s: %w", noNewPods, dir, errRemount)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("%s: cannot write to %s: %w; mount a writable directory of the node there, or free some of its space",
		noNewPods, dir, err)
}
