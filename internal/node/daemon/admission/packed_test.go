package admission

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/rename"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
	fakevendor "github.com/share-proxy/share-proxy/test/fake-vendor"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const packedMemory = `{from: "*", offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, policy: packed, memoryLimit: 100%}]}`

// startPacking starts a proxy for the cards GPU-a and GPU-b, of 16 GiB each.
func (r *rig) startPacking() {
	r.startProxy(packedMemory)
	card := rename.Facts{MemoryMiB: 16 << 10, DriverLimits: true}
	r.proxy.SetFacts(map[string]rename.Facts{"GPU-a": card, "GPU-b": card}, "")
}

// packing leaves 4 GiB free on GPU-a, and all of GPU-b.
func (r *rig) packing() *fakevendor.Plugin {
	r.startPacking()
	vendor := r.startVendor(fakevendor.Options{
		Habits: fakevendor.NVIDIA(), PreStartRequired: true,
		Resources: map[string][]fakevendor.Device{gpuName: fakevendor.Devices("GPU-a", "GPU-b")},
	})
	r.await(memoryName, 16, 16)
	r.admit(memoryName, 12, "GPU-a")
	r.await(memoryName, 12+16, 4)
	return vendor
}

// admitWithInit returns the cards of a new pod's init container and of its main one.
func (r *rig) admitWithInit(initUnits, mainUnits int) string {
	r.Helper()
	spec := fakekubelet.NewPod("with-init", memoryName, mainUnits)
	spec.InitContainers = []fakekubelet.Container{{Limits: map[string]int{memoryName: initUnits}}}
	pod, err := r.kubelet.Admit(testkit.Context(r), spec)
	r.must(err)
	return cardsOf(pod.InitContainers[0]) + " " + cardsOf(pod.Containers[0])
}

// awaitBooks waits until each card has these accounts, each written as booking/limit in GiB.
func (r *rig) awaitBooks(want string) {
	r.Helper()
	for ctx := testkit.Context(r); ; {
		snap, books := r.proxy.Books(nil)
		var got []string
		for _, card := range books.Cards {
			for _, a := range card.Accounts {
				got = append(got, fmt.Sprintf("%s=%d/%d%s", card.DriverID, a.Booked.MiB()>>10, a.LimitMiB>>10, a.Doubt))
			}
		}
		if slices.Sort(got); strings.Join(got, " ") == want {
			return
		}
		select {
		case <-snap.Updated:
		case <-ctx.Done():
			r.Fatalf("the books have %q, want %s", got, want)
		}
	}
}

func TestAPackedPodKeepsItsCardAndLimitAcrossRestarts(t *testing.T) {
	r := newRig(t)
	vendor := r.packing()
	if env := r.admit(memoryName, 5, "GPU-b").Reply.Envs; env["NVIDIA_GPU_MEMORY_LIMIT"] != "5120" || env["SHARE_PROXY_CARD"] != "v1:GPU-b" {
		t.Errorf("its variables are %v", env)
	}
	var preStarted []string
	for _, call := range vendor.Calls(fakevendor.PreStart) {
		preStarted = append(preStarted, call.IDs...)
	}
	if !slices.Equal(preStarted, []string{"GPU-a", "GPU-b"}) {
		t.Errorf("the vendor prepared %v", preStarted)
	}

	r.proxy.Close()
	r.kubelet.Stop()
	r.must(r.kubelet.Start())
	r.startPacking()
	r.await(memoryName, 17+11, 4)
	r.awaitBooks("GPU-a=12/12 GPU-b=5/5")
	r.admit(memoryName, 4, "GPU-a")
}

func TestThePodWatchKeepsAnInitContainerOnTheCardOfTheMainOne(t *testing.T) {
	r := newRig(t)
	r.opts.Timing.Propagation = time.Second // the longest wait for the watch
	r.watchPods()
	r.packing()
	if got := r.admitWithInit(2, 10); got != "GPU-b GPU-b" {
		t.Errorf("the containers are on %s", got)
	}
	r.awaitBooks("GPU-a=12/12 GPU-b=10/10")
}

func TestWithoutThePodWatchAMainContainerThatDoesNotFitGetsAnotherCard(t *testing.T) {
	r := newRig(t)
	r.packing()
	if got := r.admitWithInit(2, 16); got != "GPU-a GPU-b" {
		t.Errorf("the containers are on %s", got)
	}
	r.awaitBooks("GPU-a=12/12 GPU-a=2/2 GPU-b=16/16")
	r.await(memoryName, 12+16+2, 0)
}

func TestAHoldWithoutARecordOfItsCardPutsEveryBookingOfItsPodInDoubt(t *testing.T) {
	r := newRig(t)
	r.packing()
	r.awaitBooks("GPU-a=12/12")
	env := func(card string) map[string]string {
		return map[string]string{"SHARE_PROXY_RESOURCE": memoryName, "SHARE_PROXY_MEMORY_MIB": "1024", "SHARE_PROXY_CARD": card}
	}
	r.proxy.core.Record(core.Update{Holders: map[core.Owner]core.Holder{"later release": {Pod: "ns/p", UID: "p", Allocations: []core.Allocation{
		core.NewAllocation(memoryName, []string{"share-proxy::20"}, env("v1:GPU-b")),
		core.NewAllocation(memoryName, []string{"share-proxy::21"}, env("v2:GPU-b")),
	}}}})
	r.awaitBooks("GPU-a=12/12 GPU-b=1/0" + string(core.DoubtUnplaced))
	r.await(memoryName, 14, 19)
}
