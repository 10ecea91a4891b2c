package proxy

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

	"github.com/share-proxy/share-proxy/internal/util/unixrpc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

const (
	socketPrefix = "share-proxy-"
	// registerTimeout covers the kubelet's dial-back, and then the wait for its stream.
	registerTimeout = 15 * time.Second
	minBackoff      = 2 * time.Millisecond
	maxBackoff      = 2 * time.Second
)

// runOutlets keeps one registration with the kubelet going for each name of the plan.
func (p *Proxy) runOutlets(ctx context.Context) {
	// What a killed proxy left behind. Sockets that answer are those of another proxy on this node.
	_ = removeSockets(p.opts.KubeletDir, func(path string) bool {
		return strings.HasPrefix(filepath.Base(path), socketPrefix) && !answers(path)
	})
	var outlets sync.WaitGroup
	defer outlets.Wait()
	restarts := newRestartWatch(p.opts.KubeletDir)
	outlets.Go(func() { restarts.run(ctx) })
	running, ended := map[string]bool{}, make(chan string)
	for {
		plan, changed := p.store.watch()
		for _, name := range plan.Names() {
			if running[name] {
				continue
			}
			running[name] = true
			outlets.Go(func() {
				p.keepRegistered(ctx, name, restarts)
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
func (p *Proxy) keepRegistered(ctx context.Context, name string, restarts *restartWatch) {
	subject := "kubelet " + name
	defer p.store.setTrouble(subject, nil)
	for backoff := minBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
		if plan, _ := p.store.watch(); !plan.Lists(name) {
			return
		}
		restarted, begun := restarts.next(), time.Now()
		err := p.serveOnce(ctx, name, subject)
		if time.Since(begun) > maxBackoff {
			backoff = minBackoff
		}
		// The kubelet keys its clients by name, and the end of an old stream disconnects whichever
		// it finds. Only a new kubelet has no old stream to get over.
		switch {
		case err == nil:
			wait.Sleep(ctx, p.timing.settle)
			backoff = minBackoff
		case errors.Is(err, errStreamEnded):
			wait.For(ctx, restarted, max(backoff, p.timing.settle))
		default:
			p.store.setTrouble(subject, err)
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
func (p *Proxy) serveOnce(ctx context.Context, name, subject string) error {
	// A kubelet that answers has finished wiping its directory, so a socket made now stays.
	dir := p.opts.KubeletDir
	kubelet, err := unixrpc.Dial(ctx, filepath.Join(dir, kubeletSocket))
	if err != nil {
		return fmt.Errorf("cannot reach the kubelet: %w; if it is running, point --kubelet-dir and its volume "+
			"at its device-plugins directory", err)
	}
	defer func() { _ = kubelet.Close() }()
	endpoint := socketPrefix + strings.ToLower(rand.Text()[:8]) + ".sock"
	listener, err := listenForKubelet(filepath.Join(dir, endpoint))
	if err != nil {
		return fmt.Errorf("cannot make a socket in %s: %w; mount it writable, and run as root", dir, errors.Unwrap(err))
	}
	o := newOutlet(p, name)
	server := unixrpc.NewServer(grpc.NumStreamWorkers(2), grpc.ForceServerCodecV2(o.codec))
	pluginapi.RegisterDevicePluginServer(server, o)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // the kubelet's stream ends with it
	defer serving.Wait()
	defer server.Stop()

	register, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	if _, err := pluginapi.NewRegistrationClient(kubelet).Register(register, &pluginapi.RegisterRequest{
		Version: pluginapi.Version, Endpoint: endpoint, ResourceName: name, Options: o.options,
	}); err != nil {
		return fmt.Errorf("the kubelet did not accept %s: %w; see its log", name, err)
	}
	select {
	case <-o.opened:
	case <-listener.hungUp:
		return errStreamEnded
	case <-register.Done():
		return fmt.Errorf("the kubelet accepted %s but did not ask for its devices; see its log", name)
	}
	_ = kubelet.Close()
	p.store.setTrouble(subject, nil)
	p.log.Info("registered with the kubelet", "resource", name, "socket", endpoint)

	select {
	case err = <-o.ended:
	case <-ctx.Done():
	}
	if err != nil {
		p.log.Info("the kubelet's stream ended", "resource", name)
		return errStreamEnded
	}
	// Let calls in flight finish, and the last list reach the kubelet.
	close(o.closing)
	hurry := time.AfterFunc(time.Second, server.Stop)
	defer hurry.Stop()
	server.GracefulStop()
	p.log.Info("left the kubelet", "resource", name)
	return nil
}
