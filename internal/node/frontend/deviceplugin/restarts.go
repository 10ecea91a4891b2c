package deviceplugin

import (
	"context"
	"path/filepath"

	"github.com/fsnotify/fsnotify"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// restartWatch tells when a kubelet makes its socket. It only shortens waits: without inotify,
// back-off finds the kubelet too.
type restartWatch struct {
	dir     string
	watcher *fsnotify.Watcher // nil if the node has no inotify instance left
	created wait.Broadcast
}

func newRestartWatch(dir string) *restartWatch {
	watcher, _ := fsnotify.NewWatcher()
	return &restartWatch{dir: dir, watcher: watcher}
}

// next returns a channel that is closed at the next start of a kubelet.
func (w *restartWatch) next() <-chan struct{} {
	if w.watcher != nil {
		_ = w.watcher.Add(w.dir) // each time, since the directory may be new or not there yet
	}
	return w.created.Next()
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
		w.created.Notify()
	}
}
