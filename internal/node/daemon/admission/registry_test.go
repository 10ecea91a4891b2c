package admission

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/unixrpc"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// socket makes a socket file, which answers if live is set.
func (r *rig) socket(path string, live bool) string {
	r.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	r.must(err)
	listener.SetUnlinkOnClose(false)
	r.Cleanup(func() { _ = listener.Close() })
	if !live {
		r.must(listener.Close())
	}
	return path
}

func TestMalformedRegistrationsAreRefused(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.VendorCall = time.Second
	r.sharing(shareFour)
	outside := r.socket(filepath.Join(r.opts.VendorDir, "..", "outside.sock"), true)
	r.must(os.Symlink(outside, filepath.Join(r.opts.VendorDir, "link.sock")))
	r.socket(filepath.Join(r.opts.VendorDir, "mute.sock"), true)
	conn, err := unixrpc.Dial(t.Context(), filepath.Join(r.opts.VendorDir, api.KubeletSocket))
	r.must(err)
	defer func() { _ = conn.Close() }()
	const v, notOwn = pluginapi.Version, "is not a socket of the plugin's own"
	for _, tc := range [][4]string{
		{"v1alpha", "a.com/b", "x.sock", "only v1beta1 is supported"},
		{v, "gpu", "x.sock", "has no domain"},
		{v, "a.com/b", "../outside.sock", notOwn},
		{v, "a.com/b", outside, notOwn},
		{v, "a.com/b", "link.sock", notOwn},
		{v, "a.com/b", "kubelet.sock", notOwn},
		{v, "a.com/b", "", notOwn},
		{v, "a.com/b", "missing.sock", "--vendor-endpoint-dir must be the directory"},
		{v, "a.com/b", "mute.sock", "did not give its options"},
	} {
		_, err := pluginapi.NewRegistrationClient(conn).Register(testkit.Context(t), &pluginapi.RegisterRequest{Version: tc[0], ResourceName: tc[1], Endpoint: tc[2]})
		r.wantError(err, tc[3])
	}
	r.await(sharedName, 8, 0)
}

func TestOnlyOurOwnSocketsAndTheVendorsAreDeleted(t *testing.T) {
	r := newRig(t)
	kubelet, vendor := r.opts.KubeletDir, r.opts.VendorDir
	r.must(os.WriteFile(filepath.Join(vendor, "notes.sock"), nil, 0o600))
	stays := map[string]bool{
		filepath.Join(vendor, "notes.sock"):                              true,
		r.socket(filepath.Join(vendor, "amd.com_gpu"), false):            false,
		r.socket(filepath.Join(kubelet, "other-plugin.sock"), false):     true,
		r.socket(filepath.Join(kubelet, "share-proxy-dead.sock"), false): false,
		r.socket(filepath.Join(kubelet, "share-proxy-live.sock"), true):  true,
	}
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v; should it stay: %v", path, err, want)
		}
	}
}

func TestAVendorDirThatSomebodyServesIsRefused(t *testing.T) {
	r := newRig(t)
	r.startProxy(shareFour)
	link := filepath.Join(r.opts.VendorDir, "..", "link")
	r.must(os.Symlink(r.opts.KubeletDir, link))
	for dir, want := range map[string]string{
		r.opts.KubeletDir:                       "is the kubelet's own directory",
		link:                                    "is the kubelet's own directory",
		filepath.Dir(r.opts.PodResourcesSocket): "something already serves kubelet.sock",
		r.opts.VendorDir:                        "stop the other share-proxy",
	} {
		opts := r.opts
		opts.VendorDir = dir
		_, err := Start(r.config(""), opts)
		r.wantError(err, want)
	}
	if !unixrpc.Answers(r.kubelet.Socket()) || !unixrpc.Answers(r.opts.PodResourcesSocket) || r.proxy.Alive() != nil {
		t.Error("a socket was deleted")
	}
}

func TestProbesFailForTheirOwnReasons(t *testing.T) {
	r := newRig(t)
	r.startProxy(`{from: "*", nodes: pool, offer: [{name: nvidia.com/sharedgpu}]}`)
	r.must(r.proxy.Alive())
	r.wantError(r.proxy.Ready(), "no vendor's plugin has registered")
	r.proxy.Close()

	r.opts.Labels = nil
	r.sharing(`{from: "*", nodes: pool, offer: [{name: nvidia.com/sharedgpu}]}`)
	r.log.Await(t, "labels have not been read")
	r.wantError(r.proxy.Ready(), "every device is withheld")
	r.proxy.SetLabels(map[string]string{"pool": "a"})
	r.awaitSnapshot("the slots", func(s core.Snapshot) bool { return s.Admittable[sharedName] == 2 })
	r.awaitReady()

	r.kubelet.Stop()
	r.log.Await(t, "cannot reach the kubelet")
	r.wantError(r.proxy.Ready(), "nvidia.com/sharedgpu is not registered with the kubelet")
	r.must(r.proxy.Alive())
	r.must(os.Remove(filepath.Join(r.opts.VendorDir, api.KubeletSocket)))
	r.wantError(r.proxy.Alive(), "no vendor can register")
}
