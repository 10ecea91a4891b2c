// Package proxy plays the kubelet to vendors' device plugins, and a device plugin to the kubelet.
// It owns the sockets and the clocks; packages rename and replicas make the decisions.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/holds"
	"github.com/share-proxy/share-proxy/internal/units"
	"github.com/share-proxy/share-proxy/internal/util/counts"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Options say where the proxy finds its peers.
type Options struct {
	// KubeletDir is the kubelet's device plugin directory.
	KubeletDir string
	// PodResourcesSocket is where the kubelet serves the PodResources API.
	PodResourcesSocket string
	// VendorDir is where vendors register. Start deletes the sockets in it.
	VendorDir string
	// VendorEndpointDir is where vendors serve. It defaults to VendorDir.
	VendorEndpointDir string
	// Labels are the node's. While they are nil, rules that need them withhold their devices.
	Labels map[string]string
	// Log defaults to slog.Default.
	Log *slog.Logger
	// OnCall, if set, is told of each finished call from the kubelet. It must not block.
	OnCall func(Call)
}

// Call is a finished GetPreferredAllocation, Allocate or PreStartContainer.
type Call struct {
	Method, Name string
	Duration     time.Duration
	// Refusal is set if the call failed.
	Refusal *replicas.Refusal
	// Replayed is set if kept replies stood in for an absent vendor.
	Replayed bool
}

// timing holds the waits that tests shorten.
type timing struct {
	vendorCall time.Duration // the deadline of an Allocate at the vendor
	preference time.Duration // of a preference, which is only a hint
	grace      time.Duration // how long an absent vendor's shared devices stay listed
	poll       time.Duration // between reads of the holds, and the kubelet's time to record a grant
	sticky     time.Duration // how long a device stays advertised after a memory grant
	settle     time.Duration // the kubelet's time to take in a list, or the end of a stream
	report     time.Duration // how long a problem lasts before it is logged
}

var defaultTiming = timing{
	vendorCall: 10 * time.Second,
	preference: 2 * time.Second,
	grace:      time.Minute,
	poll:       time.Second,
	sticky:     500 * time.Millisecond,
	settle:     100 * time.Millisecond,
	report:     time.Second,
}

// Proxy is a running proxy. Its methods may be called from any goroutine.
type Proxy struct {
	opts   Options
	timing timing
	log    *slog.Logger

	store    *store
	registry *registry
	reader   *holdReader
	// stale is rung when the holds should be read ahead of their time.
	stale wait.Bell

	ctx          context.Context // ends when the vendor side stops
	stopVendors  context.CancelFunc
	stopOutlets  context.CancelFunc
	outletsDone  chan struct{}
	vendorWorker sync.WaitGroup
	closeOnce    sync.Once
}

// Start serves the vendors' side at once, and the kubelet's as soon as there is something to list.
// Peers may start and restart in any order.
func Start(cfg *config.Config, opts Options) (*Proxy, error) {
	return start(cfg, opts, defaultTiming)
}

func start(cfg *config.Config, opts Options, t timing) (*Proxy, error) {
	if opts.KubeletDir == "" || opts.VendorDir == "" || opts.PodResourcesSocket == "" {
		return nil, errors.New("the kubelet's directory, the vendor directory and the PodResources socket must all be given")
	}
	opts.VendorEndpointDir = cmp.Or(opts.VendorEndpointDir, opts.VendorDir)
	p := &Proxy{
		opts: opts, timing: t, log: cmp.Or(opts.Log, slog.Default()),
		store:       newStore(cfg, maps.Clone(opts.Labels), t),
		reader:      newHoldReader(holds.NewReader(opts.PodResourcesSocket, opts.KubeletDir)),
		stale:       wait.NewBell(),
		outletsDone: make(chan struct{}),
	}
	var err error
	if p.registry, err = listenForVendors(opts); err != nil {
		return nil, err
	}
	p.ctx, p.stopVendors = context.WithCancel(context.Background())
	outlets, stop := context.WithCancel(p.ctx)
	p.stopOutlets = stop
	p.vendorWorker.Go(func() { p.registry.serve(p) })
	p.vendorWorker.Go(p.pollHolds)
	p.vendorWorker.Go(p.reportProblems)
	go func() {
		defer close(p.outletsDone)
		p.runOutlets(outlets)
	}()
	p.log.Info("waiting for vendors", "socket", p.registry.path)
	return p, nil
}

// Close stops the proxy, removes its sockets and waits for its goroutines. Running pods keep their devices.
func (p *Proxy) Close() {
	p.closeOnce.Do(func() {
		p.stopOutlets()
		<-p.outletsDone
		p.stopVendors()
		p.registry.close()
		p.vendorWorker.Wait()
		p.reader.Close()
	})
}

// SetConfig applies a new config. Names that it does not change are not disturbed.
// It refuses one that changes the memory unit of a name that pods hold, and keeps the old one.
func (p *Proxy) SetConfig(cfg *config.Config) (err error) {
	p.store.changeInputs(func(s *state) {
		labels, _ := counts.Keep(cfg.Rules, s.nodeLabels, s.labels)
		if err = units.Check(s.plan, rename.Assign(cfg.Rules, labels, s.devices())); err == nil {
			s.config = cfg
		}
	})
	return err
}

// SetLabels gives the node's labels.
func (p *Proxy) SetLabels(labels map[string]string) {
	copied := map[string]string{}
	maps.Copy(copied, labels)
	p.store.changeInputs(func(s *state) { s.nodeLabels = copied })
}

// SetFacts gives what is known about the hardware, by the vendors' IDs.
func (p *Proxy) SetFacts(facts map[string]rename.Facts) {
	facts = maps.Clone(facts)
	p.store.changeInputs(func(s *state) { s.facts = facts })
}
