//go:build !linux

package enforce

import (
	"errors"

	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// Kill needs Linux.
func Kill(proc.ID, string) error { return errors.ErrUnsupported }

func maySignal(int) error { return errors.ErrUnsupported }
