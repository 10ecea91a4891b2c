package admission

import (
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/frontend/dra"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const shareTwoViaDRA = `{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}`

// The Kubernetes libraries would print each failure that a test causes on purpose.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

func draOptions(cluster *fakedra.Cluster, k *fakedra.Kubelet, stateDir string) dra.Node {
	return dra.Node{
		Name: fakedra.Node, Client: cluster.Client(), StateDir: stateDir,
		RegistryDir: k.RegistryDir, PluginDir: k.PluginDir, CDIDir: k.CDIDir,
	}
}

// draRig is a rig on a cluster with DRA, which has the class of the shared name.
type draRig struct {
	*rig
	cluster    *fakedra.Cluster
	draKubelet *fakedra.Kubelet
	// stopDRAKubelet ends its connection to the driver, and its watch for new ones.
	stopDRAKubelet func()
}

func newDRARig(t *testing.T) *draRig {
	r, root := &draRig{rig: newRig(t), cluster: fakedra.NewCluster()}, testkit.Dir(t)
	var err error
	r.draKubelet, err = fakedra.NewKubelet(root)
	r.must(err)
	r.startDRAKubelet()
	r.cluster.SetClass("share-proxy.nvidia.com.sharedgpu", sharedName)
	r.opts.DRA = draOptions(r.cluster, r.draKubelet, filepath.Join(root, "state"))
	r.opts.Timing.Poll, r.opts.Timing.Retire, r.opts.Timing.PrepareWait = 20*time.Millisecond, 50*time.Millisecond, 100*time.Millisecond
	t.Cleanup(func() {
		if v := r.cluster.Violations(); len(v) > 0 {
			t.Errorf("the slices would have misled a scheduler: %v", v)
		}
	})
	return r
}

func (r *draRig) startDRAKubelet() {
	r.stopDRAKubelet = r.draKubelet.Start()
	r.Cleanup(r.stopDRAKubelet)
}

// sharingViaDRA starts a proxy and a vendor, and waits until the cards a and b have two replicas each.
func (r *draRig) sharingViaDRA(opts fakevendor.Options) *fakevendor.Plugin {
	r.Helper()
	r.startProxy(shareTwoViaDRA)
	vendor := r.startVendor(opts)
	r.awaitDevices("a", "b", "a", "b")
	r.awaitRegistration()
	return vendor
}

// setSizes gives the cards a and b a size.
func (r *draRig) setSizes(gib int64) {
	r.proxy.SetFacts(map[string]rename.Facts{"a": {MemoryMiB: gib << 10}, "b": {MemoryMiB: gib << 10}}, "")
}

// byOffer sorts devices by the name of their offer. Only the order within a name decides what a claim gets.
func byOffer(devices []fakedra.Device) []fakedra.Device {
	return slices.SortedStableFunc(slices.Values(devices), func(a, b fakedra.Device) int { return strings.Compare(a.Offer, b.Offer) })
}

// awaitDevices waits until the slices have these devices in the order of [byOffer], each as its card's ID and then any taint.
func (r *draRig) awaitDevices(want ...string) {
	r.Helper()
	var got []string
	if r.cluster.Wait(testkit.Context(r), func() bool {
		got = nil
		for _, d := range byOffer(r.cluster.Pool().Devices) {
			got = append(got, strings.TrimSpace(d.ID+" "+d.Taint))
		}
		return slices.Equal(got, want)
	}) != nil {
		r.Fatalf("the slices have %q, want %q; problems: %q", got, want, r.proxy.Snapshot().Problems)
	}
}

// awaitProblems waits until the proxy has just one problem, with all these texts, or none if none is given.
func (r *draRig) awaitProblems(texts ...string) {
	r.Helper()
	r.awaitSnapshot("the one problem "+strings.Join(texts, " ... "), func(s core.Snapshot) bool {
		return len(s.Problems) == min(1, len(texts)) &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(s.Problems[0], text) })
	})
}

// awaitAProblem waits until any of the proxy's problems has the text.
func (r *draRig) awaitAProblem(text string) {
	r.Helper()
	r.awaitSnapshot("the problem "+text, func(s core.Snapshot) bool { return strings.Contains(strings.Join(s.Problems, "\n"), text) })
}

// schedule binds a pod with one container.
func (r *draRig) schedule(pod, name string, count int) fakedra.Claim {
	r.Helper()
	claim, err := r.cluster.Schedule(pod, 0, fakedra.Request{Offer: name, Count: count})
	r.must(err)
	return claim
}

func (r *draRig) tryPrepare(claim fakedra.Claim) fakedra.Outcome {
	return r.draKubelet.Prepare(testkit.Context(r), claim)[0]
}

// prepare returns the claim's first container.
func (r *draRig) prepare(claim fakedra.Claim) fakedra.Container {
	r.Helper()
	outcome := r.tryPrepare(claim)
	r.must(outcome.Err)
	return outcome.Containers[0]
}

func (r *draRig) finish(claim fakedra.Claim) {
	r.Helper()
	r.must(r.draKubelet.Unprepare(testkit.Context(r), claim))
	r.cluster.Delete(claim.Name)
}

// count returns how many of the requests so far were of one of these kinds.
func (r *draRig) count(kinds ...fakedra.Call) int {
	return len(slices.DeleteFunc(r.cluster.Calls(), func(c fakedra.Call) bool { return !slices.Contains(kinds, c) }))
}

func (r *draRig) sliceWrites() int {
	const slices = "resourceslices"
	return r.count(fakedra.Call{Verb: "create", Resource: slices}, fakedra.Call{Verb: "update", Resource: slices}, fakedra.Call{Verb: "delete", Resource: slices})
}

// restartProxy returns when the next proxy has reached the API server, and so serves the kubelet.
func (r *draRig) restartProxy(rules string) {
	r.Helper()
	r.proxy.Close()
	watch := fakedra.Call{Verb: "watch", Resource: "resourceslices"}
	before := r.count(watch)
	r.startProxy(rules)
	r.must(r.cluster.Wait(testkit.Context(r), func() bool { return r.count(watch) > before }))
	r.awaitRegistration()
}

// awaitRegistration waits until the kubelet can call the driver, which starts to serve apart from publishing.
func (r *draRig) awaitRegistration() {
	r.Helper()
	r.awaitSnapshot("the driver's registration", func(s core.Snapshot) bool { return s.DriverRegistered })
}
