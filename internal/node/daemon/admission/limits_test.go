package admission

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakecgroup "github.com/share-proxy/share-proxy/test/fake-cgroup"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const (
	amdCard   = "0000:03:00.0"
	amdRegion = "drm/" + amdCard + "/vram"
	// limitedMemory takes the front end.
	limitedMemory = `{from: "*", via: %s, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, memoryLimit: 100%%}]}`
)

// withDmem gives the proxies that start from now on a cgroup tree with one card of 16 GiB.
func (r *rig) withDmem() *fakecgroup.Tree {
	tree := fakecgroup.New(r, fmt.Sprintln(amdRegion, 16<<30))
	r.opts.Cgroups = cgroup.Tree(tree.Root)
	return tree
}

func (r *rig) startAMD() {
	r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{"amd.com/gpu": fakevendor.Devices(amdCard)}})
}

// setDmemFacts says that the card can be limited, unless there is a reason why not.
func (r *rig) setDmemFacts(whyNot string) {
	facts := rename.Facts{MemoryMiB: 16 << 10, PCIAddress: amdCard, DriverLimits: whyNot == "", WhyNoLimit: whyNot}
	r.proxy.SetFacts(map[string]rename.Facts{amdCard: facts}, "")
}

func expectMax(t *testing.T, tree *fakecgroup.Tree, pod string, gib int64) {
	t.Helper()
	if got, want := tree.Read(pod+"/dmem.max"), fmt.Sprintln(amdRegion, gib<<30); got != want {
		t.Fatalf("dmem.max is %q, want %q", got, want)
	}
}

func TestAContainerStartsOnlyOnceItsPodsTotalIsInDmemMax(t *testing.T) {
	for _, policy := range []string{"least-used", "packed"} {
		t.Run(policy, func(t *testing.T) { checkStartWithDmem(t, policy) })
	}
}

func checkStartWithDmem(t *testing.T, policy string) {
	r := newRig(t)
	tree := r.withDmem()
	offer := "name: nvidia.com/gpu-memory, memoryUnit: 1Gi, policy: " + policy
	r.startProxy(`{from: "*", offer: [{` + offer + `, memoryLimit: 100%}]}`)
	r.setDmemFacts("")
	r.startAMD()
	r.await(memoryName, 16, 0)
	asks := func(gib int) fakekubelet.Container {
		return fakekubelet.Container{Limits: map[string]int{memoryName: gib}}
	}
	// The init container passes its three units on.
	spec := fakekubelet.Pod{Name: "p", InitContainers: []fakekubelet.Container{asks(3)}, Containers: []fakekubelet.Container{asks(2), asks(3)}}
	admitted, err := r.kubelet.Admit(testkit.Context(t), spec)
	if r.wantError(err, "the pod has no cgroup"); !errors.Is(err, fakekubelet.ErrContainerStart) {
		t.Fatalf("the pod has failed: %v", err)
	}
	waits := func() bool {
		return strings.Contains(strings.Join(r.proxy.Snapshot().Problems, "\n"), "cannot start: the container waits")
	}
	if !waits() {
		t.Error("a container waits, and that is no problem")
	}
	pod := tree.AddPod(admitted.UID)
	start := func() error {
		_, err := r.kubelet.RestartContainer(testkit.Context(t), "p", "init-0")
		return err
	}
	r.must(start())
	expectMax(t, tree, pod, 5)
	if waits() {
		t.Error("the problem has outlasted the wait")
	}

	// The next proxy has no limit in its config, and at first cannot set one. The pod keeps what it was granted.
	r.proxy.Close()
	tree.AddPod(admitted.UID)
	r.startProxy(`{from: "*", offer: [{` + offer + `}]}`)
	r.setDmemFacts("there is no mount")
	r.await(memoryName, 16, 0)
	r.wantError(start(), "there is no mount")
	r.setDmemFacts("")
	r.must(start())
	expectMax(t, tree, pod, 5)

	// A new pod has no limit, and so needs no cgroup.
	if c, err := r.try(memoryName, 1); err != nil || c.Reply.Envs[api.EnvLimit] != "" {
		t.Errorf("a pod without a limit got %v, %v", c.Reply, err)
	}
}

func TestOnlyANameWhoseLimitsTheProxySetsAsksForPreStart(t *testing.T) {
	r := newRig(t)
	r.withDmem()
	r.startProxy(`{from: "*", offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, memoryLimit: 100%, overuse: kill},
		{name: nvidia.com/sharedgpu, replicas: 2}]}`)
	r.setDmemFacts("the kernel is old")
	r.startAMD()
	awaitPreStart := func(want bool) {
		r.must(r.kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool {
			memory, shared := s.Resources[memoryName], s.Resources[sharedName]
			return memory.Connected && memory.PreStartRequired == want && shared.Connected && !shared.PreStartRequired
		}))
	}
	awaitPreStart(false)
	r.setDmemFacts("")
	awaitPreStart(true)
}

func TestAClaimIsPreparedOnlyOnceItsLimitIsInDmemMax(t *testing.T) {
	r := newDRARig(t)
	r.cluster.SetClass("share-proxy.nvidia.com.gpu-memory", memoryName)
	tree := r.withDmem()
	r.startProxy(fmt.Sprintf(limitedMemory, "dra"))
	r.setDmemFacts("")
	r.startAMD()
	r.awaitDevices(amdCard)
	r.awaitRegistration()
	claim, err := r.cluster.Schedule("p", 0, fakedra.Request{Offer: memoryName, Count: 1, MemoryMiB: 2048})
	r.must(err)
	r.wantError(r.tryPrepare(claim).Err, "the pod has no cgroup")
	if specs := r.draKubelet.Specs(); len(specs) > 0 {
		t.Fatalf("a container could start from %q", specs)
	}
	pod := tree.AddPod(claim.PodUID())
	r.prepare(claim)
	expectMax(t, tree, pod, 2)

	// After a reboot the cgroup is new, and the config may be too.
	r.restartProxy(`{from: "*", via: dra, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, memoryLimit: 200%}]}`)
	r.must(os.RemoveAll(tree.Root + "/" + pod))
	tree.AddPod(claim.PodUID())
	r.wantError(r.tryPrepare(claim).Err, "limit_not_set")
	r.setDmemFacts("")
	r.awaitDevices(amdCard)
	r.prepare(claim)
	expectMax(t, tree, pod, 2)
}

func TestNVIDIAsVariablesAreSetOnlyWhereItsDriverHoldsLimits(t *testing.T) {
	for _, driverLimits := range []bool{true, false} {
		t.Run(fmt.Sprint(driverLimits), func(t *testing.T) {
			r := newDRARig(t)
			r.startProxy(`{from: "*", devices: {ids: GPU-a}, offer: [{name: a.com/x, replicas: 4, memoryLimit: 200%, overuse: reclaim}]},
				{from: "*", via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 4, memoryLimit: 200%, overuse: reclaim}]}`)
			facts := rename.Facts{MemoryMiB: 16000, DriverLimits: driverLimits}
			r.proxy.SetFacts(map[string]rename.Facts{"GPU-a": facts, "GPU-b": facts}, "")
			r.startVendor(fakevendor.Options{Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("GPU-a", "GPU-b")}})
			r.await("a.com/x", 4, 0)
			r.awaitDevices("GPU-b", "GPU-b", "GPU-b", "GPU-b")
			r.awaitRegistration()
			want := map[bool]string{true: "v1:200:nvidia 0 8000", false: "v1:200:kill  "}[driverLimits]
			for _, env := range []map[string]string{r.admit("a.com/x", 1, "GPU-a").Reply.Envs, r.prepare(r.schedule("p", sharedName, 1)).Env} {
				if got := env[api.EnvLimit] + " " + env[api.EnvNVIDIARequest] + " " + env[api.EnvNVIDIALimit]; got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
}
