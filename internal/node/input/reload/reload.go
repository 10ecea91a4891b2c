// Package reload keeps a running proxy on the last good version of its config file.
package reload

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
)

// Load reads the config at path. An empty path gives the default.
func Load(path string) (*config.Config, error) {
	if path == "" {
		return config.Default(), nil
	}
	cfg, _, err := loadFile(path)
	return cfg, err
}

func loadFile(path string) (cfg *config.Config, text []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the config: %w; check --config, and that the ConfigMap has a key of that name", err)
	}
	defer func() { _ = file.Close() }()
	return read(path, file)
}

// Read parses the config that r holds, and calls it name in an error.
func Read(name string, r io.Reader) (*config.Config, error) {
	cfg, _, err := read(name, r)
	return cfg, err
}

func read(name string, r io.Reader) (cfg *config.Config, text []byte, err error) {
	text, err = strictyaml.ReadLimited(r)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; --config must name a file", err)
	}
	cfg, err = config.Parse(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is not a valid config:\n%w", name, err)
	}
	return cfg, text, nil
}

const (
	// quiet is how long a file must be left alone, so that half of a save is not taken for the whole.
	quiet = 100 * time.Millisecond
	// recheck finds what inotify missed, and tries again a config that the proxy could not take yet.
	recheck = 10 * time.Second
)

// Watcher reloads a config file.
type Watcher struct {
	Path string
	// Current is the config in use when Run starts.
	Current *config.Config
	// Refused says why the file was not taken, if Current came from elsewhere. It is not reported again.
	Refused error
	// Apply hands a changed config to the proxy, which may refuse it.
	Apply func(*config.Config) error
	// Report is told of each new outcome: the config now in use, or why the file was not taken.
	Report func(*config.Config, error)
	// Keep is given the file's text whenever that is found to be the config in use.
	Keep func(text []byte)
}

// Run reloads at every change of the file and every signal, until ctx ends.
func (w *Watcher) Run(ctx context.Context, signals <-chan os.Signal) {
	var events <-chan fsnotify.Event
	var lost <-chan error
	watch := func() {}
	watcher, err := fsnotify.NewWatcher()
	if err == nil { // without inotify, the timer alone finds changes
		defer func() { _ = watcher.Close() }()
		events = watcher.Events
		lost = watcher.Errors
		// Editors and the kubelet replace the file, so its directory is watched. A watch on the
		// file itself follows a link to another directory, and must be renewed after a replacement.
		watch = func() {
			_ = watcher.Add(filepath.Dir(w.Path))
			_ = watcher.Add(w.Path)
		}
	}
	timer := time.NewTimer(0) // the file may have changed since it was first read
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-events:
			// The kubelet updates a ConfigMap volume by swapping the link ..data.
			if name := filepath.Base(e.Name); name == filepath.Base(w.Path) || strings.HasPrefix(name, "..") {
				timer.Reset(quiet)
			}
		case <-lost: //nolint:errcheck // whatever was lost, the file is read again
			timer.Reset(quiet)
		case <-signals:
			w.reload(true)
		case <-timer.C:
			watch()
			w.reload(false)
			timer.Reset(recheck)
		}
	}
}

// reload reads the file and applies it if it has changed. It reports only news, unless a signal asked for it.
func (w *Watcher) reload(asked bool) {
	cfg, text, err := loadFile(w.Path)
	changed := err == nil && !reflect.DeepEqual(cfg, w.Current)
	if changed {
		err = w.replace(cfg)
	}
	if err == nil {
		w.Current = cfg
		w.Keep(text)
	}
	applied := changed && err == nil
	if asked || applied || !sameMistake(err, w.Refused) {
		w.Report(w.Current, err)
	}
	w.Refused = err
}

func (w *Watcher) replace(cfg *config.Config) error {
	if err := CheckReplaces(w.Current, cfg); err != nil {
		return err
	}
	return w.Apply(cfg)
}

// sameMistake keeps a mistake from being reported at every read. Each read makes a new error value,
// so the text that the admin has already seen is the mistake's only identity.
func sameMistake(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}
