package dra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
	"github.com/share-proxy/share-proxy/internal/node/timing"
)

// The driver's sockets, in RegistryDir and PluginDir.
const (
	registrySocket = api.Driver + "-reg.sock"
	pluginSocket   = "dra.sock"
)

// registrar serves the kubelet and keeps the driver registered with it. It starts a new server after any fault.
type registrar struct {
	core     *core.Core
	client   kubernetes.Interface
	preparer *preparer
	node     Node
	timing   timing.Timing
	log      *slog.Logger
	// removed is rung when a socket may have been taken away.
	removed wait.Bell
	// readFailed goes to the access checker, and absences come from it.
	readFailed wait.Bell
	absences   <-chan absence
}

// run serves until ctx ends.
func (r *registrar) run(ctx context.Context) {
	backoff := kubeapi.NewBackoff()
	for ctx.Err() == nil {
		begun := time.Now()
		p := r.newPlugin()
		helper, err := r.start(ctx, p)
		if err != nil {
			r.core.SetDriverFault(partServer, err)
			wait.Sleep(ctx, min(backoff.Step(), r.timing.Register))
			continue
		}
		away := r.supervise(ctx, p.server, func() time.Duration {
			if time.Since(begun) > time.Minute {
				backoff = kubeapi.NewBackoff()
			}
			return backoff.Step()
		})
		helper.Stop()
		if away != nil {
			r.core.SetDriverRegistered(false)
			r.core.SetDriverFault(partServer, core.ErrDriverStarting)
			<-away
		}
	}
}

func (r *registrar) newPlugin() plugin {
	return plugin{
		core:       r.core,
		preparer:   r.preparer,
		server:     &server{changed: wait.NewBell()},
		node:       r.node.Name,
		log:        r.log,
		readFailed: r.readFailed,
	}
}

// start makes both sockets.
func (r *registrar) start(ctx context.Context, p plugin) (*kubeletplugin.Helper, error) {
	helper, err := kubeletplugin.Start(ctx, p,
		kubeletplugin.DriverName(api.Driver),
		kubeletplugin.NodeName(r.node.Name),
		kubeletplugin.KubeClient(r.client),
		kubeletplugin.RegistrarDirectoryPath(r.node.RegistryDir),
		kubeletplugin.RegistrarSocketFilename(registrySocket),
		kubeletplugin.PluginDataDirectoryPath(r.node.PluginDir),
		kubeletplugin.PluginSocket(pluginSocket),
		kubeletplugin.PluginListener(p.server.listen),
		// A claim that waits for room must not hold up the unprepare that would make it.
		kubeletplugin.Serialize(false),
		kubeletplugin.NodeV1beta1(false),
		kubeletplugin.GRPCInterceptor(p.observe),
	)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: cannot serve the kubelet: %w: %w", noNewPods, err, errRemount)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot serve the kubelet: %w; mount the driver's directories writable, and run as root", noNewPods, err)
	}
	return helper, nil
}

// supervise tells the core whether the kubelet can call, and returns when the server should be replaced.
// After a fault it serves on for one pause, in which the kubelet may mend that by itself. It returns an
// absence if the driver is to stay away for a while, and otherwise nil.
func (r *registrar) supervise(ctx context.Context, s *server, pause func() time.Duration) absence {
	var patience, replace <-chan time.Time
	var overdue bool
	for {
		state := s.read()
		fault := cmp.Or(state.died, r.missingSocket(), state.refusal)
		registered := fault == nil && state.accepted && state.connections > 0
		if fault == nil && !registered && overdue {
			fault = fmt.Errorf("the kubelet is not connected to the driver; check that it runs, and that %s and %s are its directories on the node",
				r.node.RegistryDir, r.node.PluginDir)
		}
		switch {
		case registered:
			patience = nil
			replace = nil
			overdue = false
			r.core.SetDriverFault(partServer, nil)
		case fault != nil:
			if replace == nil {
				replace = time.After(pause())
			}
			r.core.SetDriverFault(partServer, fmt.Errorf("%s: %w", noNewPods, fault))
		case patience == nil: // a kubelet that restarts, or renews an idle connection, is back in a moment
			patience = time.After(r.timing.Register)
		}
		r.core.SetDriverRegistered(registered)
		select {
		case <-s.changed:
		case <-r.removed:
		case <-time.After(checkInterval(r.timing)):
		case <-patience:
			overdue = true
		case away := <-r.absences:
			return away
		case <-replace:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *registrar) missingSocket() error {
	for _, path := range []string{filepath.Join(r.node.RegistryDir, registrySocket), filepath.Join(r.node.PluginDir, pluginSocket)} {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s has been removed; the driver registers again", path)
		}
	}
	return nil
}
