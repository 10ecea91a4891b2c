package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// oneCardEach puts the first card under DRA, and shares the second through the device plugin API.
const oneCardEach = `version: v1
rules:
- {from: nvidia.com/gpu, devices: {indexes: [0]}, via: dra, offer: [{name: example.com/dra, replicas: 2}]}
- {from: nvidia.com/gpu, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}
`

// expectOneProblem checks that status has one problem, with all the texts, and that the other rule works.
func expectOneProblem(t *testing.T, n *cluster.Node, texts ...string) {
	t.Helper()
	_, problems, _ := strings.Cut(n.AwaitStatus(texts...), "Problems:\n")
	if strings.Contains(problems, "\n") || !strings.Contains(problems, texts[0]) {
		t.Errorf("the problems are:\n%s\nwant only the one with %q", problems, texts)
	}
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 2, gpu: 0})
	pod := n.Start(shared)
	expectDevices(t, n, pod, card1)
	n.Delete(pod)
}

func TestDRAOnAnOldClusterSaysSo(t *testing.T) {
	if lab.HasDRA() {
		t.Skip("this version of Kubernetes is new enough")
	}
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Components: []string{"dra"}, Config: oneCardEach})
	expectOneProblem(t, n, "Kubernetes 1.36.4 or later", `remove "via: dra"`)
}

func TestDRANamesEachMissingPartUntilItWorks(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Config: oneCardEach})
	expectOneProblem(t, n, "is not mounted", "add the kustomize component dra")

	complete := cluster.Proxy{Components: []string{"dra"}, Config: oneCardEach}
	n.Apply(complete)
	n.Run("kubectl", "delete", "clusterrolebinding", "share-proxy-dra")
	expectOneProblem(t, n, "cannot create ResourceSlices", "forbidden", "add the kustomize component dra")

	n.Apply(complete)
	expectOneProblem(t, n, "DeviceClass share-proxy.example.com.dra is missing", "share-proxy manifests")

	n.ApplyManifestsOf(oneCardEach)
	expectNoProblem(t, n)
	expectDevices(t, n, n.Start(cluster.Asking(1, "example.com/dra")), card0)
}

func sliceOf(node, driver, pool string, devices ...cluster.Object) cluster.Object {
	return cluster.Object{"metadata": cluster.Object{"generateName": "test-"}, "spec": cluster.Object{
		"nodeName": node, "driver": driver, "pool": cluster.Object{"name": pool, "resourceSliceCount": 1}, "devices": devices,
	}}
}

func TestAClaimForADeviceThatWasNeverPublishedFailsAlone(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(2)), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 4})
	// The proxy deletes a stranger's slice for its node, but does not see one for all nodes.
	forged := sliceOf("", "share-proxy.io", "forged", cluster.Object{"name": "phantom", "attributes": cluster.Object{
		"resource": cluster.Object{"string": sharedGPU}, "id": cluster.Object{"string": "phantom"},
	}})
	delete(forged["spec"].(cluster.Object), "nodeName")
	forged["spec"].(cluster.Object)["allNodes"] = true
	n.Send(http.MethodPost, cluster.ResourceAPI+"/resourceslices", forged)

	victim := n.Create(cluster.Workload{Claim: &cluster.Claim{Name: sharedGPU, Selector: `device.attributes["share-proxy.io"].id == "phantom"`}})
	n.AwaitPodEvent(victim, "FailedPrepareDynamicResources", "does not publish the device", "phantom", "delete it")
	n.AwaitStatus("default/"+victim.Metadata.Name, "cannot start")
	expectSpread(t, n, n.StartMany(4, shared), map[string]int{card0: 2, card1: 2})
	n.Delete(victim)
	expectNoProblem(t, n)
}

func TestTheDRAOverlayRunsItsSamplesAndWritesOnlyItsOwnSlices(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Manifests: overlayDir + "dra"})
	n.AwaitOpen(cluster.Counts{gpu: 2, sharedGPU: 8, slice10: 2, gpuMemory: 2})
	n.RunSample(overlayDir+"dra/pod.yaml", "NVIDIA_VISIBLE_DEVICES="+card0)
	n.RunSample(overlayDir+"dra/memory-pod.yaml", "NVIDIA_VISIBLE_DEVICES="+card1, "SHARE_PROXY_MEMORY_MIB=4096")
	expectNoProblem(t, n)

	proxy := n.API.As(n.Run("kubectl", "create", "token", "share-proxy", "--namespace", cluster.ProxyNamespace,
		"--bound-object-kind", "Pod", "--bound-object-name", n.AwaitProxy().Metadata.Name))
	const slices, own, driver = cluster.ResourceAPI + "/resourceslices", cluster.NodeName, "share-proxy.io"
	if _, err := proxy.Do(http.MethodPost, slices+"?dryRun=All", sliceOf(own, driver, own)); err != nil {
		t.Fatalf("the token cannot do the proxy's own work: %v", err)
	}
	for name, slice := range map[string]cluster.Object{
		"another node's": sliceOf("other", driver, own), "another node's pool's": sliceOf(own, driver, "other"), "another driver's": sliceOf(own, "example.com", own),
	} {
		if _, err := proxy.Do(http.MethodPost, slices+"?dryRun=All", slice); !denied(err) {
			t.Errorf("create %s slice: got %v, want it denied", name, err)
		}
	}
	theirs := sliceOf("other", driver, "other")
	theirs["metadata"] = cluster.Object{"name": "theirs"}
	n.Send(http.MethodPost, slices, theirs)
	if _, err := proxy.Do(http.MethodDelete, slices+"/theirs", nil); !denied(err) {
		t.Errorf("delete another node's slice: got %v, want it denied", err)
	}
	if _, err := proxy.Do(http.MethodDelete, cluster.ResourceAPI+"/deviceclasses/"+cluster.ClassName(gpu), nil); !denied(err) {
		t.Errorf("delete a class: got %v, want it denied", err)
	}
}

func TestTheChartRunsDRAInAnotherNamespace(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, twoCards...)
	n.InstallChart("dra", "accelerators", "--set", "dra.enabled=true",
		"--set-file", "config="+shipped(overlayDir+"dra/config.yaml"), "--set-file", "manifests="+shipped(overlayDir+"dra/manifests.yaml"))
	n.AwaitOpen(cluster.Counts{sharedGPU: 8})
	pods := n.StartMany(2, shared)
	expectSpread(t, n, pods, map[string]int{card0: 1, card1: 1})
	n.Delete(pods...)
}
