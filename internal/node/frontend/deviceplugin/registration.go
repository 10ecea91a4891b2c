package deviceplugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/sets"
	k8swait "k8s.io/apimachinery/pkg/util/wait"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
)

// registerTimeout covers the kubelet's dial-back, and then the wait for its stream.
const registerTimeout = 15 * time.Second

// registerBackoff spaces the attempts to register a name.
var registerBackoff = k8swait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 2 * time.Second}

// registerAll keeps one registration with the kubelet going for each name of the plan.
func (f *FrontEnd) registerAll(ctx context.Context) {
	// A killed proxy leaves its sockets behind. Those that answer are those of another proxy on this node.
	_ = unixrpc.RemoveSockets(f.KubeletDir, func(path string) bool {
		return strings.HasPrefix(filepath.Base(path), api.SocketPrefix) && !unixrpc.Answers(path)
	})
	var registrations sync.WaitGroup
	defer registrations.Wait()
	restarts := newRestartWatch(f.KubeletDir)
	registrations.Go(func() { restarts.run(ctx) })
	running := sets.New[string]()
	ended := make(chan string)
	for {
		plan, changed := f.core.Plan()
		for _, name := range plan.Names() {
			if running.Has(name) || !f.Holds.MayList() {
				continue
			}
			running.Insert(name)
			registrations.Go(func() {
				f.keepRegistered(ctx, name, restarts)
				select {
				case ended <- name:
				case <-ctx.Done():
				}
			})
		}
		select {
		case name := <-ended:
			running.Delete(name)
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// keepRegistered registers name again and again, for as long as the plan lists it.
func (f *FrontEnd) keepRegistered(ctx context.Context, name string, restarts *restartWatch) {
	subject := "kubelet " + name
	defer f.core.SetProblem(subject, nil)
	backoff := registerBackoff
	for ctx.Err() == nil {
		if plan, _ := f.core.Plan(); !plan.Lists(name) {
			return
		}
		restarted := restarts.next()
		begun := time.Now()
		err := f.serveOnce(ctx, name, subject)
		if time.Since(begun) > registerBackoff.Cap {
			backoff = registerBackoff
		}
		// Up to 1.36 the end of a stream disconnects whichever plugin then has its name. So the next
		// registration waits until the kubelet has seen that end, unless the kubelet is a new one.
		switch {
		case err == nil:
			wait.Sleep(ctx, f.Timing.Propagation)
			backoff = registerBackoff
		case errors.Is(err, errStreamEnded):
			wait.For(ctx, restarted, max(backoff.Duration, f.Timing.Propagation))
		default:
			f.core.SetProblem(subject, err)
			wait.For(ctx, restarted, backoff.Duration)
		}
		select {
		case <-restarted:
			backoff = registerBackoff
		default:
		}
		backoff.Step()
	}
}

var errStreamEnded = errors.New("the kubelet ended its stream")

// serveOnce registers name on a new socket, and serves until the kubelet's stream ends. It returns
// nil if that was the proxy's own doing.
func (f *FrontEnd) serveOnce(ctx context.Context, name, subject string) error {
	// A kubelet that answers has finished wiping its directory, so a socket made now stays.
	dir := f.KubeletDir
	kubelet, err := unixrpc.Dial(ctx, filepath.Join(dir, api.KubeletSocket))
	if err != nil {
		return fmt.Errorf("cannot reach the kubelet: %w; if it is running, point --kubelet-dir and its volume "+
			"at its device-plugins directory", err)
	}
	defer func() { _ = kubelet.Close() }()
	endpoint := api.SocketPrefix + strings.ToLower(rand.Text()[:8]) + ".sock"
	listener, err := listenForKubelet(filepath.Join(dir, endpoint))
	if err != nil {
		return fmt.Errorf("cannot make a socket in %s: %w; mount it writable, and run as root", dir, errors.Unwrap(err))
	}
	plugin := newPluginServer(f, name)
	server := unixrpc.NewServer(grpc.NumStreamWorkers(2))
	pluginapi.RegisterDevicePluginServer(server, plugin)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // the kubelet's stream ends with it
	defer f.core.KeepListed(name, nil)                // no Allocate will follow its last preference
	defer serving.Wait()
	defer server.Stop()

	if err := plugin.register(ctx, kubelet, endpoint, listener.hungUp); err != nil {
		return err
	}
	_ = kubelet.Close()
	f.core.SetProblem(subject, nil)
	f.Log.Info("registered with the kubelet", "resource", name, "socket", endpoint)
	return plugin.awaitEnd(ctx, server)
}

// register announces the server's socket to the kubelet, and waits until the kubelet has opened its stream.
func (s *pluginServer) register(ctx context.Context, kubelet *grpc.ClientConn, endpoint string, hungUp wait.Bell) error {
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	_, err := pluginapi.NewRegistrationClient(kubelet).Register(ctx, &pluginapi.RegisterRequest{
		Version:      pluginapi.Version,
		Endpoint:     endpoint,
		ResourceName: s.name,
		Options:      s.options,
	})
	if err != nil {
		return fmt.Errorf("the kubelet did not accept %s: %w; see its log", s.name, err)
	}
	select {
	case <-s.opened:
		return nil
	case <-hungUp:
		return errStreamEnded
	case <-ctx.Done():
		return fmt.Errorf("the kubelet accepted %s but did not ask for its devices; see its log", s.name)
	}
}

// awaitEnd waits until the stream or ctx ends. Unless the kubelet ended the stream, it then stops the server gracefully.
func (s *pluginServer) awaitEnd(ctx context.Context, server *grpc.Server) error {
	select {
	case err := <-s.ended:
		if err != nil {
			s.Log.Info("the kubelet's stream ended", "resource", s.name)
			return errStreamEnded
		}
	case <-ctx.Done():
	}
	// Let calls in flight finish, and the last list reach the kubelet.
	close(s.closing)
	hurry := time.AfterFunc(s.Timing.Drain, server.Stop)
	defer hurry.Stop()
	server.GracefulStop()
	s.Log.Info("left the kubelet", "resource", s.name)
	return nil
}
