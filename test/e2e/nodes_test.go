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
	lab.Subtest(t, "status gives the label for an install that selects no node", func(*testing.T) {
		for component, label := range map[string]string{"labelled-nodes": prefix + "enabled", "nvidia-nodes": "nvidia.com/gpu.present"} {
			first.Apply(cluster.Proxy{Components: []string{component}})
			first.Plugin().Expect("status", "share-proxy/share-proxy selects no node", "kubectl label node NODE "+label+"=true --overwrite\n")
		}
	})
	nodes.Install(cluster.Proxy{})
	lab.Subtest(t, "a node without a GPU lets a rolling update pass", func(t *testing.T) { expectIdleNodeInRollout(t, nodes, withoutGPU) })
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

	lab.Subtest(t, "status marks an older config", func(t *testing.T) { expectOlderConfigIsMarked(t, first) })
	lab.Subtest(t, "a GPU node that is broken is not idle", func(t *testing.T) { expectBrokenGPUNodeIsNotIdle(t, withoutGPU) })

	deleted := withoutGPU.State().UID
	withoutGPU.DeleteNode()
	withoutGPU.RestartKubelet()
	if withoutGPU.State().UID == deleted {
		t.Error("the kubelet made no new Node")
	}
}
