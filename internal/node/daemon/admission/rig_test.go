package admission

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/timing"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	gpuName    = "nvidia.com/gpu"
	sharedName = "nvidia.com/sharedgpu"
	memoryName = "nvidia.com/gpu-memory"
	// neighbourName belongs to a plugin that talks to the kubelet directly.
	neighbourName = "other.com/nic"
	shareFour     = `{from: "*", offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}`
	wholeCards    = ``
)

// rig is a fake kubelet, and the settings for a proxy and vendors beside it.
type rig struct {
	*testing.T
	kubelet *fakekubelet.Kubelet
	proxy   *Proxy
	opts    Options
	log     *testkit.Log
	pods    int
}

func newRig(t *testing.T) *rig { return newRigWith(t, fakekubelet.Options{}) }

func newRigWith(t *testing.T, opts fakekubelet.Options) *rig {
	t.Parallel()
	root := testkit.Dir(t)
	kubelet, err := fakekubelet.Start(root, opts)
	testkit.Must(t, err)
	r := &rig{T: t, kubelet: kubelet, log: testkit.NewLog(t)}
	r.opts = Options{
		KubeletDir: kubelet.PluginDir(), PodResourcesSocket: kubelet.PodResourcesSocket(), VendorDir: filepath.Join(root, "v"),
		Labels: map[string]string{}, Log: slog.New(slog.NewTextHandler(r.log, nil)), Timing: timing.Default(),
	}
	r.opts.Timing.Poll, r.opts.Timing.Propagation, r.opts.Timing.Report = 200*time.Millisecond, 5*time.Millisecond, time.Millisecond
	r.must(os.Mkdir(r.opts.VendorDir, 0o750))
	t.Cleanup(func() {
		kubelet.Stop()
		if v := kubelet.Violations(); len(v) > 0 {
			t.Errorf("a real kubelet would have panicked: %v", v)
		}
	})
	return r
}

// sharing starts a proxy and NVIDIA's plugin with the cards a and b.
func (r *rig) sharing(rules string) *fakevendor.Plugin {
	r.startProxy(rules)
	return r.startVendor(fakevendor.Options{Habits: fakevendor.NVIDIA()})
}

func (r *rig) must(err error) {
	r.Helper()
	testkit.Must(r, err)
}

func (r *rig) config(rules string) *config.Config {
	r.Helper()
	cfg, err := config.Parse([]byte("{version: v1, rules: [" + rules + "]}"))
	r.must(err)
	return cfg
}

func (r *rig) startProxy(rules string) {
	r.Helper()
	p, err := Start(r.config(rules), r.opts)
	r.must(err)
	r.proxy = p
	r.Cleanup(p.Close)
}

func (r *rig) startVendor(opts fakevendor.Options) *fakevendor.Plugin {
	r.Helper()
	if opts.Dir == "" {
		opts.Dir, opts.EndpointDir = r.opts.VendorDir, r.opts.VendorEndpointDir
	}
	if opts.Resources == nil {
		opts.Resources = map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a", "b")}
	}
	vendor, err := fakevendor.Start(opts)
	r.must(err)
	r.Cleanup(vendor.Kill)
	return vendor
}

// await waits until the kubelet has this many healthy and unhealthy IDs of a name.
func (r *rig) await(name string, healthy, unhealthy int) {
	r.Helper()
	if err := r.kubelet.Wait(testkit.Context(r), func(s fakekubelet.State) bool {
		res := s.Resources[name]
		return len(res.Healthy) == healthy && len(res.Unhealthy) == unhealthy && (res.Connected || healthy == 0)
	}); err != nil {
		r.Fatalf("want %d healthy and %d unhealthy %s: %v", healthy, unhealthy, name, err)
	}
}

func (r *rig) awaitSnapshot(what string, done func(core.Snapshot) bool) {
	r.Helper()
	for ctx := testkit.Context(r); ; {
		snap := r.proxy.Snapshot()
		if done(snap) {
			return
		}
		select {
		case <-snap.Changed:
		case <-ctx.Done():
			r.Fatalf("gave up waiting for %s; problems: %q", what, snap.Problems)
		}
	}
}

func (r *rig) awaitReady() {
	r.Helper()
	r.awaitSnapshot("readiness", func(core.Snapshot) bool { return r.proxy.Ready() == nil })
}

// awaitReads waits until the proxy has begun that many more reads of PodResources.
func (r *rig) awaitReads(n int) {
	r.Helper()
	before := r.kubelet.State().ListCalls
	r.must(r.kubelet.Wait(testkit.Context(r), func(s fakekubelet.State) bool { return s.ListCalls >= before+n }))
}

// watchPods gives the proxies that start from now on a Pod watch.
func (r *rig) watchPods() *fakeWatch {
	watch := startFakeWatch(r.kubelet)
	r.Cleanup(watch.stop)
	r.opts.Pods = watch
	return watch
}

// startNeighbour starts another vendor's plugin, which talks to the kubelet directly.
func startNeighbour(kubelet *fakekubelet.Kubelet) (*fakevendor.Plugin, error) {
	var devices []fakevendor.Device
	for i := range 64 {
		devices = append(devices, fakevendor.Device{ID: fmt.Sprint("nic", i)})
	}
	return fakevendor.Start(fakevendor.Options{
		Dir: kubelet.PluginDir(), Resources: map[string][]fakevendor.Device{neighbourName: devices}, RetryInterval: 5 * time.Millisecond,
	})
}

// try admits a new pod, named pod-1, pod-2 and so on.
func (r *rig) try(name string, count int) (fakekubelet.Started, error) {
	r.pods++
	pod, err := r.kubelet.Admit(testkit.Context(r), fakekubelet.NewPod(fmt.Sprint("pod-", r.pods), name, count))
	if err != nil {
		return fakekubelet.Started{}, err
	}
	return pod.Containers[0], nil
}

// allocateBlindly makes a call that leaves no trace in the kubelet's books.
func (r *rig) allocateBlindly(name string, ids ...string) error {
	r.Helper()
	r.must(r.kubelet.Wait(testkit.Context(r), func(s fakekubelet.State) bool { return s.Resources[name].Connected }))
	client, err := r.kubelet.Client(name)
	r.must(err)
	_, err = client.Allocate(testkit.Context(r), &pluginapi.AllocateRequest{ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: ids}}})
	return err
}

// admit checks the cards that a new pod sees.
func (r *rig) admit(name string, count int, want string) fakekubelet.Started {
	r.Helper()
	c, err := r.try(name, count)
	r.must(err)
	if got := cardsOf(c); got != want {
		r.Fatalf("pod-%d sees %q, want %q", r.pods, got, want)
	}
	return c
}

func cardsOf(c fakekubelet.Started) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(c.Reply.GetEnvs()[fakevendor.VisibleDevices], ",")), ",")
}

func (r *rig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Fatalf("got the error %v, want one with %q", err, text)
	}
}
