package claimspec

import (
	"fmt"
	"os"
	"path/filepath"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/refusal"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Dir is the directory in which the runtime looks for specs. It has one file for each claim.
type Dir struct {
	path  string
	cache *cdi.Cache
}

// OpenDir does not watch the directory.
func OpenDir(path string) (*Dir, error) {
	cache, err := cdi.NewCache(cdi.WithSpecDirs(path), cdi.WithAutoRefresh(false))
	if err != nil {
		return nil, fmt.Errorf("cannot use %s for CDI specs: %w", path, err)
	}
	return &Dir{path: path, cache: cache}, nil
}

// Has reports whether a claim's spec is there. A reboot empties the directory.
func (d *Dir) Has(uid string) bool {
	_, err := os.Stat(filepath.Join(d.path, fileName(uid)))
	return err == nil
}

// Write fails with a refusal.
func (d *Dir) Write(uid string, spec *cdispec.Spec) error {
	if err := d.cache.WriteSpec(spec, fileName(uid)); err != nil {
		return refusal.New(replicas.ReplyClash,
			"cannot write the claim's CDI spec: %v; check the vendor's reply, and that %s is writable", err, d.path)
	}
	return nil
}

// Remove also succeeds for a claim that has no spec.
func (d *Dir) Remove(uid string) error { return d.cache.RemoveSpec(fileName(uid)) }

func fileName(uid string) string {
	return cdi.GenerateTransientSpecName(api.Driver, cdiClass, uid) + ".json"
}
