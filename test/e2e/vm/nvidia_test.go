package vm

import (
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const (
	nvidiaMemory  = "example.com/nvidia-memory"
	nvidiaClaimed = "example.com/nvidia-claimed"

	// override raises NVIDIA's limit to 8 GiB, and overridingImage has it among its variables.
	override        = api.EnvNVIDIALimit + "=8192"
	overridingImage = "localhost/overriding:e2e"

	// nvidiaConfig has one card on each front end.
	nvidiaConfig = `version: v1
rules:
- from: nvidia.com/gpu
  devices: {indexes: [0]}
  offer: [{name: ` + nvidiaMemory + `, memoryUnit: 1Gi, memoryLimit: 100%}]
- from: nvidia.com/gpu
  via: dra
  offer: [{name: ` + nvidiaClaimed + `, memoryUnit: 1Gi, memoryLimit: 100%}]
`
)

// toolkit tells the component nvidia-cdi where the driver and the hook are. NVIDIA's plugin then puts the hook into its CDI spec.
var toolkit = cluster.Object{
	"containers": []cluster.Object{{"name": cluster.VendorContainer, "env": []cluster.Object{
		{"name": "NVIDIA_DRIVER_ROOT", "value": cluster.DriverRoot},
		{"name": "NVIDIA_CDI_HOOK_PATH", "value": cluster.HookPath},
	}}},
	"volumes": []cluster.Object{{"name": "driver-root", "hostPath": cluster.Object{"path": cluster.DriverRoot}}},
}

func testHookLimits(t *testing.T, m machine) {
	m.InstallHook()
	m.install(cluster.Proxy{
		Config: nvidiaConfig, Components: []string{"dra", "nvidia-cdi", "memory-limit"}, Patches: []cluster.Object{toolkit},
	})
	m.AwaitAllocatable(cluster.Counts{nvidiaMemory: 16})
	m.AwaitOpen(cluster.Counts{nvidiaClaimed: 1})

	// The admission policy sees neither an image's variables nor a ConfigMap's.
	inImage := filling(2, nvidiaMemory)
	inImage.Image = overridingImage
	inPod := filling(2, nvidiaMemory)
	inPod.EnvFrom = "overriding"
	m.Run("kubectl", "create", "configmap", inPod.EnvFrom, "--from-literal", override)
	pods := m.startAll(filling(2, nvidiaMemory), fillingClaim(5, nvidiaClaimed), inPod, inImage)
	m.expectGot(t, pods[0], 2)
	m.awaitLimit(pods[0], 2, status.HeldByDriver)
	m.expectGot(t, pods[1], 5)
	m.awaitLimit(pods[1], 5, status.HeldByDriver)
	if label := m.State().Labels[api.MemoryLimitLabel]; label != "driver" {
		t.Errorf("the label %s is %q, want driver", api.MemoryLimitLabel, label)
	}

	// containerd lists the image's value, then the proxy's, then the pod's. A program sees the last, and the hook takes the first.
	if seen := m.Env(pods[2], cluster.MainContainer)[api.EnvNVIDIALimit]; seen != "8192" {
		t.Errorf("the pod that sets the variable sees %q", seen)
	}
	m.expectGot(t, pods[2], 2)
	m.awaitLimit(pods[2], 2, status.HeldByDriver)
	m.expectGot(t, pods[3], 8)
	expectNotHeld(t, m, pods[3], api.EnvNVIDIALimit)

	m.RemoveHook()
	unhooked := m.Start(filling(2, nvidiaMemory).On(m.Node))
	if got := m.got(t, unhooked, cluster.MainContainer); got < 16<<30 {
		t.Errorf("without the hook a pod got only %d bytes, so something else limits it", got)
	}
	expectNotHeld(t, m, unhooked, "toolkit")

	for _, pod := range pods[:3] {
		if events := m.CountPodEvents(pod, api.ReasonLimitNotHeld); events > 0 {
			t.Errorf("%v was always limited, and has the Event %s", pod, api.ReasonLimitNotHeld)
		}
	}
}

// expectNotHeld checks that status and an Event say why a pod's limit of 2 GiB is not held.
func expectNotHeld(t *testing.T, m machine, pod cluster.Pod, cause string) {
	t.Helper()
	reason := m.awaitLimit(pod, 2, status.HeldByNone)
	t.Logf("the limit of %s is not held: %s", pod.Metadata.Name, reason)
	if !strings.Contains(reason, cause) {
		t.Fatalf("that does not name %s", cause)
	}
	m.AwaitPodEvent(pod, api.ReasonLimitNotHeld, cause)
}
