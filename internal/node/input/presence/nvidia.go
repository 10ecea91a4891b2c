package presence

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/api"
)

// The two texts of [api.NVIDIAConfigFile]. The first changes nothing.
const (
	nvidiaDefaults = "version: v1\n"
	nvidiaWaits    = nvidiaDefaults + "flags: {failOnInitError: false}\n"
)

// ConfigureNVIDIA writes the config that NVIDIA's plugin reads when it starts. With idle set, the plugin waits
// when it finds no GPU. Otherwise it exits, and so is restarted until a late driver has come.
func ConfigureNVIDIA(vendorDir string, idle bool) error {
	text := nvidiaDefaults
	if idle {
		text = nvidiaWaits
	}
	path := filepath.Join(vendorDir, api.NVIDIAConfigFile)
	if old, _ := os.ReadFile(path); string(old) == text {
		return nil
	}
	// A plugin that reads it in mid-write finds it empty, which also changes nothing.
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		return fmt.Errorf("cannot write the config file of NVIDIA's plugin: %w; --vendor-dir must be writable", err)
	}
	return nil
}
