package e2e

import (
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

var standalone = cluster.Proxy{Standalone: true}

func TestStandalone(t *testing.T) {
	n := sharingNode(t, standalone)
	lab.Subtest(t, "pods land on the least-used card", func(t *testing.T) { expectLeastUsedPlacement(t, n) })
	n.DeleteWorkloads()
	lab.Subtest(t, "a kubelet restart keeps pods and faults", func(t *testing.T) { expectKubeletRestartKeepsPodsAndFaults(t, n) })
}

// The kubelet deletes the vendor's socket, so the next proxy has to get the vendor to make another.
func TestStandaloneRecoversFromAProxyRestartAfterAKubeletRestart(t *testing.T) {
	n := sharingNode(t, standalone)
	first := n.Start(shared)
	n.RestartKubelet()

	old := n.AwaitProxy()
	n.Delete(old)
	n.AwaitProxy(old)
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 8, gpu: 0})
	expectDevices(t, n, n.Start(shared), otherCard(n.Card(first)))
	n.ExpectUndisturbed(first)
}
