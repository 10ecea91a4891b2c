package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// underBothFrontEnds runs a test of a config with one rule, on a new node each time. The test installs the proxy, which can kill.
func underBothFrontEnds(t *testing.T, config string, card fakenvml.Card, test func(*testing.T, *cluster.Node, cluster.Proxy)) {
	t.Run("device plugin", func(t *testing.T) {
		test(t, lab.Node(t, card), cluster.Proxy{Config: config, Components: []string{"usage", "overuse"}})
	})
	t.Run("DRA", func(t *testing.T) {
		needDRA(t)
		config := strings.Replace(config, "\n  offer:", "\n  via: dra\n  offer:", 1)
		n := lab.Node(t, card)
		n.ApplyManifestsOf(config)
		test(t, n, cluster.Proxy{Config: config, Components: []string{"dra", "usage", "overuse"}})
	})
}

// NVIDIA's hook fails a container that has its variables on such a node. The nodes that can hold a limit are in vm/.
func TestALimitThatNoDriverHoldsIsHeldByAKillOrWithheld(t *testing.T) {
	config := offering(
		"{name: "+gpu+"}",
		replicasOffer(4, "memoryLimit: 200%", "overuse: reclaim"),
		"{name: "+gpuMemory+", memoryUnit: 1Gi, memoryLimit: 100%}")
	underBothFrontEnds(t, config, twoCards[0], func(t *testing.T, n *cluster.Node, unmounted cluster.Proxy) {
		awaitOffers := n.AwaitAllocatable
		if slices.Contains(unmounted.Components, "dra") {
			awaitOffers = n.AwaitOpen
		}
		expectFallback := func(cause string) cluster.Pod {
			t.Helper()
			awaitRows(n, "has offer[2] withheld: the driver cannot hold its memoryLimit: "+cause, `or add "overuse: kill"`)
			awaitOffers(cluster.Counts{gpu: 1, sharedGPU: 4, gpuMemory: 0})
			pod := n.Start(booking(1, sharedGPU))
			env := n.Env(pod, cluster.MainContainer)
			for _, name := range []string{api.EnvNVIDIARequest, api.EnvNVIDIALimit} {
				if value, isSet := env[name]; isSet {
					t.Errorf("%s=%s is set, though %s", name, value, cause)
				}
			}
			awaitRows(n, rowOf(pod, "0 MiB of 4096, limit 8192 MiB by kill"), "default/"+pod.Metadata.Name+": "+cause)
			if got := n.State().Labels[api.MemoryLimitLabel]; got == "driver" {
				t.Errorf("%s=%s, though %s", api.MemoryLimitLabel, got, cause)
			}
			return pod
		}

		mounted := unmounted
		mounted.Components = append([]string{"memory-limit"}, unmounted.Components...)
		n.Install(mounted)
		n.Delete(expectFallback(`NVIDIA's driver "580.0.0" has no memory limits; upgrade it to 615 or later`))

		n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Driver = fakenvml.DriverWithLimits })
		old := n.AwaitProxy()
		n.RollProxy()
		old = n.AwaitProxy(old)
		pod := expectFallback("the node has cgroup v1; boot it with cgroup v2")
		// No other pod needs the memory, so only the limit can end this loan.
		borrower := runOnGPU(n, pod, card0, 8192)
		awaitRows(n, rowOf(pod, "8192 MiB of 4096"))
		n.UseGPU(card0, fakenvml.Process{PID: borrower.PID, MiB: 9000})
		n.AwaitEnd(borrower)
		n.AwaitPodEvent(pod, api.ReasonKilled, "used 9000 MiB", "a limit of 8192 MiB")
		n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Cards[0].Processes = nil })
		n.Delete(pod)

		n.Apply(unmounted)
		n.AwaitProxy(old)
		expectFallback("the proxy does not have the node's cgroup tree; add the kustomize component memory-limit")
	})
}
