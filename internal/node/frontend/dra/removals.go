package dra

import (
	"context"
	"path/filepath"

	"github.com/fsnotify/fsnotify"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// removals rings when a socket or a CDI spec may have been taken away. It only shortens waits. The listeners
// also look by themselves now and then, so a node with no inotify instance left still works.
type removals struct {
	sockets, specs wait.Bell
	watcher        *fsnotify.Watcher // nil without inotify
}

func newRemovals(node Node) removals {
	r := removals{sockets: wait.NewBell(), specs: wait.NewBell()}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return r
	}
	r.watcher = watcher
	for _, dir := range []string{node.RegistryDir, node.PluginDir, node.CDIDir} {
		_ = watcher.Add(dir)
	}
	return r
}

func (r removals) run(ctx context.Context) {
	if r.watcher == nil {
		return
	}
	defer func() { _ = r.watcher.Close() }()
	for {
		select {
		case e := <-r.watcher.Events:
			if !e.Has(fsnotify.Remove | fsnotify.Rename) {
				continue
			}
			switch filepath.Ext(e.Name) {
			case ".sock":
				r.sockets.Ring()
			case ".json":
				r.specs.Ring()
			}
		case <-r.watcher.Errors: //nolint:errcheck // events were lost, perhaps of either kind
			r.sockets.Ring()
			r.specs.Ring()
		case <-ctx.Done():
			return
		}
	}
}
