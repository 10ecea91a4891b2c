package upstream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
)

// registry is the socket that vendors take for the kubelet's.
type registry struct {
	path     string
	file     fs.FileInfo
	listener net.Listener
	server   *grpc.Server
	// removed names the sockets that plugins had made for an earlier proxy.
	removed []string
}

// listenForVendors gives both signs that make a plugin register again: Intel's and the generic one
// wait for their own socket to go, NVIDIA's and AMD's for kubelet.sock to appear. In the other
// order, a socket that a plugin has just made could be deleted without its noticing.
func listenForVendors(opts Options) (*registry, error) {
	dir := opts.Dir
	path := filepath.Join(dir, api.KubeletSocket)
	if err := checkVendorDir(opts); err != nil {
		return nil, err
	}
	failed := func(err error) (*registry, error) {
		return nil, fmt.Errorf("cannot serve in --vendor-dir %s: %w; it must be a writable volume, "+
			"with a path of at most 90 characters", dir, err)
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return failed(err)
	}
	// Listening first keeps the gap between the two signs short; Intel's plugin exits in it.
	early := filepath.Join(dir, ".share-proxy")
	if err := unixrpc.RemoveSockets(dir, func(path string) bool { return path == early }); err != nil {
		return failed(err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: early})
	if err != nil {
		return failed(err)
	}
	r := &registry{path: path, listener: listener}
	if err := r.replaceSockets(dir, early); err != nil {
		return failed(errors.Join(err, listener.Close()))
	}
	listener.SetUnlinkOnClose(false)
	r.server = unixrpc.NewServer()
	return r, nil
}

// replaceSockets deletes the other sockets in dir, and then moves the registry's own from early to its place.
func (r *registry) replaceSockets(dir, early string) error {
	err := unixrpc.RemoveSockets(dir, func(socket string) bool {
		if socket != early && socket != r.path {
			r.removed = append(r.removed, filepath.Base(socket))
		}
		return socket != early
	})
	if err != nil {
		return err
	}
	r.file, err = os.Stat(early)
	if err != nil {
		return err
	}
	return os.Rename(early, r.path)
}

// checkVendorDir keeps the clean-up away from a directory that somebody else serves.
func checkVendorDir(opts Options) error {
	vendorDir, err := os.Stat(opts.Dir)
	kubeletDir, _ := os.Stat(opts.KubeletDir)
	samePath := filepath.Clean(opts.Dir) == filepath.Clean(opts.KubeletDir)
	sameDir := err == nil && os.SameFile(vendorDir, kubeletDir)
	_, err = os.Stat(filepath.Join(opts.Dir, api.CheckpointFile))
	hasCheckpoint := err == nil
	if samePath || sameDir || hasCheckpoint {
		return fmt.Errorf("--vendor-dir %s is the kubelet's own directory, whose sockets must not be deleted; "+
			"use an emptyDir, or a subdirectory of the kubelet's", opts.Dir)
	}
	if unixrpc.Answers(filepath.Join(opts.Dir, api.KubeletSocket)) {
		return fmt.Errorf("something already serves %s in --vendor-dir %s; stop the other share-proxy, "+
			"or give this one a directory of its own", api.KubeletSocket, opts.Dir)
	}
	return nil
}

func (r *registry) serve(vendors *Vendors) {
	pluginapi.RegisterRegistrationServer(r.server, registrar{vendors: vendors})
	_ = r.server.Serve(r.listener) // check notices if this ends early
}

// check returns an error if vendors can no longer register.
func (r *registry) check() error {
	if !r.inPlace() || !unixrpc.Answers(r.path) {
		return fmt.Errorf("%s has been removed, replaced or closed, so no vendor can register; a restart makes a new one", r.path)
	}
	return nil
}

func (r *registry) inPlace() bool {
	file, err := os.Stat(r.path)
	return err == nil && os.SameFile(file, r.file)
}

func (r *registry) close() {
	if r.inPlace() {
		_ = os.Remove(r.path)
	}
	r.server.Stop()
}

type registrar struct {
	pluginapi.UnimplementedRegistrationServer
	vendors *Vendors
}

// Register dials back inside the call, as the kubelet does. The real kubelet has no part in the answer.
func (r registrar) Register(ctx context.Context, req *pluginapi.RegisterRequest) (*pluginapi.Empty, error) {
	if err := checkRegistration(req, r.vendors.EndpointDir); err != nil {
		return nil, r.refuse(req, codes.InvalidArgument, err)
	}
	if err := r.vendors.connect(ctx, req.ResourceName, filepath.Join(r.vendors.EndpointDir, req.Endpoint)); err != nil {
		return nil, r.refuse(req, codes.Unavailable, err)
	}
	return &pluginapi.Empty{}, nil
}

// refuse logs why a registration failed, and returns the status for the plugin.
func (r registrar) refuse(req *pluginapi.RegisterRequest, code codes.Code, err error) error {
	r.vendors.Log.Warn("refused a vendor's registration", "resource", req.ResourceName, "error", err)
	return status.Error(code, "share-proxy: "+err.Error())
}

func checkRegistration(req *pluginapi.RegisterRequest, dir string) error {
	if req.Version != pluginapi.Version {
		return fmt.Errorf("the plugin speaks API version %q; only %s is supported", req.Version, pluginapi.Version)
	}
	if err := api.CheckResource(req.ResourceName); err != nil {
		return err
	}
	if !filepath.IsLocal(req.Endpoint) || filepath.Clean(req.Endpoint) == api.KubeletSocket || linksOutside(dir, req.Endpoint) {
		return fmt.Errorf("the endpoint %q is not a socket of the plugin's own inside %s; register its file name", req.Endpoint, dir)
	}
	return nil
}

// linksOutside reports whether the endpoint cannot be reached without leaving dir, as with a link that leads out of it.
func linksOutside(dir, endpoint string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false // the dial reports a wrong directory
	}
	defer func() { _ = root.Close() }()
	// A root refuses links that lead out of it. A socket that is not there yet may still come.
	_, err = root.Stat(endpoint)
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}
