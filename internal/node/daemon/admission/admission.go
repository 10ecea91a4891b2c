// Package admission connects the parts that admit pods: the core, the vendors' side and the two front ends.
// It has the tests of those parts together.
package admission

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/enforce/dmem"
	"github.com/share-proxy/share-proxy/internal/node/frontend/deviceplugin"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/report/problems"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/internal/node/upstream"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Options are those of package proxy, which documents them, and a few more.
type Options struct {
	KubeletDir, PodResourcesSocket string
	VendorDir, VendorEndpointDir   string
	Labels                         map[string]string
	Log                            *slog.Logger
	OnCall                         func(core.Call)

	// Cordon is in force from the start.
	Cordon []string
	// Pods is nil if there is no Pod watch.
	Pods core.PodWatch
	// DRA is the zero value if there is no API server.
	DRA dra.Node
	// Cgroups is empty if the node's cgroup tree is not mounted.
	Cgroups cgroup.Tree
	// CannotKill is as in [core.Inputs].
	CannotKill string
	// NoGPU reports whether the node is known to have no GPU for the pod's plugins. It may be nil.
	NoGPU func() bool
	// Timing defaults to timing.Default.
	Timing timing.Timing
}

// Inputs are the methods of [core.Core] by which the rest of the daemon feeds it. Only the parts that
// admit pods may use the others.
type Inputs interface {
	SetConfig(*config.Config) error
	SetLabels(map[string]string)
	SetCordon(entries []string)
	SetFacts(facts map[string]rename.Facts, whyNot string)
	SetProblem(subject string, err error)
	SetChangingProblem(subject string, err error)
	SetUrgentProblem(subject, text string)
}

// Proxy is those parts, running. Its methods may be called from any goroutine.
type Proxy struct {
	Inputs
	core     *core.Core
	vendors  *upstream.Vendors
	frontEnd *deviceplugin.FrontEnd
	driver   *dra.FrontEnd
	noGPU    func() bool
	close    func()
}

// Start serves the vendors' side at once, and the kubelet's as soon as there is something to list.
func Start(cfg *config.Config, opts Options) (*Proxy, error) {
	if opts.KubeletDir == "" || opts.VendorDir == "" || opts.PodResourcesSocket == "" {
		return nil, errors.New("the kubelet's directory, the vendor directory and the PodResources socket must all be given")
	}
	log := cmp.Or(opts.Log, slog.Default())
	waits := cmp.Or(opts.Timing, timing.Default())
	state := core.New(cfg, opts.Labels, waits.Sticky)
	p := &Proxy{Inputs: state, core: state, noGPU: opts.NoGPU}
	p.SetCordon(opts.Cordon)
	state.SetCannotKill(opts.CannotKill)
	limits := &dmem.Setter{Core: state, Cgroups: opts.Cgroups, Pods: opts.Pods}
	p.frontEnd = deviceplugin.New(p.core, deviceplugin.Options{
		KubeletDir:         opts.KubeletDir,
		PodResourcesSocket: opts.PodResourcesSocket,
		Pods:               opts.Pods,
		SetLimits:          limits.Set,
		OnCall:             opts.OnCall,
		Timing:             waits,
		Log:                log,
	})
	p.driver = dra.New(p.core, dra.Options{Node: opts.DRA, SetLimits: limits.Set, OnCall: opts.OnCall, Timing: waits, Log: log})
	var err error
	p.vendors, err = upstream.Start(p.core, upstream.Options{
		Dir:         opts.VendorDir,
		EndpointDir: cmp.Or(opts.VendorEndpointDir, opts.VendorDir),
		KubeletDir:  opts.KubeletDir,
		// Until now the plugin may have been handing out devices through the kubelet itself.
		BeforeStream: p.frontEnd.Holds.Refresh,
		Timing:       waits,
		Log:          log,
	})
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() { p.frontEnd.Run(ctx, p.vendors) })
	tasks.Go(func() { p.driver.Run(ctx, p.vendors) })
	tasks.Go(func() { problems.Log(ctx, p.Snapshot, log, waits.Report) })
	p.close = sync.OnceFunc(func() {
		// The kubelet's calls in flight still need the vendors.
		stop()
		tasks.Wait()
		p.vendors.Close()
		p.frontEnd.Holds.Close()
	})
	return p, nil
}

// Close stops the proxy, removes its sockets and waits for its goroutines.
func (p *Proxy) Close() { p.close() }

// Books is [core.Core.Books].
func (p *Proxy) Books(pods core.Pods) (core.Snapshot, core.Books) { return p.core.Books(pods) }

// Notes explains the holds that are kept for lack of evidence.
func (p *Proxy) Notes() []string { return p.frontEnd.Holds.Notes() }
