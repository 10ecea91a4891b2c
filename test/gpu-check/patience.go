//go:build linux

package main

import (
	"context"
	"fmt"
	"time"
)

func withPatience(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v, which -patience sets", patience))
}

// within calls on a new goroutine, as the proxy calls the driver. A call that hangs is left behind.
func within[T any](ctx context.Context, patience time.Duration, call func() (T, error)) (none T, _ error) {
	ctx, cancel := withPatience(ctx, patience)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
