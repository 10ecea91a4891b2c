package dra

import (
	"context"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// checkAccess reports when the driver cannot read claims from the API server, until ctx ends. An API server
// that does not answer is a fault only if the kubelet has just called, which shows that it answers others.
func (f *FrontEnd) checkAccess(ctx context.Context) {
	for suspected := false; ; {
		err := f.tryReadingClaims(ctx)
		if kubeapi.Denied(err) || err != nil && suspected {
			f.awaitAccess(ctx, err)
		}
		select {
		case <-f.readFailed:
			suspected = true
		case <-time.After(f.checkInterval()):
			suspected = false
		case <-ctx.Done():
			return
		}
	}
}

// tryReadingClaims asks nothing while the node has no device to publish.
func (f *FrontEnd) tryReadingClaims(ctx context.Context) error {
	if len(f.core.Snapshot().Pool.Entries) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.CallTimeout)
	defer cancel()
	return f.probeClaims(ctx)
}

// awaitAccess keeps pods off the node until claims can be read again. The taint may not get through either.
// The driver then leaves the kubelet, which deletes the slices of one that has been gone for 30 s. It comes
// back after that, so that pods can end.
func (f *FrontEnd) awaitAccess(ctx context.Context, err error) {
	defer f.core.SetDriverFault(partClaims, nil)
	taintDue := time.Now().Add(f.Timing.Register)
	var hasLeft bool
	for ; err != nil; err = f.tryReadingClaims(ctx) {
		f.core.SetDriverFault(partClaims, fmt.Errorf("%s: %w", noNewPods, err))
		if !hasLeft && time.Now().After(taintDue) && f.mayHaveOpenSlices(ctx) {
			f.Log.Warn("the slices cannot be tainted, so the DRA driver leaves the kubelet for a while to have them deleted")
			hasLeft = true
			absence, comeBack := context.WithTimeout(ctx, 45*f.Timing.Poll)
			defer comeBack()
			select {
			case f.absences <- absence.Done():
			case <-absence.Done():
			}
		}
		if !wait.Sleep(ctx, 2*f.Timing.Poll) {
			return
		}
	}
}

func (f *FrontEnd) mayHaveOpenSlices(ctx context.Context) bool {
	open, err := f.hasOpenSlices(ctx)
	return open || err != nil
}
