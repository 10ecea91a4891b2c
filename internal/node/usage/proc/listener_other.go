//go:build !linux

package proc

import "errors"

// Listener needs Linux.
func Listener(string) (int, error) { return 0, errors.ErrUnsupported }
