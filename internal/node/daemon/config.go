package daemon

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/input/reload"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
)

// configSubject is that of the problem that the config file is not the config in use.
const configSubject = "config"

func (d *daemon) reportFirstConfig(start reload.Start) {
	if start.Refused != nil {
		d.reportRefused("the last good config stays in use, from "+start.Origin, start.Refused)
	}
	d.logNotes(start.Config)
	if start.Text != nil {
		d.noteRevision(start.Text)
	}
}

// noteRevision gives the summary the revision of the config in use. That changes even if only a comment does.
func (d *daemon) noteRevision(text []byte) {
	revision := summary.ConfigRevision(text)
	before := d.configRevision.Swap(&revision)
	if d.agent != nil && before != nil && *before != revision {
		d.agent.RefreshSummary()
	}
}

// watchConfig follows the config file until ctx ends, and keeps a copy of each good version.
func (d *daemon) watchConfig(ctx context.Context, start reload.Start) {
	if d.ConfigPath == "" {
		return
	}
	if file, err := os.Stat(d.ConfigPath); err == nil && !file.Mode().IsRegular() {
		return // a pipe cannot be read twice
	}
	watcher := &reload.Watcher{
		Path:    d.ConfigPath,
		Current: start.Config,
		Refused: start.Refused,
		Apply:   d.proxy.SetConfig,
		Report:  d.reportReload,
		Keep:    d.keepConfig,
	}
	watcher.Run(ctx, d.Reloads)
}

func (d *daemon) keepConfig(text []byte) {
	d.noteRevision(text)
	if d.StateDir != "" {
		d.proxy.SetProblem("state", reload.LastGood{Dir: d.StateDir}.Save(text))
	}
}

func (d *daemon) reportReload(cfg *config.Config, err error) {
	if err != nil {
		d.reportRefused("the last good config stays in use", err)
		return
	}
	d.metrics.ObserveReload(nil)
	d.proxy.SetProblem(configSubject, nil)
	d.Log.Info("reloaded the config", "rules", len(cfg.Rules))
	d.logNotes(cfg)
}

func (d *daemon) reportRefused(effect string, cause error) {
	text := fmt.Sprintf("%s: %v", effect, cause)
	d.metrics.ObserveReload(cause)
	d.proxy.SetUrgentProblem(configSubject, text)
	d.warn(api.ReasonInvalidConfig, text)
}

func (d *daemon) logNotes(cfg *config.Config) {
	for _, note := range describe.VendorKeyNotes(cfg) {
		d.Log.Info("read NVIDIA's config format", "note", note)
	}
	for _, warning := range cfg.Warnings {
		d.Log.Warn("a part of the config has no effect", "warning", warning)
	}
	if len(cfg.Warnings) > 0 {
		d.warn(api.ReasonConfigWarning, strings.Join(cfg.Warnings, "\n"))
	}
}
