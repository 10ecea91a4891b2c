package e2e

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

func TestEachNodeKeepsToItsOwnCardsAndKubelet(t *testing.T) {
	nodes := lab.Nodes(t, cardsOf(16), cardsOf(16), nil)
	first, second, withoutGPU := nodes[0], nodes[1], nodes[2]
	first.Label(replicasLabel, "2")
	second.Label(replicasLabel, "3")
	nodes.Install(cluster.Proxy{})
	first.AwaitAllocatable(cluster.Counts{sharedGPU: 2})
	second.AwaitAllocatable(cluster.Counts{sharedGPU: 3})

	onFirst, onSecond := first.Start(shared.On(first)), first.Start(shared.On(second))
	secondCard := second.Cards()[0].UUID
	expectDevices(t, first, onFirst, card0)
	expectDevices(t, second, onSecond, secondCard)
	if status := second.AwaitStatus(secondCard, onSecond.Metadata.Name); strings.Contains(status, card0) {
		t.Errorf("the second node shows the first one's card:\n%s", status)
	}
	if metrics := second.ProxyMetrics(); !strings.Contains(metrics, secondCard) {
		t.Errorf("the second node's metrics lack its card:\n%s", metrics)
	}
	expectNoRoom(t, first, shared.On(withoutGPU))
	expectDevices(t, first, first.Start(cluster.Workload{}.On(withoutGPU)))

	second.RestartKubelet()
	first.ExpectUndisturbed(onFirst, onSecond)

	deleted := withoutGPU.State().UID
	withoutGPU.DeleteNode()
	withoutGPU.RestartKubelet()
	if withoutGPU.State().UID == deleted {
		t.Error("the kubelet made no new Node")
	}
}
