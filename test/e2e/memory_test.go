package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	wholeOffer  = "{name: nvidia.com/gpu}"
	memoryOffer = "{name: nvidia.com/gpu-memory, memoryUnit: 1Gi}"
)

func gib(count int) cluster.Workload { return cluster.Asking(count, gpuMemory) }

func TestCapacityCountsEachCardsOwnMemory(t *testing.T) {
	for name, tc := range map[string]struct {
		sizes []uint64
		want  cluster.Counts
	}{
		"three alike": {[]uint64{8, 8, 8}, cluster.Counts{gpu: 3, gpuMemory: 24}},
		"two sizes":   {[]uint64{12, 16}, cluster.Counts{gpu: 2, gpuMemory: 28}},
	} {
		t.Run(name, func(t *testing.T) {
			n := lab.Node(t, cardsOf(tc.sizes...)...)
			n.Install(cluster.Proxy{Config: offering(wholeOffer, memoryOffer)})
			n.AwaitCapacity(tc.want)
		})
	}
}

// The first proxy sees no reserved memory, as the first release did not.
func TestOnlyUsableMemoryIsOfferedAndAPodWithTheOldCountRunsOn(t *testing.T) {
	n := lab.Node(t, cardsOf(15)...)
	n.Install(cluster.Proxy{Config: offering(memoryOffer)})
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 15})
	old := n.Start(gib(15))

	n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Cards[0].ReservedMiB, gpus.Cards[0].UsedMiB = 393, 100 })
	proxy := n.AwaitProxy()
	n.Delete(proxy)
	n.AwaitProxy(proxy)
	n.Await("the figures that nvidia-smi would show", func() error {
		figures := n.State().Annotations
		got := []string{figures[prefix+"devices.0.memory.total"], figures[prefix+"devices.0.memory.used"], figures[prefix+"devices.0.memory.free"]}
		if !slices.Equal(got, []string{"15360", "100", "14867"}) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 15})
	n.RestartKubelet()
	n.ExpectUndisturbed(old)

	n.Delete(old)
	n.AwaitCapacity(cluster.Counts{gpuMemory: 14})
	expectNoRoom(t, n, gib(15))
	n.Start(gib(14))
}

func TestPodsAskForMemoryOfTwoCards(t *testing.T) {
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Config: offering(memoryOffer)})
	for _, tc := range []struct {
		name  string
		check func(*testing.T, *cluster.Node)
	}{
		{"an init container and a larger main container share one card", checkInitAndLargerMain},
		{"a pod that fits no card waits without failing", checkPodThatFitsNoCard},
		{"memory freed across cards fails few pods of a waiting Deployment", checkMemoryFreedAcrossCards},
	} {
		n.DeleteWorkloads()
		n.AwaitAllocatable(cluster.Counts{gpuMemory: 16})
		lab.Subtest(t, tc.name, func(t *testing.T) { tc.check(t, n) })
	}
}

func checkPodThatFitsNoCard(t *testing.T, n *cluster.Node) {
	n.Deploy("model", 3, gib(10))
	if got, want := settle(t, n, 3, 0), (tally{Running: 2, Pending: 1}); got != want {
		t.Fatalf("pods are %+v, want %+v", got, want)
	}
	running := cluster.Filter(n.Pods(), cluster.Pod.Running)
	expectSpread(t, n, running, map[string]int{card0: 1, card1: 1})

	// The Deployment replaces the pod that ends, so one is left waiting again.
	n.Delete(running[0])
	n.Await("a waiting pod to take the free card", func() error {
		if got := tallyOf(n.Pods()); got != (tally{Running: 2, Pending: 1}) {
			return fmt.Errorf("pods are %+v", got)
		}
		return nil
	})
	expectSpread(t, n, cluster.Filter(n.Pods(), cluster.Pod.Running), map[string]int{card0: 1, card1: 1})
}

func checkInitAndLargerMain(t *testing.T, n *cluster.Node) {
	pod := n.Start(cluster.Workload{InitLimits: gib(2).Limits, Limits: gib(10).Limits})
	if got, want := n.Devices(pod, cluster.InitContainer), []string{n.Card(pod)}; !slices.Equal(got, want) {
		t.Errorf("the init container saw %v, and the main one %v", got, want)
	}
	for container, want := range map[string]string{cluster.InitContainer: "2048", cluster.MainContainer: "10240"} {
		if got := n.Env(pod, container)["SHARE_PROXY_MEMORY_MIB"]; got != want {
			t.Errorf("container %s was told of %q MiB, want %s", container, got, want)
		}
	}
}

func checkMemoryFreedAcrossCards(t *testing.T, n *cluster.Node) {
	expectSpread(t, n, []cluster.Pod{n.Start(gib(10)), n.Start(gib(10))}, map[string]int{card0: 1, card1: 1})
	small := n.Start(gib(4))
	n.AwaitAllocatable(cluster.Counts{gpuMemory: 24 + 6})
	n.Deploy("waiting", 1, gib(9))
	n.Await("the Deployment to wait", func() error {
		if got := tallyOf(n.PodsOf("waiting")); got != (tally{Pending: 1}) {
			return fmt.Errorf("its pods are %+v", got)
		}
		return nil
	})

	n.Delete(small) // 12 GiB are free now, 6 on each card
	got := settle(t, n, 3, 2)
	t.Logf("failed pods: %d", got.Failed)
	if got.Pending != 1 {
		t.Errorf("pods are %+v, want the Deployment's to be Pending", got)
	}
	for _, pod := range cluster.Filter(n.Pods(), cluster.Pod.Failed) {
		t.Log(pod)
	}
}
