// Package proxy plays the kubelet to vendors' device plugins, and a device plugin to the kubelet.
// Packages rename and replicas make its decisions.
package proxy

import (
	"log/slog"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/daemon/admission"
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

// Snapshot is the proxy at one moment. It is read-only.
type Snapshot struct {
	Config *config.Config
	// Labels are those that the rules were judged by; nil if none have been given.
	Labels map[string]string
	// BadLabels is set while a replicasLabel is not a valid count.
	BadLabels error
	Plan      *replicas.Plan
	// Vendors says for each vendor resource whether its plugin is connected and answers.
	Vendors map[string]bool
	// Admittable has an entry for each name that the kubelet watches: its healthy count, which
	// falls at once and rises only when the kubelet has had time to take in the list.
	Admittable map[string]int
	// Problems are sorted, each with its cause and fix.
	Problems []string
	// Changed is closed at the next change, except of holds that leave every list as it is.
	Changed <-chan struct{}
}

// Proxy is a running proxy. Its methods may be called from any goroutine.
// It uses no API server, so it learns from the kubelet alone what pods hold.
type Proxy struct{ inner *admission.Proxy }

// Start serves the vendors' side at once, and the kubelet's as soon as there is something to list.
// Peers may start and restart in any order.
func Start(cfg *config.Config, opts Options) (*Proxy, error) {
	innerOpts := admission.Options{
		KubeletDir:         opts.KubeletDir,
		PodResourcesSocket: opts.PodResourcesSocket,
		VendorDir:          opts.VendorDir,
		VendorEndpointDir:  opts.VendorEndpointDir,
		Labels:             opts.Labels,
		Log:                opts.Log,
		CannotKill:         "this program measures no pods; use share-proxy run",
	}
	if opts.OnCall != nil {
		innerOpts.OnCall = func(c core.Call) { opts.OnCall(Call(c)) }
	}
	s, err := admission.Start(cfg, innerOpts)
	if err != nil {
		return nil, err
	}
	return &Proxy{inner: s}, nil
}

// Close stops the proxy, removes its sockets and waits for its goroutines. Running pods keep their devices.
func (p *Proxy) Close() { p.inner.Close() }

// SetConfig applies a new config. Names that it does not change are not disturbed.
// It refuses one that changes the memory unit of a name that pods hold, and keeps the old one.
func (p *Proxy) SetConfig(cfg *config.Config) error { return p.inner.SetConfig(cfg) }

// SetLabels gives the node's labels.
func (p *Proxy) SetLabels(labels map[string]string) { p.inner.SetLabels(labels) }

// SetFacts gives what is known about the hardware, by the vendors' IDs. A device that had facts and
// has none now no longer exists, and is not offered whatever its vendor lists.
func (p *Proxy) SetFacts(facts map[string]rename.Facts) { p.inner.SetFacts(facts, "") }

// Snapshot returns the proxy's state now.
func (p *Proxy) Snapshot() Snapshot {
	s := p.inner.Snapshot()
	return Snapshot{
		Config:     s.Config,
		Labels:     s.Labels,
		BadLabels:  s.BadLabels,
		Plan:       s.Plan,
		Vendors:    s.Vendors,
		Admittable: s.Admittable,
		Problems:   s.Problems,
		Changed:    s.Changed,
	}
}

// Alive says why only a restart would help. It looks at this process alone, never at its peers,
// and does not return while the proxy is stuck.
func (p *Proxy) Alive() error { return p.inner.Alive() }

// Ready says why the node's devices are not on offer as they should be.
func (p *Proxy) Ready() error { return p.inner.Ready() }
