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
	"github.com/share-proxy/share-proxy/internal/util/unixrpc"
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
	dir, path := opts.Dir, filepath.Join(opts.Dir, api.KubeletSocket)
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
	err = unixrpc.RemoveSockets(dir, func(socket string) bool {
		if socket != early && socket != path {
			r.removed = append(r.removed, filepath.Base(socket))
		}
		return socket != early
	})
	if err == nil {
		if r.file, err = os.Stat(early); err == nil {
			err = os.Rename(early, path)
		}
	}
	if err != nil {
		return failed(errors.Join(err, listener.Close()))
	}
	listener.SetUnlinkOnClose(false)
	r.server = unixrpc.NewServer()
	return r, nil
}

// checkVendorDir keeps the clean-up away from a directory that somebody else serves.
func checkVendorDir(opts Options) error {
	vendorDir, err := os.Stat(opts.Dir)
	kubeletDir, _ := os.Stat(opts.KubeletDir)
	_, noCheckpoint := os.Stat(filepath.Join(opts.Dir, api.CheckpointFile))
	if filepath.Clean(opts.Dir) == filepath.Clean(opts.KubeletDir) || err == nil && os.SameFile(vendorDir, kubeletDir) || noCheckpoint == nil {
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

// check says why vendors could not register.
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
	code, err := codes.InvalidArgument, checkRegistration(req, r.vendors.EndpointDir)
	if err == nil {
		code, err = codes.Unavailable, r.vendors.connect(ctx, req.ResourceName, filepath.Join(r.vendors.EndpointDir, req.Endpoint))
	}
	if err != nil {
		r.vendors.Log.Warn("refused a vendor's registration", "resource", req.ResourceName, "error", err)
		return nil, status.Error(code, "share-proxy: "+err.Error())
	}
	return &pluginapi.Empty{}, nil
}

func checkRegistration(req *pluginapi.RegisterRequest, dir string) error {
	if req.Version != pluginapi.Version {
		return fmt.Errorf("the plugin speaks API version %q; only %s is supported", req.Version, pluginapi.Version)
	}
	if err := api.CheckResource(req.ResourceName); err != nil {
		return err
	}
	outside := !filepath.IsLocal(req.Endpoint) || filepath.Clean(req.Endpoint) == api.KubeletSocket
	if root, err := os.OpenRoot(dir); err == nil && !outside {
		// A root refuses links that lead out of it. A socket that is not there yet may still come.
		_, err = root.Stat(req.Endpoint)
		outside = err != nil && !errors.Is(err, fs.ErrNotExist)
		_ = root.Close()
	}
	if outside {
		return fmt.Errorf("the endpoint %q is not a socket of the plugin's own inside %s; register its file name", req.Endpoint, dir)
	}
	return nil
}
