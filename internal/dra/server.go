package dra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/util/kubeapi"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The driver's sockets, in RegistryDir and PluginDir.
const (
	registrySocket = api.Driver + "-reg.sock"
	pluginSocket   = "dra.sock"
)

// server is one registration of the driver with the kubelet.
type server struct {
	changed wait.Bell

	mu    sync.Mutex
	state serverState
}

type serverState struct {
	// accepted and refusal are the kubelet's latest verdict.
	accepted bool
	refusal  error
	// connections counts those to the driver's socket. The kubelet keeps one open while it has the driver.
	connections int
	// died is set once a socket no longer answers.
	died error
}

func (s *server) update(edit func(*serverState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.state)
	s.changed.Ring()
}

func (s *server) read() serverState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// serve keeps the driver registered with the kubelet, until ctx ends. It starts anew after any fault.
func (f *FrontEnd) serve(ctx context.Context, removed wait.Bell) {
	var pause kubeapi.Backoff
	for ctx.Err() == nil {
		begun := time.Now()
		s := &server{changed: wait.NewBell()}
		helper, err := f.startServer(ctx, s)
		if err != nil {
			f.core.SetDriverFault(partServer, err)
			wait.Sleep(ctx, min(pause.Next(), f.Timing.Register))
			continue
		}
		absence := f.superviseServer(ctx, s, removed, func() time.Duration {
			if time.Since(begun) > time.Minute {
				pause = 0
			}
			return pause.Next()
		})
		helper.Stop()
		if absence != nil {
			f.core.SetDriverRegistered(false)
			f.core.SetDriverFault(partServer, core.ErrDriverStarting)
			<-absence
		}
	}
}

func (f *FrontEnd) startServer(ctx context.Context, s *server) (*kubeletplugin.Helper, error) {
	p := plugin{FrontEnd: f, server: s}
	helper, err := kubeletplugin.Start(ctx, p,
		kubeletplugin.DriverName(api.Driver), kubeletplugin.NodeName(f.Name), kubeletplugin.KubeClient(f.api),
		kubeletplugin.RegistrarDirectoryPath(f.RegistryDir), kubeletplugin.RegistrarSocketFilename(registrySocket),
		kubeletplugin.PluginDataDirectoryPath(f.PluginDir), kubeletplugin.PluginSocket(pluginSocket), kubeletplugin.PluginListener(s.listen),
		// A claim that waits for room must not hold up the unprepare that would make it.
		kubeletplugin.Serialize(false),
		kubeletplugin.NodeV1beta1(false), kubeletplugin.GRPCInterceptor(p.observe))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: cannot serve the kubelet: %w: %w", noNewPods, err, errRemount)
	} else if err != nil {
		return nil, fmt.Errorf("%s: cannot serve the kubelet: %w; mount the driver's directories writable, and run as root", noNewPods, err)
	}
	return helper, nil
}

// superviseServer tells the core whether the kubelet can call, and returns when the server should be replaced.
// After a fault it serves on for one pause, in which the kubelet may mend that by itself. If the driver
// is to stay away for a while, it returns a channel that is closed at the end of that.
func (f *FrontEnd) superviseServer(ctx context.Context, s *server, removed wait.Bell, pause func() time.Duration) <-chan struct{} {
	var patience, replace <-chan time.Time
	var overdue bool
	for {
		state := s.read()
		fault := cmp.Or(state.died, f.missingSocket(), state.refusal)
		registered := fault == nil && state.accepted && state.connections > 0
		if fault == nil && !registered && overdue {
			fault = fmt.Errorf("the kubelet is not connected to the driver; check that it runs, and that %s and %s are its directories on the node",
				f.RegistryDir, f.PluginDir)
		}
		switch {
		case registered:
			patience, replace = nil, nil
			overdue = false
			f.core.SetDriverFault(partServer, nil)
		case fault != nil:
			if replace == nil {
				replace = time.After(pause())
			}
			f.core.SetDriverFault(partServer, fmt.Errorf("%s: %w", noNewPods, fault))
		case patience == nil: // a kubelet that restarts, or renews an idle connection, is back in a moment
			patience = time.After(f.Timing.Register)
		}
		f.core.SetDriverRegistered(registered)
		select {
		case <-s.changed:
		case <-removed:
		case <-time.After(f.checkInterval()):
		case <-patience:
			overdue = true
		case absence := <-f.absences:
			return absence
		case <-replace:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *FrontEnd) missingSocket() error {
	for _, path := range []string{filepath.Join(f.RegistryDir, registrySocket), filepath.Join(f.PluginDir, pluginSocket)} {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s has been removed; the driver registers again", path)
		}
	}
	return nil
}

// HandleError hears of the end of a gRPC server, and of errors that the helper gets over.
func (p plugin) HandleError(_ context.Context, err error, msg string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		p.Log.Warn("the DRA driver met an error that it gets over", "during", msg, "error", err)
		return
	}
	p.server.update(func(s *serverState) { s.died = fmt.Errorf("%s: %w; the driver registers again", msg, err) })
}

// observe hears what the helper does not pass on: the kubelet's verdict, and that it could not read a claim.
func (p plugin) observe(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	reply, err := next(ctx, req)
	switch req := req.(type) {
	case *registerapi.RegistrationStatus:
		if req.PluginRegistered {
			p.Log.Info("registered with the kubelet", "driver", api.Driver)
		}
		p.server.update(func(s *serverState) {
			s.accepted = req.PluginRegistered
			s.refusal = explainVerdict(req)
		})
	case *drapb.NodePrepareResourcesRequest:
		if err != nil {
			p.readFailed.Ring()
		}
	}
	return reply, err
}

func explainVerdict(status *registerapi.RegistrationStatus) error {
	switch {
	case status.PluginRegistered:
		return nil
	case strings.Contains(status.Error, "no handler registered"):
		return errors.New("this node's kubelet has no DRA; " + fixVersion)
	}
	return fmt.Errorf("the kubelet did not accept the driver: %s; the driver registers again, so if this lasts, see the kubelet's log", status.Error)
}

// listen makes the driver's socket, and counts its connections.
func (s *server) listen(ctx context.Context, path string) (net.Listener, error) {
	_ = os.Remove(path) // a proxy that was killed has left it; if it stays, Listen says so
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	return countingListener{Listener: listener, server: s}, nil
}

type countingListener struct {
	net.Listener
	server *server
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.server.update(func(s *serverState) { s.connections++ })
	return countedConn{Conn: conn, uncount: sync.OnceFunc(func() { l.server.update(func(s *serverState) { s.connections-- }) })}, nil
}

type countedConn struct {
	net.Conn
	uncount func()
}

func (c countedConn) Close() error {
	c.uncount()
	return c.Conn.Close()
}
