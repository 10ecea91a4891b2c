package dra

import (
	"context"
	"os"
	"path/filepath"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/util/refusal"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file keeps the claims' files in the runtime's CDI directory.

func specFile(uid string) string {
	return cdi.GenerateTransientSpecName(api.Driver, cdiClass, uid) + ".json"
}

// hasSpec is false after a reboot, which empties the directory.
func (f *FrontEnd) hasSpec(uid string) bool {
	_, err := os.Stat(filepath.Join(f.CDIDir, specFile(uid)))
	return err == nil
}

func (f *FrontEnd) writeSpec(uid string, spec *cdispec.Spec) error {
	if err := f.specs.WriteSpec(spec, specFile(uid)); err != nil {
		return refusal.New(replicas.ReplyClash,
			"cannot write the claim's CDI spec: %v; check the vendor's reply, and that %s is writable", err, f.CDIDir)
	}
	return nil
}

func (f *FrontEnd) removeSpec(uid string) error {
	if f.specs == nil { // the directory is not mounted
		return nil
	}
	return f.specs.RemoveSpec(specFile(uid))
}

// keepSpecs writes again each spec of a prepared claim that has gone, until ctx ends. The runtime needs it at
// each start of a container, and the kubelet does not prepare the claim again for that.
func (f *FrontEnd) keepSpecs(ctx context.Context, removed wait.Bell) {
	for {
		for uid := range f.core.Snapshot().Pool.Claims {
			if !f.hasSpec(uid) {
				f.restoreSpec(uid)
			}
		}
		if !wait.For(ctx, removed, f.checkInterval()) {
			return
		}
	}
}

func (f *FrontEnd) restoreSpec(uid string) {
	defer f.turns.take(uid)()
	kept, _ := f.store.Claim(uid)
	if kept.Spec == nil || f.hasSpec(uid) {
		return
	}
	kept.SpecRestored = true
	err := f.store.SaveClaim(uid, kept)
	if err == nil {
		err = f.writeSpec(uid, kept.Spec)
	}
	if err != nil {
		f.Log.Warn("cannot restore the CDI spec of a prepared claim", "claim", kept.Claim.Name, "error", err)
		f.writeFailed.Ring()
		return
	}
	f.Log.Info("restored the CDI spec of a prepared claim", "claim", kept.Claim.Name)
}
