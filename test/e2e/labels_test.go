package e2e

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

func TestALabelTurnsSharingOnAndOffWithoutARestart(t *testing.T) {
	off, on := cluster.Counts{gpu: 2, sharedGPU: 0}, cluster.Counts{gpu: 0, sharedGPU: 16}
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{})
	proxy := n.AwaitProxy()
	n.AwaitAllocatable(off)

	n.Label(replicasLabel, "8")
	n.AwaitAllocatable(on)
	pod := n.Start(cluster.Asking(2, sharedGPU))
	expectDevices(t, n, pod, card0, card1)
	n.Delete(pod)

	n.Label(replicasLabel, "1")
	n.AwaitAllocatable(off)
	n.Label(replicasLabel, "8")
	n.AwaitAllocatable(on)
	n.Unlabel(replicasLabel)
	n.AwaitAllocatable(off)
	expectSpread(t, n, n.StartMany(2, whole), map[string]int{card0: 1, card1: 1})
	n.ExpectUndisturbed(proxy)
}

func checkBadLabel(t *testing.T, n *cluster.Node) {
	n.Label(replicasLabel, "plenty")
	if message := n.AwaitEvent("InvalidLabel"); !strings.Contains(message, replicasLabel) || !strings.Contains(message, "plenty") {
		t.Errorf("the Event says %q, want the label and its value", message)
	}
	expectStillSharingFourWays(t, n)

	n.Label(replicasLabel, "2")
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
}

func expectStillSharingFourWays(t *testing.T, n *cluster.Node) {
	t.Helper()
	n.Keep("the last good offer", cluster.StatusRefresh, func() error {
		return n.State().Allocatable.Match(cluster.Counts{sharedGPU: 8, gpu: 0})
	})
	expectSpread(t, n, n.StartMany(2, shared), map[string]int{card0: 1, card1: 1})
}
