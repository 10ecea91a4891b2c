package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// halfMoved has the two rules of a move to DRA, each with replicas and memory.
const halfMoved = `
version: v1
rules:
- from: nvidia.com/gpu
  nodes: example.com/front-end=dra
  via: dra
  offer: &offers [{name: nvidia.com/sharedgpu, replicas: 4}, {name: nvidia.com/gpu-memory, memoryUnit: 1Gi}]
- {from: nvidia.com/gpu, offer: *offers}`

func TestThePoliciesServeBothFrontEndsDuringAMove(t *testing.T) {
	needDRA(t)
	nodes := lab.Nodes(t, cardsOf(40), cardsOf(40), nil)
	moved, unmoved, withoutGPU := nodes[0], nodes[1], nodes[2]
	moved.Label("example.com/front-end", "dra")
	moved.Label(prefix+"enabled", "true")
	unmoved.Label(prefix+"enabled", "true")
	moved.ApplyManifestsOf(halfMoved, "--largest-card=40 GiB")
	nodes.Install(cluster.Proxy{Components: []string{"dra", "labelled-nodes"}, Config: halfMoved})
	moved.AwaitOpen(cluster.Counts{sharedGPU: 4, gpuMemory: 1})
	unmoved.AwaitAllocatable(cluster.Counts{gpuMemory: 40})

	lab.Subtest(t, "a count of memory is held to the card and not to the scheduler's search", func(t *testing.T) {
		moved.Await("the policy", verdictCase{object: podAsking(limit(gpuMemory, 41)), rejected: "the largest has 40"}.judge)
		pod := moved.Start(gib(24))
		expectDevices(t, unmoved, pod, unmoved.Cards()[0].UUID)
		if booked := moved.Env(pod, cluster.MainContainer)["SHARE_PROXY_MEMORY_MIB"]; booked != "24576" {
			t.Errorf("the pod has booked %q MiB, want 24576", booked)
		}
		many := limit(gpuMemory, 4)
		expectVerdicts(t, moved, map[string]verdictCase{
			"many containers": {object: podAsking(many, many, many, many, many, many, many, many, many, many)},
			"beside replicas": {object: podAsking(limit(gpuMemory, 24), limit(sharedGPU, 1)), warning: "are offers of the same cards"},
			"many replicas":   {object: podAsking(limit(sharedGPU, 25)), rejected: "could stall the scheduler"},
		}, "beside replicas")
	})

	lab.Subtest(t, "a pod cannot skip the scheduler", func(t *testing.T) {
		const skips = "a pod with nodeName skips the scheduler"
		on := func(n *cluster.Node, pod cluster.Object) cluster.Object { return withSpec(pod, "nodeName", n.Name) }
		byClass := "deviceclass.resource.kubernetes.io/" + cluster.ClassName(sharedGPU)
		expectVerdicts(t, moved, map[string]verdictCase{
			"replicas":          {object: on(moved, podAsking(limit(sharedGPU, 1))), rejected: skips},
			"memory":            {object: on(moved, podAsking(limit(gpuMemory, 4))), rejected: skips},
			"the class's name":  {object: on(moved, podAsking(limit(byClass, 1))), rejected: skips},
			"an init container": {object: on(moved, withInits(podAsking(nil), containerAsking("i", limit(sharedGPU, 1)))), rejected: skips},
			"a count of 0":      {object: on(moved, podAsking(limit(sharedGPU, 0)))},
			"another name":      {object: on(moved, podAsking(limit("example.com/nic", 1)))},
			"no device":         {object: on(withoutGPU, podAsking(nil))},
		}, "replicas")
		expectDevices(t, moved, moved.Start(shared.On(moved)), card0)

		mirror := tempFile(t, "mirror.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: static}, spec: {nodeName: %s,
			containers: [{name: c, image: busybox, resources: {limits: {%s: 1}}}]}}`, unmoved.Name, sharedGPU))
		moved.Run("kubectl", "create", "--dry-run=server", "-f", mirror, "--as=a-kubelet", "--as-group=system:nodes", "--as-group=system:masters")
	})

	lab.Subtest(t, "without that policy it starts with nothing booked", func(t *testing.T) {
		moved.Send(http.MethodDelete, admissionAPI+"/validatingadmissionpolicybindings/share-proxy-node-name", nil)
		container := containerAsking(cluster.MainContainer, limit(sharedGPU, 1))
		container["command"] = []string{"sh", "-c", "env; sleep 3600"}
		container["env"] = []cluster.Object{{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}} // as in a CUDA image
		pod := withSpec(withSpec(podAsking(), "containers", []cluster.Object{container}), "nodeName", moved.Name)
		moved.Await("the binding to go", verdictCase{object: pod, warning: "sets NVIDIA_VISIBLE_DEVICES"}.judge)
		moved.Send(http.MethodPost, defaultPods, pod)
		moved.Run("kubectl", "wait", "--for=condition=Ready", "pod/asker")
		if env := moved.Run("kubectl", "exec", "asker", "--", "env"); !strings.Contains(env, "NVIDIA_VISIBLE_DEVICES=all") {
			t.Errorf("Kubernetes now gives such a pod a device, so the policy may be needless:\n%s", env)
		}
	})
}
