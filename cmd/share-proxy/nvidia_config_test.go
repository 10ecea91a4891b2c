package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/input/presence"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// The vendor's container starts once that probe passes, and fails without the file.
func TestNVIDIAsPluginHasItsDefaultsByTheStartupProbe(t *testing.T) {
	for name, wasIdle := range map[string]bool{"in a new pod": false, "after an idle proxy": true} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			if wasIdle {
				testkit.Must(t, os.MkdirAll(h.vendorDir(), 0o750))
				testkit.Must(t, presence.ConfigureNVIDIA(h.vendorDir(), true))
			}
			h.run(shareFour)
			h.get("/startupz", http.StatusOK)
			text, err := os.ReadFile(filepath.Join(h.vendorDir(), api.NVIDIAConfigFile))
			if err != nil || string(text) != "version: v1\n" {
				t.Errorf("the file has %q, %v", text, err)
			}
		})
	}
}
