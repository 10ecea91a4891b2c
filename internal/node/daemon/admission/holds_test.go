package admission

import (
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const byMemory = `{from: "*", deviceMemory: 16Gi, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi}]}`

func (r *rig) admitPod(name, resource string, init, main int) fakekubelet.Admitted {
	r.Helper()
	pod := fakekubelet.Pod{
		Name:           name,
		InitContainers: []fakekubelet.Container{{Limits: map[string]int{resource: init}}},
		Containers:     []fakekubelet.Container{{Limits: map[string]int{resource: main}}},
	}
	admitted, err := r.kubelet.Admit(testkit.Context(r), pod)
	r.must(err)
	return admitted
}

func TestARetiredNameOutlivesRestartsUntilItsPodsEnd(t *testing.T) {
	r := newRig(t)
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.admitPod("old", sharedName, 1, 1)
	r.proxy.Close()
	r.must(r.kubelet.Restart())
	r.startProxy(`{from: "*", offer: [{name: other.com/new, replicas: 2}]}`)
	r.await(sharedName, 1, 0)
	r.await("other.com/new", 3, 0)
	r.must(r.kubelet.Readmit(testkit.Context(t), "old"))
	r.admit("other.com/new", 1, "b")
	r.must(r.kubelet.Delete("old"))
	r.await(sharedName, 0, 0)
	r.await("other.com/new", 4, 0)
}

func TestACardIsWholeOnlyAfterAPodThatHeldItInAnInitContainerEnds(t *testing.T) {
	r := newRig(t)
	r.sharing(shareFour)
	r.await(sharedName, 8, 0)
	r.admitPod("init-only", sharedName, 1, 0)
	r.must(r.proxy.SetConfig(r.config(wholeCards)))
	r.awaitReads(3) // past the grant's own record
	r.await(gpuName, 1, 1)
	r.must(r.kubelet.Delete("init-only"))
	r.await(gpuName, 2, 0)
}

func TestAPodFromBeforeTheProxyKeepsItsCardToItself(t *testing.T) {
	r := newRig(t)
	r.startProxy(shareFour) // its first read comes before the pod
	r.must(r.kubelet.Wait(testkit.Context(t), func(s fakekubelet.State) bool { return s.ListAnswers > 0 }))
	direct := r.startVendor(fakevendor.Options{Dir: r.opts.KubeletDir})
	r.await(gpuName, 2, 0)
	r.admit(gpuName, 1, "a")
	direct.Kill()
	r.startVendor(fakevendor.Options{})
	r.await(sharedName, 4, 4)
	r.admit(sharedName, 1, "b")
	r.must(r.kubelet.Delete("pod-1"))
	r.await(sharedName, 8, 0)
}

func TestAReloadLeavesOtherNamesAlone(t *testing.T) {
	r := newRig(t)
	const first = `{from: "*", devices: {ids: a}, offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}`
	r.sharing(first)
	r.await(sharedName, 4, 0)
	r.must(r.proxy.SetConfig(r.config(first + `, {from: "*", offer: [{replicas: 3}]}`)))
	r.await(gpuName, 3, 0)
	if res := r.kubelet.State().Resources[sharedName]; res.Lists != 1 || res.Registrations != 1 {
		t.Errorf("the unchanged name had %d lists and %d registrations", res.Lists, res.Registrations)
	}
}

func TestAPodsContainersGetTheirMemoryFromOneCard(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Sticky, r.opts.Timing.Poll = time.Hour, time.Hour
	r.sharing(byMemory)
	r.await(memoryName, 16, 16)
	pod := r.admitPod("both", memoryName, 2, 10)
	init, main := pod.InitContainers[0], pod.Containers[0]
	if cardsOf(init) != "a" || cardsOf(main) != "a" || main.Reply.Envs["SHARE_PROXY_MEMORY_MIB"] != "10240" {
		t.Errorf("got %v and %v", init.Reply.Envs, main.Reply.Envs)
	}
	r.wantError(r.proxy.SetConfig(r.config(`{from: "*", deviceMemory: 16Gi, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 2Gi}]}`)),
		"changes the memoryUnit of nvidia.com/gpu-memory, which pods on this node hold")
}

func TestMemoryHoldsKeepTheirMeaningAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Sticky = time.Millisecond
	r.sharing(byMemory)
	r.await(memoryName, 16, 16)
	r.admit(memoryName, 10, "a")
	r.await(memoryName, 26, 6)
	r.proxy.Close()
	r.startProxy(shareFour)
	r.await(memoryName, 10, 0)
	r.await(sharedName, 4, 4)
}

func TestTheAdmittableCountFallsAtOnceAndRisesLate(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Propagation = 300 * time.Millisecond
	vendor := r.sharing(shareFour)
	r.awaitSnapshot("all slots", func(s core.Snapshot) bool { return s.Admittable[sharedName] == 8 })
	for _, healthy := range []bool{false, true} {
		r.must(vendor.SetHealth(gpuName, "a", healthy))
		r.awaitSnapshot("the change", func(s core.Snapshot) bool {
			_, planned := s.Plan.Count(sharedName)
			if atKubelet := len(r.kubelet.State().Resources[sharedName].Healthy); s.Admittable[sharedName] > min(planned, atKubelet) && healthy {
				t.Fatalf("%d are admittable while the kubelet has %d", s.Admittable[sharedName], atKubelet)
			}
			if planned == 4 && s.Admittable[sharedName] != 4 {
				t.Fatalf("%d are admittable while the plan has 4", s.Admittable[sharedName])
			}
			return (s.Admittable[sharedName] == 8) == healthy
		})
		if !healthy {
			r.await(sharedName, 4, 4)
		}
	}
}
