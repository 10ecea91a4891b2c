package describe

import (
	"fmt"
	"strings"

	"github.com/share-proxy/share-proxy/config"
)

// ConfigNotes are the notes that hold on any node.
func ConfigNotes(cfg *config.Config) []string {
	return append(WarningNotes(cfg), VendorKeyNotes(cfg)...)
}

// WarningNotes has a note for each of the config's warnings.
func WarningNotes(cfg *config.Config) (notes []string) {
	for _, warning := range cfg.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	return notes
}

// VendorKeyNotes names the keys of NVIDIA's format that only NVIDIA's plugin acts on.
func VendorKeyNotes(cfg *config.Config) []string {
	if len(cfg.VendorKeys) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("share-proxy does not act on %s; those settings belong in the config of NVIDIA's plugin",
		strings.Join(cfg.VendorKeys, ", "))}
}
