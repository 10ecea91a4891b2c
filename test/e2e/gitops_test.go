package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const misspelt = "{version: v1, rules: [{from: nvidia.com/gpu, offer: [{replica: 2}]}]}"

func TestABadEditOrADeletedConfigMapAndThenARestartKeepEveryName(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{})
	pods := []cluster.Pod{n.Start(shared)}
	for _, step := range []struct {
		spoil func()
		cause string
	}{
		{func() { n.Configure(misspelt) }, "did you mean replicas?"},
		{func() {
			n.Send(http.MethodDelete, "/api/v1/namespaces/"+cluster.ProxyNamespace+"/configmaps/share-proxy", nil)
		}, "cannot read the config"},
	} {
		old := n.AwaitProxy()
		step.spoil()
		n.Delete(old)
		n.AwaitProxy(old)
		n.AwaitAllocatable(cluster.Counts{sharedGPU: 8, gpu: 0})
		n.AwaitEvent("InvalidConfig", "from the copy of", step.cause)
		pods = append(pods, n.Start(shared))
		n.ExpectUndisturbed(pods...)
	}
}

func TestHelmRefusesABadConfigBeforeAnythingChanges(t *testing.T) {
	const release, namespace = "checked", "accelerators"
	n := lab.Node(t, cardsOf(16)...)
	values := func(config string) string { return "--values=" + tempFile(t, "values.yaml", "config: "+config) }
	const withoutSync = "--set=configSync.enabled=false" // which saves a Job in each upgrade that succeeds
	proxy := n.InstallChart(release, namespace, withoutSync, values(`{version: v1, rules: [{from: nvidia.com/gpu, offer: [{name: `+sharedGPU+`, replicas: 3}]}]}`))
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 3})
	objects := func() string {
		return n.Run("kubectl", "get", "--namespace", namespace, "configmap/"+release+"-share-proxy", "daemonset/"+release+"-share-proxy",
			"--output", "jsonpath={.items[*].data} {.items[*].spec}")
	}
	before := objects()
	for _, config := range []string{misspelt, fmt.Sprintf("%q", misspelt), "{sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, replica: 3}]}}}"} {
		out, err := n.UpgradeChart(release, namespace, values(config), "--set", "podLabels.changed=a")
		if err == nil || !strings.Contains(out, "did you mean replicas?") {
			t.Errorf("helm gave %v, want a failure that shows the mistake:\n%s", err, out)
		}
		if after := objects(); after != before {
			t.Fatalf("the failed upgrade changed\n%s\nto\n%s", before, after)
		}
	}

	n.InstallChart(release, namespace, withoutSync, "--set-file", "config="+shipped(overlayDir+"memory/config.yaml"))
	if after := objects(); !strings.Contains(after, gpuMemory) {
		t.Errorf("a good upgrade after the bad ones left %s", after)
	}
	n.ExpectUndisturbed(proxy)
}

// Argo CD and Flux fetch a path of a repository, and need nothing else of it.
func TestKustomizeAndTheChartWorkFromAGitURL(t *testing.T) {
	n := validatingNode(t)
	repository, elsewhere := t.TempDir(), t.TempDir()
	if err := os.CopyFS(filepath.Join(repository, "deploy"), os.DirFS(shipped("deploy"))); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"init --quiet", "add .", "-c user.name=test -c user.email=test@example.com commit --quiet --message=test", "tag v1"} {
		n.Run(append([]string{"git", "-C", repository}, strings.Fields(command)...)...)
	}

	guide, err := os.ReadFile(shipped("docs/tasks/install.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(guide), "```yaml\nresources:")
	example, _, _ = strings.Cut("resources:"+example, "```")
	const url = "https://git.example.com/share-proxy.git"
	if !strings.Contains(example, url) {
		t.Fatalf("the install guide's kustomization does not use %s:\n%s", url, example)
	}
	fromGit := filepath.Dir(tempFile(t, "kustomization.yaml", strings.ReplaceAll(example, url, "file://"+repository)))

	n.Run("git", "clone", "--quiet", "--no-checkout", "--branch", "v1", "file://"+repository, elsewhere)
	n.Run("git", "-C", elsewhere, "checkout", "v1", "--", cluster.Chart)
	expectSameObjects(t, n, []string{
		"helm", "template", "share-proxy", filepath.Join(elsewhere, cluster.Chart), "--namespace", cluster.ProxyNamespace, "--no-hooks",
		"--set", "image.repository=registry.example.com/share-proxy,image.tag=v1", "--set-string", `nodeSelector.share-proxy\.io/enabled=true`,
	}, "-k", fromGit)
}
