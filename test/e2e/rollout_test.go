package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const proxyDaemonSet = "daemonset/share-proxy"

// expectIdleNodeInRollout replaces every proxy, under the shipped manifests.
func expectIdleNodeInRollout(t *testing.T, nodes cluster.Nodes, withoutGPU *cluster.Node) {
	var old []cluster.Pod
	for _, n := range nodes {
		old = append(old, n.AwaitProxy())
	}
	withoutGPU.RollProxy()
	withoutGPU.Run("kubectl", "rollout", "status", proxyDaemonSet, "--namespace", cluster.ProxyNamespace, "--timeout", "2m")
	for _, n := range nodes {
		n.AwaitProxy(old...)
	}

	pod := withoutGPU.AwaitProxyLog(cluster.ProxyContainer, "the proxy is idle")
	for _, name := range []string{cluster.ProxyContainer, cluster.VendorContainer} {
		if restarts := pod.Container(name).RestartCount; restarts > 0 {
			t.Errorf("%s has restarted %d times", name, restarts)
		}
	}
	t.Log(withoutGPU.AwaitStatus("the proxy is idle"))
	metrics := withoutGPU.ProxyMetrics()
	if !strings.Contains(metrics, "\nshare_proxy_ready 1\n") || !strings.Contains(metrics, "\nshare_proxy_problems 0\n") {
		t.Errorf("the idle proxy would raise an alert:\n%s", metrics)
	}
}

// expectOlderConfigIsMarked uses a config that the proxy refuses, so that the mark lasts.
func expectOlderConfigIsMarked(t *testing.T, n *cluster.Node) {
	admin := n.Plugin()
	if out := admin.Await("status", "1 node has no GPU: node-3"); strings.Contains(out, "older-config") {
		t.Errorf("the config has not changed, and status says:\n%s", out)
	}
	n.Configure("version: v1\nrule: []\n")
	admin.Await("status -o wide", "current,older-config", n.Name+": it runs the config", "or the proxy has refused it")
	admin.Expect("status "+n.Name, "Warning: "+n.Name+": it runs the config", "Config revision: ")
	admin.Expect("status "+n.Name+" -o yaml", "olderConfig: true", "  live:\n")

	n.Configure("# This is only a comment.\n" + shippedConfig(t))
	n.Await("the mark to go", func() error {
		out, err := admin.Try("status", n.Name, "-o", "yaml")
		if err == nil && (strings.Contains(out, "olderConfig") || !strings.Contains(out, "configMapRevision")) {
			err = fmt.Errorf("status says:\n%s", out)
		}
		return err
	})
}

func shippedConfig(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(shipped("deploy/kustomize/base/config.yaml"))
	testkit.Must(t, err)
	return string(text)
}

// expectUnready checks that the node's proxy would stop a rolling update, and says all the texts.
func expectUnready(t *testing.T, n *cluster.Node, texts ...string) {
	t.Helper()
	pod := n.AwaitProxyLog(cluster.VendorContainer, "Waiting indefinitely")
	n.AwaitPodEvent(pod, "Unhealthy", "Startup probe failed", "503")
	status := n.AwaitStatus(append(texts, "no vendor's plugin has registered")...)
	t.Log(status)
	if _, err := n.ReadyProxy(); err == nil || strings.Contains(status, "the proxy is idle") {
		t.Error("a GPU node that is broken counts as ready, or as idle")
	}
}

// expectBrokenGPUNodeIsNotIdle makes a GPU node of one that had none, first without a driver, and then takes its card again.
func expectBrokenGPUNodeIsNotIdle(t *testing.T, n *cluster.Node) {
	installDriver := n.PlugIn(cardsOf(16)...)
	// The shipped probe waits for 2 minutes. Only pods that are deleted get this one.
	n.Run("kubectl", "patch", proxyDaemonSet, "--namespace", cluster.ProxyNamespace, "--patch", `{"spec": {
		"updateStrategy": {"type": "OnDelete"},
		"template": {"spec": {"containers": [{"name": "vendor", "startupProbe": {"failureThreshold": 8}}]}}}}`)
	n.Delete(n.AwaitProxy())
	expectUnready(t, n)
	installDriver()
	n.AwaitAllocatable(cluster.Counts{gpu: 1})

	working := n.AwaitProxy()
	n.Unplug()
	n.Delete(working)
	expectUnready(t, n, "has had GPUs")
}
