package reload

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/atomicfile"
	"github.com/share-proxy/share-proxy/internal/lib/strictyaml"
)

// The copy is one line, with the format's version and the SHA-256 of the rest, and then the config's own bytes.
const (
	lastGoodName  = "last-good-config"
	headerStart   = "# share-proxy last-good-config "
	headerVersion = headerStart + "v1 "
	maxCopySize   = strictyaml.MaxSize + 256
)

// LastGood is the copy of the last good config in a state directory. It outlives the proxy's pod.
type LastGood struct{ Dir string }

// Path is the copy's file.
func (l LastGood) Path() string { return filepath.Join(l.Dir, lastGoodName) }

func withHeader(text []byte) []byte {
	return append(fmt.Appendf(nil, "%ssha256:%x\n", headerVersion, sha256.Sum256(text)), text...)
}

// Copy is what [LastGood] has. Its Config is nil if there is none.
type Copy struct {
	Config *config.Config
	Text   []byte
	Saved  time.Time
}

// Load returns the copy.
func (l LastGood) Load() (Copy, error) {
	var cfg *config.Config
	data, saved, err := l.read()
	_, text, _ := bytes.Cut(data, []byte("\n"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Copy{}, nil
	case err != nil:
	case bytes.HasPrefix(data, []byte(headerStart)) && !bytes.HasPrefix(data, []byte(headerVersion)):
		err = errors.New("it has the format of another release")
	case !bytes.Equal(data, withHeader(text)):
		err = errors.New("it is damaged, or was edited")
	default:
		cfg, err = config.Parse(text)
	}
	if err != nil {
		return Copy{}, fmt.Errorf("the copy of the last good config in %s is ignored, "+
			"and the next good config replaces it: %w", l.Path(), err)
	}
	return Copy{Config: cfg, Text: text, Saved: saved}, nil
}

func (l LastGood) read() (data []byte, saved time.Time, err error) {
	info, err := os.Stat(l.Path())
	if err != nil {
		return nil, saved, err
	}
	if !info.Mode().IsRegular() {
		return nil, saved, errors.New("it is not a plain file")
	}
	file, err := os.Open(l.Path())
	if err != nil {
		return nil, saved, err
	}
	defer func() { _ = file.Close() }()
	data, err = io.ReadAll(io.LimitReader(file, maxCopySize))
	return data, info.ModTime(), err
}

// Save makes text the copy, unless it is that already. A crash leaves the old copy or the new one.
func (l LastGood) Save(text []byte) error {
	data := withHeader(text)
	if old, _, err := l.read(); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := atomicfile.WriteDurably(l.Path(), data); err != nil {
		return fmt.Errorf("cannot save the config in --state-dir, so a restart after a bad edit would find no current copy: %w; "+
			"mount a writable directory of the node there", err)
	}
	return nil
}
