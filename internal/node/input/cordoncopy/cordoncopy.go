// Package cordoncopy keeps the Node's cordon in the state directory, so that a proxy which starts
// during an API outage does not open a card that is out of service.
package cordoncopy

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/lib/statefile"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// retryAfter is the time between tries to save a cordon.
const retryAfter = 2 * time.Second

// File is the copy. Without a state directory it keeps nothing.
type File struct{ StateDir string }

func (f File) path() string { return filepath.Join(f.StateDir, "cordon.json") }

// Load returns the entries that were last saved.
func (f File) Load() ([]string, error) {
	if f.StateDir == "" {
		return nil, nil
	}
	stored, err := statefile.Read[cordon.Stored](f.path(), cordon.StoredVersion)
	if err != nil {
		return nil, fmt.Errorf("%s is ignored, so no card is cordoned until the Node has been read: %w", f.path(), err)
	}
	return stored.Entries, nil
}

func (f File) save(entries []string) error {
	if f.StateDir == "" {
		return nil
	}
	if saved, err := f.Load(); err == nil && slices.Equal(saved, entries) {
		return nil
	}
	if err := statefile.Write(f.path(), cordon.Stored{Version: cordon.StoredVersion, Entries: entries}); err != nil {
		return fmt.Errorf("cannot save the cordon, so a restart during an API outage would lose it: %w; "+
			"mount a writable directory of the node as --state-dir", err)
	}
	return nil
}

// Keeper saves each cordon that it is given, and tries again until that works.
type Keeper struct {
	file   File
	report func(error)
	failed wait.Bell

	mu      sync.Mutex
	entries []string
}

// NewKeeper returns a keeper that tells report the outcome of each try.
func NewKeeper(file File, report func(error)) *Keeper {
	return &Keeper{file: file, report: report, failed: wait.NewBell()}
}

// Keep returns after the first try.
func (k *Keeper) Keep(entries []string) {
	k.mu.Lock()
	k.entries = entries
	k.mu.Unlock()
	k.save()
}

func (k *Keeper) save() {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.file.save(k.entries)
	k.report(err)
	if err != nil {
		k.failed.Ring()
	}
}

// Run saves the latest cordon again after each failure, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for {
		select {
		case <-k.failed:
		case <-ctx.Done():
			return
		}
		if wait.Sleep(ctx, retryAfter) {
			k.save()
		}
	}
}
