package deviceplugin

import (
	"context"
	"path/filepath"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/share-proxy/share-proxy/internal/api"
)

// restartWatch tells when a kubelet makes its socket. It only shortens waits: without inotify,
// back-off finds the kubelet too.
type restartWatch struct {
	dir     string
	watcher *fsnotify.Watcher // nil if the node has no inotify instance left

	mu      sync.Mutex
	created chan struct{}
}

func newRestartWatch(dir string) *restartWatch {
	watcher, _ := fsnotify.NewWatcher()
	return &restartWatch{dir: dir, watcher: watcher, created: make(chan struct{})}
}

// next returns a channel that is closed at the next start of a kubelet.
func (w *restartWatch) next() <-chan struct{} {
	if w.watcher != nil {
		_ = w.watcher.Add(w.dir) // each time, since the directory may be new or not there yet
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.created
}

func (w *restartWatch) run(ctx context.Context) {
	if w.watcher == nil {
		return
	}
	defer func() { _ = w.watcher.Close() }()
	for {
		select {
		case e := <-w.watcher.Events:
			if !e.Has(fsnotify.Create) || filepath.Base(e.Name) != api.KubeletSocket {
				continue
			}
		case <-w.watcher.Errors: //nolint:errcheck // events were lost, perhaps that one
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		close(w.created)
		w.created = make(chan struct{})
		w.mu.Unlock()
	}
}
