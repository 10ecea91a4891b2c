package admission

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// editReplies has a vendor change each of its replies.
func editReplies(v *fakevendor.Plugin, edit func(*pluginapi.ContainerAllocateResponse)) {
	v.OverrideAllocate(func(_ fakevendor.Call, usual *pluginapi.AllocateResponse) (*pluginapi.AllocateResponse, error) {
		edit(usual.ContainerResponses[0])
		return usual, nil
	})
}

func TestTheWholeReplyArrivesAsCDI(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{PreStartRequired: true, DeviceList: fakevendor.EnvVar | fakevendor.CDIAnnotations})
	editReplies(vendor, func(reply *pluginapi.ContainerAllocateResponse) {
		reply.Envs["FLAGS"] = "x=1"
		reply.Mounts = []*pluginapi.Mount{{HostPath: "/opt/lib", ContainerPath: "/lib/gpu", ReadOnly: true}, {HostPath: "/run/mps", ContainerPath: "/mps"}}
		reply.Devices = []*pluginapi.DeviceSpec{{HostPath: "/dev/gpu7", ContainerPath: "/dev/gpu0", Permissions: "rw"}}
		reply.CdiDevices = []*pluginapi.CDIDevice{{Name: "example.com/link=0"}}
	})
	want := fakedra.Container{
		Env: map[string]string{fakevendor.VisibleDevices: "void", "FLAGS": "x=1", "SHARE_PROXY_RESOURCE": sharedName},
		Mounts: []*cdispec.Mount{
			{HostPath: "/opt/lib", ContainerPath: "/lib/gpu", Type: "bind", Options: []string{"rbind", "rprivate", "ro"}},
			{HostPath: "/run/mps", ContainerPath: "/mps", Type: "bind", Options: []string{"rbind", "rprivate", "rw"}},
		},
		DeviceNodes: []*cdispec.DeviceNode{{HostPath: "/dev/gpu7", Path: "/dev/gpu0", Permissions: "rw"}},
		OtherCDI:    []string{"example.com/link=0", "k8s.device-plugin.nvidia.com/gpu=a", "k8s.device-plugin.nvidia.com/gpu=b"},
	}
	claim := r.schedule("pod", sharedName, 2)
	for _, attempt := range []string{"first", "repeated"} {
		if diff := cmp.Diff(want, r.prepare(claim)); diff != "" {
			t.Errorf("the %s call gave (-want +got):\n%s", attempt, diff)
		}
	}
	if calls := vendor.Calls(fakevendor.PreStart); len(calls) != 1 || !slices.Equal(calls[0].IDs, []string{"a", "b"}) {
		t.Errorf("the calls of PreStartContainer are %v, want one for a and b", calls)
	}
}

func TestAForeignAnnotationIsRefusedByNameAndClosesItsCard(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	editReplies(vendor, func(reply *pluginapi.ContainerAllocateResponse) {
		reply.Annotations = map[string]string{"example.com/hook": "on"}
	})
	claim := r.schedule("pod", sharedName, 1)
	r.wantError(r.tryPrepare(claim).Err, `it has the annotation "example.com/hook"; offer these devices without "via: dra"`)
	if claims, specs := r.proxy.Snapshot().Pool.Claims, r.draKubelet.Specs(); len(claims)+len(specs) > 0 {
		t.Errorf("the refused claim left the holds %v and the specs %q", claims, specs)
	}
	r.awaitAProblem("pod team/pod cannot start")
	r.finish(claim)
	r.awaitDevices("a not-ready", "b", "a not-ready", "b")
	r.awaitProblems("nvidia.com/sharedgpu takes no new pod on a", "example.com/hook")

	vendor.Kill()
	r.awaitSnapshot("the vendor's end", func(s core.Snapshot) bool { return !s.Vendors[gpuName] })
	r.startVendor(fakevendor.Options{})
	r.wantMended()
}

func TestAReplyThatIsNoValidCDIClosesItsCard(t *testing.T) {
	r := newDRARig(t)
	editReplies(r.sharingViaDRA(fakevendor.Options{}), func(reply *pluginapi.ContainerAllocateResponse) {
		reply.Devices = []*pluginapi.DeviceSpec{{HostPath: "/dev/gpu7", ContainerPath: "/dev/gpu0", Permissions: "rwx"}}
	})
	r.wantError(r.tryPrepare(r.schedule("pod", sharedName, 1)).Err, "cannot hand the vendor's reply over as CDI")
	r.awaitDevices("a not-ready", "b", "a not-ready", "b")
}

func TestABadReplyForTwoOffersClosesNeither(t *testing.T) {
	r := newDRARig(t)
	r.cluster.SetClass("share-proxy.x.io.clash", "x.io/clash")
	r.startProxy(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 2}, {name: x.io/clash, replicas: 2, env: {MODE: ours}}]}`)
	vendor := r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("a")}})
	editReplies(vendor, func(reply *pluginapi.ContainerAllocateResponse) { reply.Envs["MODE"] = "theirs" })
	r.awaitDevices("a", "a", "a", "a")
	devices := r.cluster.Pool().Devices
	claim := r.cluster.Force("pod", fakedra.Result{Device: devices[0]}, fakedra.Result{Device: devices[3]})
	r.wantError(r.tryPrepare(claim).Err, "also sets the variable MODE")
	r.finish(claim)
	r.awaitProblems()
}

func TestAVariableThatTheVendorSetsTooClosesItsOfferUntilTheConfigChanges(t *testing.T) {
	r := newDRARig(t)
	r.startProxy(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 2, env: {MODE: ours}}]}`)
	editReplies(r.startVendor(fakevendor.Options{}), func(reply *pluginapi.ContainerAllocateResponse) { reply.Envs["MODE"] = "theirs" })
	r.awaitDevices("a", "b", "a", "b")
	claim := r.schedule("pod", sharedName, 1)
	r.wantError(r.tryPrepare(claim).Err, "also sets the variable MODE")
	r.awaitDevices("a not-ready", "b", "a not-ready", "b")
	r.must(r.proxy.SetConfig(r.config(shareTwoViaDRA)))
	r.awaitDevices("a", "b", "a", "b")
	r.prepare(claim)
}

func TestPrepareIsRepeatable(t *testing.T) {
	r := newDRARig(t)
	vendor := r.sharingViaDRA(fakevendor.Options{})
	r.schedule("other", sharedName, 1)
	claim := r.schedule("pod", sharedName, 1)
	first := r.prepare(claim)
	again := func(after string) {
		t.Helper()
		if diff := cmp.Diff(first, r.prepare(claim)); diff != "" {
			t.Errorf("after %s (-first +again):\n%s", after, diff)
		}
	}

	vendor.Kill()
	r.restartProxy(shareTwoViaDRA)
	again("a restart of the proxy, with the vendor away")

	r.must(r.draKubelet.EmptyCDIDir())
	r.must(vendor.Start())
	r.awaitSnapshot("the vendor", func(s core.Snapshot) bool { return s.HoldsKnown && len(s.Published.Offered) > 0 })
	again("a reboot")

	r.finish(claim)
	r.finish(claim)
	if claims, specs := r.proxy.Snapshot().Pool.Claims, r.draKubelet.Specs(); len(claims)+len(specs) > 0 {
		t.Errorf("the claim left the holds %v and the specs %q", claims, specs)
	}
}

func TestAClaimForAnUnpublishedDeviceFailsAlone(t *testing.T) {
	r := newDRARig(t)
	r.sharingViaDRA(fakevendor.Options{})
	free := r.cluster.Pool().Devices[3]
	outcomes := r.draKubelet.Prepare(testkit.Context(t),
		r.cluster.Force("invented", fakedra.Result{Device: fakedra.Device{Name: "gpu-9"}}),
		r.schedule("sound", sharedName, 1),
		r.cluster.Force("astray", fakedra.Result{Device: free, Pool: "node-2"}))
	r.wantError(outcomes[0].Err, `this node does not publish the device "gpu-9"; the scheduler does not move such a pod`)
	r.wantError(outcomes[2].Err, `this node does not publish the device "node-2/`+free.Name)
	r.must(outcomes[1].Err)
	if got := outcomes[1].Containers[0].Env[fakevendor.VisibleDevices]; got != "a" {
		t.Errorf("the sound claim sees %q, want a", got)
	}
}

func TestOnlyASharedClaimIsPreparedWhileTheVendorIsAway(t *testing.T) {
	r := newDRARig(t)
	r.startProxy(`{from: nvidia.com/gpu, via: dra, offer: [{}, {name: nvidia.com/sharedgpu, replicas: 2}]}`)
	vendor := r.startVendor(fakevendor.Options{})
	r.awaitDevices("a", "b", "a", "b", "a", "b")
	whole, shared := r.schedule("whole", gpuName, 1), r.schedule("shared", sharedName, 1)
	r.awaitSnapshot("kept replies", func(s core.Snapshot) bool { return s.Devices[0].Replayable && s.Devices[1].Replayable })

	vendor.Kill()
	r.awaitDevices("a vendor-away", "b vendor-away", "a", "b", "a", "b")
	if got := r.prepare(shared).Env[fakevendor.VisibleDevices]; got != "b" {
		t.Errorf("the shared claim sees %q, want b", got)
	}
	r.wantError(r.tryPrepare(whole).Err, "the vendor's plugin for a is not running, or does not list it; the kubelet will try again")
}

func TestAClaimThatWasNeverUnpreparedMakesRoomForTheNext(t *testing.T) {
	r := newDRARig(t)
	r.opts.Timing.PrepareWait = testkit.Patience
	r.sharingViaDRA(fakevendor.Options{})
	r.prepare(r.schedule("lost", sharedName, 4))
	r.cluster.Delete("lost")

	next := r.schedule("next", sharedName, 1)
	r.prepare(next)
	if held := slices.Collect(maps.Keys(r.proxy.Snapshot().Pool.Claims)); !slices.Equal(held, []string{next.UID}) {
		t.Errorf("the proxy holds %q, want only %s", held, next.UID)
	}
}

func TestALostClaimIsReleasedOnceTheAPIServerIsBack(t *testing.T) {
	r := newDRARig(t)
	r.opts.Timing.PrepareWait = testkit.Patience
	r.sharingViaDRA(fakevendor.Options{})
	r.prepare(r.schedule("lost", sharedName, 4))
	r.cluster.Delete("lost")

	// The next claim asks for one survey, which fails.
	r.cluster.SetDefects(fakedra.Defects{Forbidden: fakedra.Call{Verb: "list", Resource: "pods"}})
	next, prepared := r.schedule("next", sharedName, 1), make(chan error)
	go func() { prepared <- r.tryPrepare(next).Err }()
	r.awaitProblems("cannot read the claims of this node's pods")
	r.cluster.SetDefects(fakedra.Defects{})
	r.must(<-prepared)
	r.awaitProblems()
}

func TestTheVendorsSpecWinsOverItsReply(t *testing.T) {
	r := newDRARig(t)
	editReplies(r.sharingViaDRA(fakevendor.Options{}), func(reply *pluginapi.ContainerAllocateResponse) {
		reply.Envs["MODE"] = "from the reply"
		reply.CdiDevices = []*pluginapi.CDIDevice{{Name: "example.com/card=0"}}
	})
	r.must(os.WriteFile(filepath.Join(r.draKubelet.CDIDir, "vendor.json"),
		[]byte(`{"kind": "example.com/card", "devices": [{"name": "0", "containerEdits": {"env": ["MODE=from the spec"]}}]}`), 0o600))
	if got := r.prepare(r.schedule("pod", sharedName, 1)).Env["MODE"]; got != "from the spec" {
		t.Errorf("the container has its variable %s", got)
	}
}

func TestADevicePathThatIsALinkArrivesAsItsTarget(t *testing.T) {
	r, dev := newDRARig(t), t.TempDir()
	r.must(os.Mkdir(filepath.Join(dev, "by-id"), 0o750))
	r.must(os.Symlink("../card", filepath.Join(dev, "by-id", "serial-1")))
	r.must(os.Symlink("/dev/gpu7", filepath.Join(dev, "card")))
	editReplies(r.sharingViaDRA(fakevendor.Options{}), func(reply *pluginapi.ContainerAllocateResponse) {
		reply.Devices = []*pluginapi.DeviceSpec{{HostPath: filepath.Join(dev, "by-id", "serial-1"), ContainerPath: "/dev/gpu0", Permissions: "rw"}}
	})
	want := []*cdispec.DeviceNode{{HostPath: "/dev/gpu7", Path: "/dev/gpu0", Permissions: "rw"}}
	if diff := cmp.Diff(want, r.prepare(r.schedule("pod", sharedName, 1)).DeviceNodes); diff != "" {
		t.Errorf("the device nodes (-want +got):\n%s", diff)
	}
}

func TestAdminAccessDoesNotHaveACardInUseSetUpAgain(t *testing.T) {
	r := newDRARig(t)
	r.startProxy(`{from: nvidia.com/gpu, via: dra, offer: [{name: nvidia.com/sharedgpu}]}`)
	vendor := r.startVendor(fakevendor.Options{PreStartRequired: true})
	r.awaitDevices("a", "b")
	job := r.schedule("job", sharedName, 1)
	r.prepare(job)
	monitor := r.cluster.Force("monitor", fakedra.Result{Device: job.Results[0].Device, Admin: true})
	if got := r.prepare(monitor).Env[fakevendor.VisibleDevices]; got != "a" {
		t.Errorf("the monitor sees %q, want a", got)
	}
	if calls := vendor.Calls(fakevendor.PreStart); len(calls) != 1 {
		t.Errorf("the calls of PreStartContainer are %v, want only the job's", calls)
	}
}
