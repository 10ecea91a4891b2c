package presence

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/api"
)

// SetMarker makes or removes [api.NoNVIDIAMarker]. It writes nothing if the marker is as it should be.
func SetMarker(vendorDir string, present bool) error {
	path := filepath.Join(vendorDir, api.NoNVIDIAMarker)
	if !present {
		return os.RemoveAll(path)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return fmt.Errorf("cannot tell NVIDIA's container that the node has no GPU: %w; --vendor-dir must be writable", err)
	}
	return file.Close()
}
