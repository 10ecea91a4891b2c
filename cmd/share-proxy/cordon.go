package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/sidecar"
	"github.com/share-proxy/share-proxy/internal/util/statefile"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/internal/view/node"
)

// cordonCopy keeps the Node's cordon in the state directory, so that a proxy which starts during an
// API outage does not open a card that is out of service. Without that directory it keeps nothing.
type cordonCopy struct{ stateDir string }

// storedCordon is the file's format.
type storedCordon struct {
	Version int      `json:"version"`
	Entries []string `json:"entries"`
}

const cordonVersion = 1

func (c cordonCopy) path() string { return filepath.Join(c.stateDir, "cordon.json") }

func (c cordonCopy) load() ([]string, error) {
	if c.stateDir == "" {
		return nil, nil
	}
	stored, err := statefile.Read[storedCordon](c.path(), cordonVersion)
	if err != nil {
		return nil, fmt.Errorf("%s is ignored, so no card is cordoned until the Node has been read: %w", c.path(), err)
	}
	return stored.Entries, nil
}

func (c cordonCopy) save(entries []string) error {
	if have, err := c.load(); c.stateDir == "" || err == nil && slices.Equal(have, entries) {
		return nil
	}
	if err := statefile.Write(c.path(), storedCordon{Version: cordonVersion, Entries: entries}); err != nil {
		return fmt.Errorf("cannot save the cordon, so a restart during an API outage would lose it: %w; mount a writable directory of the node as --state-dir", err)
	}
	return nil
}

// firstCordon is read before any device is offered: from the Node, or else from the copy.
func (d *daemon) firstCordon(ctx context.Context, kept cordonCopy) []string {
	entries, err := d.agent.ReadCordon(ctx)
	if err == nil {
		return entries
	}
	if entries, err = kept.load(); err != nil {
		d.log.Warn("needs attention", "problem", err)
		d.warn(node.DamagedState, err.Error())
	}
	return entries
}

// cordonKeeper is a proxy that also saves each cordon that it is given.
type cordonKeeper struct {
	*sidecar.Sidecar
	kept cordonCopy
	// failed is rung when a cordon could not be saved.
	failed wait.Bell

	mu      sync.Mutex
	entries []string
}

// cordonRetry is the time between tries to save a cordon.
const cordonRetry = 2 * time.Second

func (k *cordonKeeper) SetCordon(entries []string) {
	k.Sidecar.SetCordon(entries)
	k.mu.Lock()
	k.entries = entries
	k.mu.Unlock()
	k.save()
}

func (k *cordonKeeper) save() {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.kept.save(k.entries)
	k.SetProblem("cordon", err)
	if err != nil {
		k.failed.Ring()
	}
}

// retry saves the latest cordon again after each failure, until ctx ends.
func (k *cordonKeeper) retry(ctx context.Context) {
	for {
		select {
		case <-k.failed:
		case <-ctx.Done():
			return
		}
		if wait.Sleep(ctx, cordonRetry) {
			k.save()
		}
	}
}
