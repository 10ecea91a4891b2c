// Package deviceplugin plays a device plugin to the kubelet: one for each name of the core's plan.
// It also learns from the kubelet what pods hold, through package holds.
package deviceplugin

import (
	"context"
	"log/slog"
	"sync"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/frontend/deviceplugin/holds"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	"github.com/share-proxy/share-proxy/internal/node/upstream"
)

// Options say where the kubelet is.
type Options struct {
	// KubeletDir is the kubelet's device plugin directory.
	KubeletDir         string
	PodResourcesSocket string
	// Pods is nil if there is no Pod watch.
	Pods      core.PodWatch
	SetLimits core.SetLimits
	// OnCall, if set, is told of each finished call from the kubelet. It must not block.
	OnCall func(core.Call)
	Timing timing.Timing
	Log    *slog.Logger
}

// FrontEnd offers a core's slots through the device plugin API.
type FrontEnd struct {
	Options
	// Holds keeps the core's holds up to date.
	Holds   *holds.Tracker
	core    *core.Core
	vendors *upstream.Vendors

	mu sync.Mutex
	// streams has the servers that the kubelet watches, by name.
	streams map[string]*pluginServer
}

// New returns a front end that does nothing until it runs.
func New(c *core.Core, opts Options) *FrontEnd {
	f := &FrontEnd{Options: opts, core: c, streams: map[string]*pluginServer{}}
	f.Holds = holds.NewTracker(c, holds.Options{
		KubeletDir:         opts.KubeletDir,
		PodResourcesSocket: opts.PodResourcesSocket,
		Pods:               opts.Pods,
		ResendList:         f.resendShortestList,
		Timing:             opts.Timing,
	})
	return f
}

// Run serves the kubelet until ctx ends, and then removes its sockets.
func (f *FrontEnd) Run(ctx context.Context, vendors *upstream.Vendors) {
	f.vendors = vendors
	var tracker sync.WaitGroup
	defer tracker.Wait()
	tracker.Go(func() { f.Holds.Run(ctx) })
	f.registerAll(ctx)
}

func (f *FrontEnd) addStream(s *pluginServer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams[s.name] = s
	f.core.SetAdmittable(s.name, 0)
	f.Holds.NoteStream()
}

func (f *FrontEnd) removeStream(s *pluginServer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.streams, s.name)
	f.core.SetUnwatched(s.name)
}

// resendShortestList makes the kubelet rewrite its checkpoint, and reports false if it cannot.
func (f *FrontEnd) resendShortestList() bool {
	plan, _ := f.core.Plan()
	f.mu.Lock()
	defer f.mu.Unlock()
	var shortest *pluginServer
	var least int
	for name, s := range f.streams {
		if n, _ := plan.Count(name); plan.Lists(name) && (shortest == nil || n < least) {
			shortest = s
			least = n
		}
	}
	if shortest != nil {
		shortest.resend.Ring()
	}
	return shortest != nil
}
