package vm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const (
	drmKilling    = "example.com/drm-killing"
	nvidiaKilling = "example.com/nvidia-killing"

	// killingConfig has the first card of each vendor.
	killingConfig = `version: v1
rules:
- from: gpu.intel.com/i915
  devices: {pci: "0000:03:00.0"}
  deviceMemory: 16Gi
  offer: [{name: ` + drmKilling + `, memoryUnit: 1Gi, overuse: kill}]
- from: nvidia.com/gpu
  devices: {indexes: [0]}
  offer: [{name: ` + nvidiaKilling + `, memoryUnit: 1Gi, overuse: kill, memoryLimit: 100%}]
`
)

func testUsageAndKills(t *testing.T, m machine) {
	m.InstallHook()
	m.install(cluster.Proxy{
		Manifests: overlayDir + "two-vendors", Config: killingConfig, Patches: []cluster.Object{m.sys, slowIntel, toolkit},
		Components: []string{"usage", "usage-drm", "overuse", "nvidia-cdi", "memory-limit"},
	})
	m.AwaitAllocatable(cluster.Counts{drmKilling: 16, nvidiaKilling: 16})
	expectPrivateCgroups(t, m)

	// Root's processes could be killed without the capability.
	booking := cluster.Workload{Limits: cluster.Counts{drmKilling: 2, nvidiaKilling: 2}, User: 1000}
	overrides := booking
	overrides.Image = overridingImage
	pods := m.startAll(booking, overrides)
	modest, greedy := pods[0], pods[1]

	onDRM := func(pod cluster.Pod, mib int64) cluster.Process { return m.Allocate(pod, "/dev/dri/renderD128", mib) }
	onNVIDIA := func(pod cluster.Pod, mib int64) cluster.Process {
		p := m.Allocate(pod, "/dev/nvidia0", mib)
		m.UseGPU(nvidiaCards[0].UUID, fakenvml.Process{PID: p.PID, MiB: mib})
		return p
	}
	spared := []cluster.Process{onDRM(modest, 2000), onNVIDIA(modest, 1900), onDRM(greedy, 500), onNVIDIA(greedy, 400)}
	awaitUse(m, modest, 2000, 1900)
	awaitUse(m, greedy, 500, 400)
	m.awaitLimit(modest, 2, status.HeldByDriver)
	m.awaitLimit(greedy, 2, status.HeldByKill)

	// The largest process starts within the booking, or it could be killed before the test has its PID.
	largest := onDRM(greedy, 1400)
	spared = append(spared, onDRM(greedy, 600))
	m.AwaitEnd(largest)
	m.AwaitPodEvent(greedy, api.ReasonKilled, "2500 MiB", "2048 MiB")
	m.AwaitEnd(onNVIDIA(greedy, 3000))
	m.AwaitPodEvent(greedy, api.ReasonKilled, "3400 MiB", "2048 MiB")
	if err := m.Alive(spared...); err != nil {
		t.Error(err)
	}
	m.ExpectUndisturbed(pods...)
}

// expectPrivateCgroups checks that the proxy sees the node as it does on most real ones: systemd
// names the cgroups, and the proxy's own is the root of its namespace.
func expectPrivateCgroups(t *testing.T, m machine) {
	t.Helper()
	pid := m.Run("pgrep", "--exact", "--full", `.*share-proxy run`)
	file := "/proc/" + pid + "/cgroup"
	outside, inside := m.Run("cat", file), m.Run("nsenter", "--target", pid, "--cgroup", "cat", file)
	if !strings.HasPrefix(outside, "0::/kubepods.slice/") || inside != "0::/" {
		t.Fatalf("the proxy's cgroup is %q on the node, and %q to itself", outside, inside)
	}
}

// awaitUse waits until status shows that the pod uses each of these amounts on some card.
func awaitUse(m machine, pod cluster.Pod, mibs ...int64) {
	m.awaitStatus("the use of "+pod.Metadata.Name, func(s status.Report) error {
		shown := map[int64]bool{}
		for _, card := range usages(s) {
			for _, use := range card.Pods {
				if use.Name == nameOf(pod) && use.UsedMiB != nil {
					shown[*use.UsedMiB] = true
				}
			}
		}
		for _, mib := range mibs {
			if !shown[mib] {
				return fmt.Errorf("want %d MiB on a card", mib)
			}
		}
		return nil
	})
}
