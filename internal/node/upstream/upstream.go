// Package upstream plays the kubelet to vendors' device plugins. It takes their registrations, passes
// their device lists to the core, and gets their replies for the front ends. While a plugin is down
// or hung, it answers for shared devices from the replies that it has kept.
package upstream

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// Options say where the vendors are.
type Options struct {
	// Dir is where vendors register. Start deletes the sockets in it.
	Dir string
	// EndpointDir is where they serve.
	EndpointDir string
	// KubeletDir is the real kubelet's directory, which Dir must not be.
	KubeletDir string
	// BeforeStream is called when a plugin has registered, before its devices reach the core.
	BeforeStream func(context.Context)
	Timing       timing.Timing
	Log          *slog.Logger
}

// Vendors is the proxy's side of every vendor's plugin. Its methods may be called from any goroutine.
type Vendors struct {
	Options
	core     *core.Core
	registry *registry
	ctx      context.Context
	stop     context.CancelFunc
	workers  sync.WaitGroup

	// mu guards the resources and their connections' state. It is held while the core is told of a
	// change, which keeps changes in order.
	mu        sync.Mutex
	resources map[string]*resource
	// stopped has, by domain, the vendors that have left and whose devices are no longer kept.
	stopped map[string]error
	// missing has, by the name of its socket, since when a plugin has been without a stream.
	missing map[string]time.Time
}

func newVendors(c *core.Core, opts Options) *Vendors {
	v := &Vendors{
		Options:   opts,
		core:      c,
		resources: map[string]*resource{},
		stopped:   map[string]error{},
		missing:   map[string]time.Time{},
	}
	v.ctx, v.stop = context.WithCancel(context.Background())
	return v
}

// Start serves the socket on which vendors register.
func Start(c *core.Core, opts Options) (*Vendors, error) {
	registry, err := listenForVendors(opts)
	if err != nil {
		return nil, err
	}
	v := newVendors(c, opts)
	v.registry = registry
	for _, socket := range registry.removed {
		v.noteMissing(socket)
	}
	v.workers.Go(func() { registry.serve(v) })
	v.Log.Info("waiting for vendors", "socket", registry.path)
	return v, nil
}

// Close removes the socket, ends every stream and waits for the goroutines.
func (v *Vendors) Close() {
	v.stop()
	v.registry.close()
	v.workers.Wait()
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range v.resources {
		r.cancelExpiry()
	}
}

// Alive returns an error if the socket on which vendors register no longer works.
func (v *Vendors) Alive() error { return v.registry.check() }
