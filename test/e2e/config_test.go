package e2e

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// offering returns a config that gives every card these offers, each a YAML flow mapping.
func offering(offers ...string) string {
	return "version: v1\nrules:\n- from: nvidia.com/gpu\n  offer: [" + strings.Join(offers, ", ") + "]\n"
}

func TestAMistakeKeepsTheLastGoodOfferAndRaisesAnEvent(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{})
	lab.Subtest(t, "in the label", func(t *testing.T) { checkBadLabel(t, n) })
	n.DeleteWorkloads()
	n.Label(replicasLabel, "4")
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 8})
	lab.Subtest(t, "in the config", func(t *testing.T) { checkBadEdit(t, n) })
}

func checkBadEdit(t *testing.T, n *cluster.Node) {
	proxy := n.AwaitProxy()
	n.Configure(offering("{name: nvidia.com/sharedgpu, replicaz: 2}"))
	if message := n.AwaitEvent("InvalidConfig"); !strings.Contains(message, "replicaz") {
		t.Errorf("the Event says %q, want the misspelt key", message)
	}
	expectStillSharingFourWays(t, n)

	n.Configure(offering("{name: nvidia.com/sharedgpu, replicas: 2}"))
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	n.ExpectUndisturbed(proxy)
}

func TestNVIDIAsTimeSlicingFileWorksAsTheConfig(t *testing.T) {
	const sliced = "nvidia.com/gpu.shared"
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Config: `
version: v1
flags:
  migStrategy: none
sharing:
  timeSlicing:
    renameByDefault: true
    failRequestsGreaterThanOne: true
    resources:
    - name: nvidia.com/gpu
      devices: [1]
      replicas: 4
`})
	n.AwaitAllocatable(cluster.Counts{sliced: 4, gpu: 1})
	expectSpread(t, n, n.StartMany(2, cluster.Asking(1, sliced)), map[string]int{card1: 2})
	expectDevices(t, n, n.Start(whole), card0)
	t.Logf("a request for two: %v", n.AwaitRefused(n.Create(cluster.Asking(2, sliced))))
}
