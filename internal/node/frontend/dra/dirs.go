package dra

import (
	"context"
	"os"
	"path/filepath"

	"github.com/share-proxy/share-proxy/internal/lib/atomicfile"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// dirChecker reports a fault while a directory that every claim is written to takes no file.
type dirChecker struct {
	core *core.Core
	// dirs are by the part of the driver that needs them.
	dirs   map[string]string
	timing timing.Timing
	// writeFailed asks for a check. One claim's failure is no fault yet, since its cause may be that claim.
	writeFailed wait.Bell
}

// run checks until ctx ends.
func (c dirChecker) run(ctx context.Context) {
	for {
		pause := checkInterval(c.timing)
		for part, dir := range c.dirs {
			fault := tryWriting(dir)
			c.core.SetDriverFault(part, fault)
			if fault != nil {
				pause = 2 * c.timing.Poll
			}
		}
		if !wait.For(ctx, c.writeFailed, pause) {
			return
		}
	}
}

// tryWriting says why a directory takes no file of a claim's size.
func tryWriting(dir string) error {
	path := filepath.Join(dir, ".share-proxy-probe")
	if err := atomicfile.Write(path, make([]byte, 8<<10)); err != nil {
		return explainWrite(dir, err)
	}
	_ = os.Remove(path) // the next try replaces it
	return nil
}
