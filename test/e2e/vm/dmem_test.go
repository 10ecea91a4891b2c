package vm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const (
	drmMemory  = "example.com/drm-memory"
	drmClaimed = "example.com/drm-claimed"

	// drmConfig has one card on each front end.
	drmConfig = `version: v1
rules:
- from: gpu.intel.com/i915
  devices: {pci: "0000:03:00.0"}
  deviceMemory: 16Gi
  offer: [{name: ` + drmMemory + `, memoryUnit: 1Gi, memoryLimit: 100%}]
- from: gpu.intel.com/i915
  via: dra
  deviceMemory: 16Gi
  offer: [{name: ` + drmClaimed + `, memoryUnit: 1Gi, memoryLimit: 100%}]
`
)

// slowIntel keeps the probe from restarting Intel's plugin while it is still starting.
var slowIntel = cluster.Object{"containers": []cluster.Object{{"name": "intel", "livenessProbe": cluster.Object{"failureThreshold": 60}}}}

func testKernelLimits(t *testing.T, m machine) {
	m.install(cluster.Proxy{
		Manifests: overlayDir + "intel", WithoutNVIDIA: true, Config: drmConfig,
		Components: []string{"dra", "memory-limit", "memory-limit-dmem"}, Patches: []cluster.Object{m.sys, slowIntel},
	})
	m.AwaitAllocatable(cluster.Counts{drmMemory: 16})
	m.AwaitOpen(cluster.Counts{drmClaimed: 1})

	small := m.startAll(filling(2, drmMemory), fillingClaim(2, drmClaimed))
	for _, pod := range small {
		m.expectGot(t, pod, 2)
		m.awaitLimit(pod, 2, status.HeldByDriver)
		m.expectGot(t, m.Crash(pod, cluster.MainContainer), 2)
	}
	// A restarted kubelet ends a pod whose finished init container had devices, unless their plugin is back
	// before it has read its pods. Under emulation that race is often lost, so such pods come later.
	m.Run("systemctl", "daemon-reload")
	m.RestartKubelet()
	m.AwaitAllocatable(cluster.Counts{drmMemory: 16})
	expectFull(t, m, "the kubelet has restarted", small)

	// The kubelet gives the init container's four units to the other two again.
	three := filling(2, drmMemory)
	three.SecondLimits = cluster.Counts{drmMemory: 3}
	three.InitLimits = cluster.Counts{drmMemory: 4}
	threeOfAClaim := fillingClaim(5, drmClaimed)
	threeOfAClaim.SecondLimits = cluster.Counts{}
	threeOfAClaim.InitLimits = cluster.Counts{}
	threeOfAClaim.AllUseClaim = true
	large := m.startAll(three, threeOfAClaim)
	for _, pod := range large {
		m.expectGot(t, pod, 5, cluster.InitContainer)
		m.expectGot(t, pod, 5)
		m.awaitLimit(pod, 5, status.HeldByDriver)
	}
	logDurations(t, m)

	pods := slices.Concat(small, large)
	m.stopProxy()
	m.AwaitAllocatable(cluster.Counts{drmMemory: 0})
	expectFull(t, m, "the proxy is down", pods)
	waiting := large[0]
	before := m.Refresh(waiting).Container(cluster.MainContainer)
	m.Signal(waiting, cluster.MainContainer, "KILL")
	late := []cluster.Pod{m.Create(filling(3, drmMemory).On(m.Node)), m.Create(fillingClaim(3, drmClaimed).On(m.Node))}
	t.Log("while the proxy is down, the kubelet says:", m.AwaitPodEvent(waiting, "Failed", drmMemory))
	m.Keep("new containers wait", cluster.StatusRefresh, func() error {
		for _, pod := range append([]cluster.Pod{waiting}, late...) {
			pod = m.Refresh(pod)
			now := pod.Container(cluster.MainContainer)
			if pod.Failed() || (now.State.Running != nil && now.ContainerID != before.ContainerID) {
				return fmt.Errorf("one did not: %v", pod)
			}
		}
		return nil
	})

	m.startProxy()
	m.AwaitAllocatable(cluster.Counts{drmMemory: 16})
	m.Hurry(waiting, late[1])
	m.expectGot(t, m.AwaitRunning(waiting), 5)
	for _, pod := range late {
		m.expectGot(t, m.AwaitRunning(pod), 3)
	}
	expectFull(t, m, "the proxy is back", pods)
	for _, pod := range large {
		m.awaitLimit(pod, 5, status.HeldByDriver)
	}
}

// expectFull checks that pods which have taken all they could still get no further byte.
func expectFull(t *testing.T, m machine, when string, pods []cluster.Pod) {
	t.Helper()
	for _, pod := range pods {
		got := m.Run("kubectl", "exec", pod.Metadata.Name, "--container", cluster.MainContainer, "--", "sh", "-c", fill+"; echo $GOT")
		if got != "0" {
			t.Fatalf("%s, and %v got %s bytes above its limit", when, pod, got)
		}
	}
}

var duration = regexp.MustCompile(`(?m)^\w+_request_duration_seconds_(sum|count)\{method="PreStartContainer"\}.*`)

// logDurations shows how long the proxy took to answer PreStartContainer, in which it sets a limit.
func logDurations(t *testing.T, m machine) {
	t.Helper()
	lines := duration.FindAllString(m.ProxyMetrics(), -1)
	if len(lines) == 0 {
		t.Error("the metrics have no duration of PreStartContainer")
	}
	t.Logf("under emulation:\n%s", strings.Join(lines, "\n"))
}
