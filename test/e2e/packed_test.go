package e2e

import (
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const packedOffer = "{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, policy: packed}"

func TestPackedMemoryLeavesCardsForLargePods(t *testing.T) {
	n := lab.Node(t, cardsOf(15, 15, 15)...)
	n.Install(cluster.Proxy{Config: offering(wholeOffer, packedOffer)})
	n.AwaitAllocatable(cluster.Counts{gpu: 3, gpuMemory: 15})
	small := n.StartMany(3, gib(4))
	expectSpread(t, n, small, map[string]int{card0: 3})

	restartProxy(n)
	n.AwaitAllocatable(cluster.Counts{gpu: 2, gpuMemory: 12 + 15})
	// By itself, the init container would fit beside the small pods.
	large := n.Start(cluster.Workload{InitLimits: gib(2).Limits, Limits: gib(14).Limits})
	expectDevices(t, n, large, card1)
	if got := n.Devices(large, cluster.InitContainer); len(got) != 1 || got[0] != card1 {
		t.Errorf("the init container saw %v, want %s", got, card1)
	}
	expectDevices(t, n, n.Start(cluster.Asking(1, gpu)), n.Cards()[2].UUID)

	n.AwaitAllocatable(cluster.Counts{gpu: 1, gpuMemory: 12 + 14 + 3})
	n.RestartKubelet()
	n.ExpectUndisturbed(small...)
	n.AwaitAllocatable(cluster.Counts{gpu: 1, gpuMemory: 12 + 14 + 3})
	expectDevices(t, n, n.Start(gib(3)), card0)
}

func TestDRAPackedMemoryLeavesCardsForLargePods(t *testing.T) {
	n := draNode(t, viaDRA(wholeOffer, packedOffer), cardsOf(15, 15, 15)...)
	n.AwaitOpen(cluster.Counts{gpu: 3, gpuMemory: 3})
	// They start one by one. While the scheduler binds a pod it can count that claim twice, and then finds the card full.
	small := []cluster.Pod{n.Start(claimOf("4Gi")), n.Start(claimOf("4Gi")), n.Start(claimOf("4Gi"))}
	expectSpread(t, n, small, map[string]int{card0: 3})

	restartProxy(n)
	n.AwaitOpen(cluster.Counts{gpu: 3, gpuMemory: 3})
	expectDevices(t, n, n.Start(claimOf("14Gi")), card1)
	expectDevices(t, n, n.Start(cluster.Asking(1, gpu)), n.Cards()[2].UUID)
	n.ExpectUndisturbed(small...)
}

func restartProxy(n *cluster.Node) {
	proxy := n.AwaitProxy()
	n.Delete(proxy)
	n.AwaitProxy(proxy)
}
