package e2e

import (
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

func TestSharedPodsAreSpreadOverTheCards(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{})
	lab.Subtest(t, "each lands on the least-used card", func(t *testing.T) { expectLeastUsedPlacement(t, n) })
	lab.Subtest(t, "one that asks for two sees two cards, even when one is busier", func(t *testing.T) {
		n.Delete(n.ByCard(n.Pods())[card1]...)
		expectSpread(t, n, n.Pods(), map[string]int{card0: 3})
		expectDevices(t, n, n.Start(cluster.Asking(2, sharedGPU)), card0, card1)
	})
}

// expectLeastUsedPlacement leaves three pods on each card.
func expectLeastUsedPlacement(t *testing.T, n *cluster.Node) {
	t.Helper()
	n.AwaitCapacity(cluster.Counts{sharedGPU: 8, gpu: 0})
	pods := n.StartMany(6, shared)
	expectSpread(t, n, pods, map[string]int{card0: 3, card1: 3})

	// Each card in turn, so that neither a fixed order nor a round robin passes.
	byCard := n.ByCard(pods)
	for _, card := range []string{card1, card0} {
		n.Delete(byCard[card][0])
		expectDevices(t, n, n.Start(shared), card)
	}
}
