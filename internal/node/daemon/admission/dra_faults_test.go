package admission

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// wantNotReady waits until no pod is drawn to the node, and checks that the proxy says why.
func (r *draRig) wantNotReady(cause string) {
	r.Helper()
	r.awaitDevices("a not-ready", "b not-ready", "a not-ready", "b not-ready")
	r.awaitProblems(cause)
	r.wantError(r.proxy.Ready(), cause)
}

// wantMended waits until the node takes pods again, and starts one.
func (r *draRig) wantMended() {
	r.Helper()
	r.awaitDevices("a", "b", "a", "b")
	r.awaitProblems()
	r.awaitReady()
	r.must(r.proxy.Alive())
	r.prepare(r.schedule("after", sharedName, 1))
}

// spoil puts a file in a directory's place, which not even root can write into.
func (r *draRig) spoil(dir string) (mend func()) {
	r.must(os.Rename(dir, dir+".away"))
	r.must(os.WriteFile(dir, nil, 0o600))
	return func() {
		r.must(os.Remove(dir))
		r.must(os.CopyFS(dir, os.DirFS(dir+".away")))
	}
}

func TestARefusedDriverTakesNoPodAndRegistersAgain(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.draKubelet.Refuse(t.Context(), "validation failed")
	r.wantNotReady("the kubelet did not accept the driver: validation failed")
	r.must(r.proxy.Alive())
	r.draKubelet.StopRefusing()
	r.wantMended()
}

func TestARemovedSocketIsMadeAgain(t *testing.T) {
	for name, dir := range map[string]func(*fakedra.Kubelet) string{
		"the registry's": func(k *fakedra.Kubelet) string { return k.RegistryDir },
		"the driver's":   func(k *fakedra.Kubelet) string { return k.PluginDir },
	} {
		t.Run(name, func(t *testing.T) {
			r := newDRARig(t)
			r.sharingViaDRA(fakevendor.Options{})
			sockets, _ := filepath.Glob(filepath.Join(dir(r.draKubelet), "*.sock"))
			r.stopDRAKubelet() // so that the taint lasts until it has been seen
			r.must(os.Remove(sockets[0]))
			r.wantNotReady(sockets[0] + " has been removed")
			r.startDRAKubelet()
			r.wantMended()
		})
	}
}

func TestADriverThatTheKubeletHasLeftTakesNoPod(t *testing.T) {
	r := newDRARig(t)
	r.opts.Timing.Register = 300 * time.Millisecond
	r.sharingViaDRA(fakevendor.Options{})
	r.stopDRAKubelet()
	r.wantNotReady("the kubelet is not connected to the driver")
	r.startDRAKubelet()
	r.wantMended()
}

func TestAKubeletThatIsSoonBackTaintsNothing(t *testing.T) {
	r := newDRARig(t)
	r.opts.Timing.Register = testkit.Patience
	vendor := r.sharingViaDRA(fakevendor.Options{})
	before := r.sliceWrites()
	r.stopDRAKubelet()
	r.awaitSnapshot("the kubelet to be missed", func(s core.Snapshot) bool { return !s.DriverRegistered })
	r.startDRAKubelet()
	r.awaitReady()
	r.wantOnlyTheNextWrite(vendor, before)
}

func TestADeletedDirectoryAsksForARestart(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.must(os.Rename(r.draKubelet.PluginDir, r.draKubelet.PluginDir+".away"))
	r.wantNotReady("the liveness probe restarts share-proxy's container")
	r.wantError(r.proxy.Alive(), "the directory has been deleted on the node")
	r.must(os.Mkdir(r.draKubelet.PluginDir, 0o750))
	r.restartProxy(shareTwoViaDRA)
	r.wantMended()
}

func TestADirectoryThatTakesNoFileTaintsTheDevicesUntilItDoes(t *testing.T) {
	for name, dir := range map[string]func(*draRig) string{
		"the state directory": func(r *draRig) string { return r.opts.DRA.StateDir },
		"the CDI directory":   func(r *draRig) string { return r.draKubelet.CDIDir },
	} {
		t.Run(name, func(t *testing.T) {
			r := newDRARig(t)
			r.sharingViaDRA(fakevendor.Options{})
			mend := r.spoil(dir(r))
			r.wantNotReady("cannot write to " + dir(r))
			r.must(r.proxy.Alive())
			mend()
			r.wantMended()
		})
	}
}

func TestACordonReachesTheSlicesThoughNothingCanBeSaved(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.proxy.Close()
	mend := r.spoil(r.opts.DRA.StateDir)
	r.restartProxy(shareTwoViaDRA)
	r.proxy.SetCordon([]string{"a"})
	r.awaitDevices("a cordoned", "b not-ready", "a cordoned", "b not-ready")
	r.awaitProblems("cannot write to " + r.opts.DRA.StateDir)

	mend()
	r.awaitDevices("a cordoned", "b", "a cordoned", "b")
	r.awaitProblems()
}

func TestADriverThatMayNotReadClaimsTakesNoPod(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "get", Resource: "resourceclaims"}})
	r.wantNotReady("cannot get ResourceClaims")
	r.cluster.SetDefects(fakedra.Defects{})
	r.wantMended()
}

// A kubelet deletes the slices of a driver that has left it, which is the only way when no taint can be written.
func TestADriverThatIsCutOffFromTheAPIServerLeavesTheKubeletForAWhile(t *testing.T) {
	r := newDRARig(t)
	r.opts.Timing.Register = time.Second
	r.sharingViaDRA(fakevendor.Options{})
	claim := r.schedule("pod", sharedName, 1)
	r.cluster.SetDefects(fakedra.Defects{Down: true})
	r.wantError(r.tryPrepare(claim).Err, "connection refused")
	r.awaitAProblem("DRA takes no new pod: cannot get ResourceClaims")
	r.awaitSnapshot("the driver to leave", func(s core.Snapshot) bool { return !s.DriverRegistered })
	r.awaitSnapshot("the driver to be back", func(s core.Snapshot) bool { return s.DriverRegistered })
	r.finish(claim)
	r.cluster.SetDefects(fakedra.Defects{})
	r.wantMended()
}

func TestAnOutageOfTheAPIServerIsNoFaultOfTheDriver(t *testing.T) {
	r := newSurveyedRig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.cluster.SetDefects(fakedra.Defects{Down: true})
	get := fakedra.Call{Verb: "get", Resource: "resourceclaims"}
	before := r.count(get)
	r.must(r.cluster.Wait(testkit.Context(t), func() bool { return r.count(get) >= before+2 }))
	r.must(r.proxy.Ready())
}

func TestAProxyThatRefusesTheClusterTaintsTheSlicesOfTheOneBefore(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	claim := r.schedule("pod", sharedName, 1)
	r.prepare(claim)
	r.cluster.SetDefects(fakedra.Defects{Version: "v1.36.0"})
	r.restartProxy(shareTwoViaDRA)
	r.awaitDevices("a retired")
	r.finish(claim)
	r.awaitDevices()
}

func TestTheSlicesFollowANodeThatIsMadeAgain(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.cluster.SetNode("second")
	r.awaitDevices("a", "b", "a", "b")

	r.cluster.SetNode("")
	r.awaitProblems("this node's Node has been deleted")
	writes := r.sliceWrites()
	getNode := fakedra.Call{Verb: "get", Resource: "nodes"}
	reads := r.count(getNode)
	r.must(r.cluster.Wait(testkit.Context(t), func() bool { return r.count(getNode) > reads+2 }))
	if more := r.sliceWrites() - writes; more > 0 {
		t.Errorf("the proxy made %d writes for a Node that is gone", more)
	}
	r.cluster.SetNode("third")
	r.wantMended()
}

func TestADeniedReadDropsNoDeviceOfABoundPod(t *testing.T) {
	for _, denied := range []fakedra.Call{
		{Verb: "list", Resource: "pods"}, {Verb: "get", Resource: "resourceclaims"}, {Verb: "list", Resource: "resourceslices"},
	} {
		t.Run(denied.Resource, func(t *testing.T) {
			r := newDRARig(t)
			r.sharingViaDRA(fakevendor.Options{})
			unprepared := r.schedule("pod", sharedName, 1)
			r.cluster.SetDefects(fakedra.Defects{Forbidden: denied})
			r.must(r.proxy.SetConfig(r.config(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu}]}`)))
			r.awaitAProblem("cards that were offered through DRA take no new pod")
			if retired := r.proxy.Snapshot().Published.Retired; len(retired) != 4 {
				t.Errorf("the retired devices are %v, want all four slots", retired)
			}
			r.cluster.SetDefects(fakedra.Defects{})
			r.awaitDevices("a", "b", "a retired")
			r.prepare(unprepared)
		})
	}
}

func TestCardsReturnToTheDevicePluginAPIWhenDRAIsRemovedAllAtOnce(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	r.proxy.Close()
	r.must(os.RemoveAll(r.draKubelet.PluginDir))
	r.cluster.WipeSlices()
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "list", Resource: "pods"}})
	r.startProxy(shareFour)
	r.await(sharedName, 8, 0)
}
