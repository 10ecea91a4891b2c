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

	withoutGPU.AwaitProxyLog(cluster.ProxyContainer, "the proxy is idle")
	t.Log(withoutGPU.AwaitStatus("the proxy is idle"))
	metrics := withoutGPU.ProxyMetrics()
	if !strings.Contains(metrics, "\nshare_proxy_ready 1\n") || !strings.Contains(metrics, "\nshare_proxy_problems 0\n") {
		t.Errorf("the idle proxy would raise an alert:\n%s", metrics)
	}
	// A plugin that keeps failing is ready for moments too.
	withoutGPU.AwaitProxyLog(cluster.VendorContainer, "Waiting indefinitely")
	t.Logf("NVIDIA's container has restarted %d times", withoutGPU.AwaitProxy().Container(cluster.VendorContainer).RestartCount)
}

// expectOlderConfigIsMarked uses a config that the proxy refuses, so that the mark lasts.
func expectOlderConfigIsMarked(t *testing.T, n *cluster.Node) {
	admin := n.Plugin()
	if out := admin.Await("status", "1 node has no GPU for this install's plugins: node-3"); strings.Contains(out, "older-config") {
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
	t.Log(n.AwaitStatus(append(texts, "no vendor's plugin has registered")...))
	pod := n.AwaitProxyLog(cluster.VendorContainer, "error starting plugins")
	n.AwaitPodEvent(pod, "Unhealthy", "Readiness probe failed", "503")
}

// expectBrokenGPUNodeIsNotIdle makes a GPU node of one that had none, first without a card, and then takes its card again.
func expectBrokenGPUNodeIsNotIdle(t *testing.T, n *cluster.Node) {
	const summary, label = prefix + "cards", "nvidia.com/gpu.present"
	n.Run("kubectl", "annotate", "node", n.Name, "--overwrite", summary+`={"version": 1, "gpu": "expected"}`)
	n.AwaitStatus("has had GPUs", "kubectl annotate node "+n.Name+" "+summary+"-")
	n.Run("kubectl", "annotate", "node", n.Name, summary+"-")
	n.AwaitStatus("the proxy is idle")

	idle := n.AwaitProxy()
	n.Label(label, "true")
	n.Delete(idle)
	expectUnready(t, n, "has the label "+label)
	n.PlugIn(cardsOf(16)...)
	n.AwaitAllocatable(cluster.Counts{gpu: 1})
	n.Unlabel(label)

	working := n.AwaitProxy()
	n.Unplug()
	n.Delete(working)
	expectUnready(t, n, "has had GPUs", "delete the Node")
}
