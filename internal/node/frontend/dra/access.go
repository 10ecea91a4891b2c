package dra

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// accessChecker reports a fault while the driver cannot read claims from the API server.
type accessChecker struct {
	core      *core.Core
	apiServer *apiServer
	timing    timing.Timing
	log       *slog.Logger
	// readFailed is rung when the kubelet has asked for a claim that could not be read.
	readFailed wait.Bell
	// absences asks the registrar to take the driver away from the kubelet.
	absences chan absence
}

// absence is a time that the driver stays away from the kubelet. The channel is closed at its end.
type absence <-chan struct{}

func newAccessChecker(c *core.Core, apiServer *apiServer, opts Options) *accessChecker {
	return &accessChecker{
		core:       c,
		apiServer:  apiServer,
		timing:     opts.Timing,
		log:        opts.Log,
		readFailed: wait.NewBell(),
		absences:   make(chan absence),
	}
}

// run checks until ctx ends. An API server that does not answer is a fault only if the kubelet has just
// called, which shows that it answers others.
func (c *accessChecker) run(ctx context.Context) {
	kubeletCalled := false
	for {
		err := c.tryReadingClaims(ctx)
		if kubeapi.Denied(err) || (err != nil && kubeletCalled) {
			c.awaitAccess(ctx, err)
		}
		select {
		case <-c.readFailed:
			kubeletCalled = true
		case <-time.After(checkInterval(c.timing)):
			kubeletCalled = false
		case <-ctx.Done():
			return
		}
	}
}

// tryReadingClaims asks nothing while the node has no device to publish.
func (c *accessChecker) tryReadingClaims(ctx context.Context) error {
	if len(c.core.Snapshot().Pool.Entries) == 0 {
		return nil
	}
	return c.apiServer.probeClaims(ctx)
}

// awaitAccess keeps pods off the node until claims can be read again. The taint may not get through either.
// The driver then leaves the kubelet, which deletes the slices of one that has been gone for 30 s. It comes
// back after that, so that pods can end.
func (c *accessChecker) awaitAccess(ctx context.Context, err error) {
	defer c.core.SetDriverFault(partClaims, nil)
	taintDue := time.Now().Add(c.timing.Register)
	hasLeft := false
	for err != nil {
		c.core.SetDriverFault(partClaims, fmt.Errorf("%s: %w", noNewPods, err))
		if !hasLeft && time.Now().After(taintDue) && c.mayHaveOpenSlices(ctx) {
			c.log.Warn("the slices cannot be tainted, so the DRA driver leaves the kubelet for a while to have them deleted")
			hasLeft = true
			away, comeBack := context.WithTimeout(ctx, 45*c.timing.Poll)
			defer comeBack() // early, if claims can be read before that
			select {
			case c.absences <- away.Done():
			case <-away.Done():
			}
		}
		if !wait.Sleep(ctx, 2*c.timing.Poll) {
			return
		}
		err = c.tryReadingClaims(ctx)
	}
}

func (c *accessChecker) mayHaveOpenSlices(ctx context.Context) bool {
	open, err := c.apiServer.hasOpenSlices(ctx)
	return open || err != nil
}
