//go:build !cgo || !linux

package meter

import "github.com/share-proxy/share-proxy/internal/node/hardware/nvmllib"

// ReadNVML needs cgo.
func ReadNVML(string, Query) (Readings, error) { return nil, nvmllib.ErrNoSupport }
