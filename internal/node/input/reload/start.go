package reload

import (
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/config"
)

// Start is the config that a proxy starts with.
type Start struct {
	Config *config.Config
	// Text is what it was read from, or nil for the built-in one.
	Text []byte
	// Refused says why that is not the file's, if so. Origin then says where it came from.
	Refused error
	Origin  string
	// Damaged says why the copy in the state directory is of no use, if so.
	Damaged error
}

// LoadFirst reads the config file, and falls back on the copy of the last good one.
func LoadFirst(path, stateDir string) (Start, error) {
	if path == "" {
		return Start{Config: config.Default()}, nil
	}
	cfg, text, refused := loadFile(path)
	if stateDir == "" {
		return Start{Config: cfg, Text: text}, refused
	}
	lastGood := LastGood{Dir: stateDir}
	copied, damaged := lastGood.Load()
	if refused == nil && copied.Config != nil {
		refused = CheckReplaces(copied.Config, cfg)
	}
	switch {
	case refused == nil:
		return Start{Config: cfg, Text: text, Damaged: damaged}, nil
	case copied.Config == nil:
		return Start{}, errors.Join(refused, damaged)
	}
	origin := fmt.Sprintf("the copy of %s in %s", copied.Saved.UTC().Format(time.RFC3339), lastGood.Path())
	return Start{Config: copied.Config, Text: copied.Text, Refused: refused, Origin: origin}, nil
}
