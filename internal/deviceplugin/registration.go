package deviceplugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/util/unixrpc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const (
	// registerTimeout covers the kubelet's dial-back, and then the wait for its stream.
	registerTimeout = 15 * time.Second
	minBackoff      = 2 * time.Millisecond
	maxBackoff      = 2 * time.Second
)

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
	running, ended := map[string]bool{}, make(chan string)
	for {
		plan, changed := f.core.Plan()
		for _, name := range plan.Names() {
			if running[name] || !f.Holds.MayList() {
				continue
			}
			running[name] = true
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
			delete(running, name)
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
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		if plan, _ := f.core.Plan(); !plan.Lists(name) {
			return
		}
		restarted, begun := restarts.next(), time.Now()
		err := f.serveOnce(ctx, name, subject)
		if time.Since(begun) > maxBackoff {
			backoff = minBackoff
		}
		// Up to 1.36 the end of a stream disconnects whichever plugin then has its name. So the next
		// registration waits until the kubelet has seen that end, unless the kubelet is a new one.
		switch {
		case err == nil:
			wait.Sleep(ctx, f.Timing.Propagation)
			backoff = minBackoff
		case errors.Is(err, errStreamEnded):
			wait.For(ctx, restarted, max(backoff, f.Timing.Propagation))
		default:
			f.core.SetProblem(subject, err)
			wait.For(ctx, restarted, backoff)
		}
		select {
		case <-restarted:
			backoff = minBackoff
		default:
		}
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
	server := unixrpc.NewServer(grpc.NumStreamWorkers(2), grpc.ForceServerCodecV2(newCodec()))
	pluginapi.RegisterDevicePluginServer(server, plugin)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // the kubelet's stream ends with it
	defer f.core.KeepListed(name, nil)                // no Allocate will follow its last preference
	defer serving.Wait()
	defer server.Stop()

	register, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	if _, err := pluginapi.NewRegistrationClient(kubelet).Register(register, &pluginapi.RegisterRequest{
		Version: pluginapi.Version, Endpoint: endpoint, ResourceName: name, Options: plugin.options,
	}); err != nil {
		return fmt.Errorf("the kubelet did not accept %s: %w; see its log", name, err)
	}
	select {
	case <-plugin.opened:
	case <-listener.hungUp:
		return errStreamEnded
	case <-register.Done():
		return fmt.Errorf("the kubelet accepted %s but did not ask for its devices; see its log", name)
	}
	_ = kubelet.Close()
	f.core.SetProblem(subject, nil)
	f.Log.Info("registered with the kubelet", "resource", name, "socket", endpoint)

	select {
	case err = <-plugin.ended:
	case <-ctx.Done():
	}
	if err != nil {
		f.Log.Info("the kubelet's stream ended", "resource", name)
		return errStreamEnded
	}
	// Let calls in flight finish, and the last list reach the kubelet.
	close(plugin.closing)
	hurry := time.AfterFunc(f.Timing.Drain, server.Stop)
	defer hurry.Stop()
	server.GracefulStop()
	f.Log.Info("left the kubelet", "resource", name)
	return nil
}
