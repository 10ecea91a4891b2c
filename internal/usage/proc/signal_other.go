//go:build !linux

package proc

import "errors"

// Kill needs Linux.
func (FS) Kill(ID, string) error { return errors.ErrUnsupported }

// MaySignal needs Linux.
func (FS) MaySignal(int) error { return errors.ErrUnsupported }

// Listener needs Linux.
func Listener(string) (int, error) { return 0, errors.ErrUnsupported }
