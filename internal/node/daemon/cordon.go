package daemon

import (
	"context"

	"github.com/share-proxy/share-proxy/internal/node/daemon/admission"
	"github.com/share-proxy/share-proxy/internal/node/input/cordoncopy"
)

// firstCordon is read before any device is offered: from the Node, or else from the copy.
func (d *daemon) firstCordon(ctx context.Context) []string {
	if d.agent == nil {
		return nil
	}
	entries, err := d.agent.ReadCordon(ctx)
	if err == nil {
		return entries
	}
	entries, err = cordoncopy.File{StateDir: d.StateDir}.Load()
	d.warnOfDamage(err)
	return entries
}

// cordonKeepingProxy is a proxy that also saves each cordon that it is given.
type cordonKeepingProxy struct {
	*admission.Proxy
	keeper *cordoncopy.Keeper
}

func (d *daemon) keepingCordon() cordonKeepingProxy {
	report := func(err error) { d.proxy.SetProblem("cordon", err) }
	return cordonKeepingProxy{Proxy: d.proxy, keeper: cordoncopy.NewKeeper(cordoncopy.File{StateDir: d.StateDir}, report)}
}

func (p cordonKeepingProxy) SetCordon(entries []string) {
	p.Proxy.SetCordon(entries)
	p.keeper.Keep(entries)
}
