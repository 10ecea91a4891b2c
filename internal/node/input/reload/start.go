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
	// Refused says why that is not the file's, if so. Origin then says where it came from.
	Refused error
	Origin  string
	// Damaged says why the copy in the state directory is of no use, if so.
	Damaged error
}

// LoadFirst reads the config file, and falls back on the copy of the last good one.
func LoadFirst(path, stateDir string) (Start, error) {
	cfg, refused := Load(path)
	if stateDir == "" || path == "" {
		return Start{Config: cfg}, refused
	}
	lastGood := LastGood{Dir: stateDir}
	copied, saved, damaged := lastGood.Load()
	if refused == nil && copied != nil {
		refused = CheckReplaces(copied, cfg)
	}
	switch {
	case refused == nil:
		return Start{Config: cfg, Damaged: damaged}, nil
	case copied == nil:
		return Start{}, errors.Join(refused, damaged)
	}
	origin := fmt.Sprintf("the copy of %s in %s", saved.UTC().Format(time.RFC3339), lastGood.Path())
	return Start{Config: copied, Refused: refused, Origin: origin}, nil
}
