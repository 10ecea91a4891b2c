package faults

import (
	"fmt"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/lib/statefile"
)

const fileVersion = 1

// stored is the file's format.
type stored struct {
	Version int      `json:"version"`
	Faults  []record `json:"faults"`
}

// file keeps the records in the state directory. Without that directory it keeps nothing.
type file struct{ stateDir string }

func (f file) path() string { return filepath.Join(f.stateDir, "faults.json") }

func (f file) load() ([]record, error) {
	if f.stateDir == "" {
		return nil, nil
	}
	content, err := statefile.Read[stored](f.path(), fileVersion)
	if err != nil {
		return nil, fmt.Errorf("%s is ignored, so the cards' earlier faults are forgotten: %w; the next fault replaces it", f.path(), err)
	}
	return content.Faults, nil
}

// save waits for the disk, since a faulty card often takes the machine down with it.
func (f file) save(records []record) error {
	if f.stateDir == "" {
		return nil
	}
	if err := statefile.Write(f.path(), stored{Version: fileVersion, Faults: records}); err != nil {
		return fmt.Errorf("cannot save which cards were faulty, so a restart would forget that: %w; mount a writable directory of the node as --state-dir", err)
	}
	return nil
}
