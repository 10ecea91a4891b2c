package kube

import (
	"context"
	"sync"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
)

// This file reads the whole cluster, for making room.

// eventSource is the component that the plugin's Events name.
const eventSource = "kubectl-share-proxy"

// Inventory lists the cluster once. If any kind may not be listed, it fails before it has read a long list.
func (c *Client) Inventory(ctx context.Context) (*inventory.Cluster, error) {
	watcher, err := c.newWatcher(ctx)
	if err != nil {
		return nil, err
	}
	return watcher.All(ctx)
}

// Watch returns once the executor has a copy of the cluster, which stays up to date until stop is called.
func (c *Client) Watch(ctx context.Context) (_ *reserving.Executor, stop func(), _ error) {
	watcher, err := c.newWatcher(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := watcher.CheckWatch(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { watcher.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	if err := watcher.AwaitSync(ctx); err != nil {
		stop()
		return nil, nil, err
	}
	return &reserving.Executor{Core: c.core, Inventory: watcher, Events: events.NewRecorder(c.core, eventSource)}, stop, nil
}

// newWatcher checks the right to list each kind, and watches nothing yet.
func (c *Client) newWatcher(ctx context.Context) (*inventory.Watcher, error) {
	reader, err := inventory.NewReader(c.config)
	if err != nil {
		return nil, err
	}
	return inventory.NewWatcher(ctx, reader)
}
