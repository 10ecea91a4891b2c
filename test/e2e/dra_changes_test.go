package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

func TestDRAKeepsACardForItsPodsThroughEveryEditAndRestart(t *testing.T) {
	const renamed = "example.com/renamed"
	n := draNode(t, viaDRA(wholeOffer, replicasOffer(4, "policy: packed")), twoCards...)
	n.AwaitOpen(cluster.Counts{gpu: 2, sharedGPU: 8})
	old := n.StartMany(3, shared)
	expectSpread(t, n, old, map[string]int{card0: 3})

	// The other card takes pods until it is full, and the old pods' card takes none.
	expectOnlyTheOtherCard := func(name string, room int) {
		t.Helper()
		n.AwaitOpen(cluster.Counts{name: 2 * room})
		pods := n.StartMany(room, cluster.Asking(1, name))
		expectSpread(t, n, pods, map[string]int{card1: room})
		expectNoRoom(t, n, cluster.Asking(1, name))
		expectNoRoom(t, n, whole)
		n.Delete(pods...)
	}
	restartProxy := func() {
		proxy := n.AwaitProxy()
		n.Delete(proxy)
		n.AwaitProxy(proxy)
	}
	n.Configure(viaDRA(wholeOffer, replicasOffer(2)))
	expectOnlyTheOtherCard(sharedGPU, 2)

	config := viaDRA(wholeOffer, "{name: "+renamed+", replicas: 3}")
	n.ApplyManifestsOf(config)
	n.Configure(config)
	restartProxy()
	expectOnlyTheOtherCard(renamed, 3)

	// Without a rule, the cards pass through the device plugin API.
	n.Configure("{version: v1, rules: []}")
	for _, restart := range []func(){func() {}, restartProxy} {
		restart()
		n.AwaitAllocatable(cluster.Counts{gpu: 1})
		owner := n.Start(whole)
		expectDevices(t, n, owner, card1)
		expectNoRoom(t, n, whole)
		n.Delete(owner)
	}
	n.ExpectUndisturbed(old...)

	n.Delete(old...)
	n.AwaitNoSlices()
	expectSpread(t, n, n.StartMany(2, whole), map[string]int{card0: 1, card1: 1})
}

// Its volume never comes, so the pod stays between the scheduler's choice and its binding.
func TestDRAKeepsTheDeviceOfAPodThatWaitsForAVolume(t *testing.T) {
	const classes, volumes = "/apis/storage.k8s.io/v1/storageclasses", "/api/v1/namespaces/default/persistentvolumeclaims"
	n := draNode(t, viaDRA(replicasOffer(2)), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 4})
	slow := cluster.Object{"name": "slow"}
	n.Send(http.MethodPost, classes, cluster.Object{"metadata": slow, "provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"})
	n.Send(http.MethodPost, volumes, cluster.Object{"metadata": slow, "spec": cluster.Object{
		"storageClassName": "slow", "accessModes": []string{"ReadWriteOnce"}, "resources": cluster.Object{"requests": cluster.Object{"storage": "1Gi"}},
	}})
	t.Cleanup(func() { n.Run("kubectl", "delete", "storageclass/slow", "pvc/slow", "--wait=false") })
	pod := n.Create(cluster.Workload{Limits: shared.Limits, Volume: "slow"})
	n.Run("kubectl", "wait", "pod", pod.Metadata.Name, "--for", "jsonpath={.status.nominatedNodeName}="+cluster.NodeName)

	n.Configure(viaDRA(replicasOffer(3)))
	n.AwaitOpen(cluster.Counts{sharedGPU: 6})
	published := func(want int) func() error {
		return func() error {
			_, all := n.Published()
			return all.Match(cluster.Counts{sharedGPU: want})
		}
	}
	n.Keep("the retired devices", cluster.StatusRefresh, published(6+4))
	n.Delete(pod)
	n.Await("the retired devices to go", published(6))
}

const frontEndLabel = "example.com/front-end"

// byLabel shares the cards through DRA on a node with that label.
var byLabel = fmt.Sprintf(`version: v1
rules:
- {from: %[1]s, nodes: %[2]s=dra, via: dra, offer: [%[3]s]}
- {from: %[1]s, offer: [%[3]s]}
`, gpu, frontEndLabel, replicasOffer(2))

func TestANodeMovesToDRAAndBackUnderRunningPods(t *testing.T) {
	n := draNode(t, byLabel, twoCards...)
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	withInit := cluster.Workload{InitLimits: shared.Limits, Limits: shared.Limits}
	pods := []cluster.Pod{n.Start(shared), n.Start(withInit)}

	for _, frontEnd := range []string{"dra", "device-plugin"} {
		toDRA, oldSlots := frontEnd == "dra", 0
		if toDRA {
			oldSlots = len(pods)
		}
		n.Label(frontEndLabel, frontEnd)
		n.AwaitStatus(sharedGPU+" is moving", "default/"+pods[0].Metadata.Name, "default/"+pods[1].Metadata.Name)
		n.AwaitOpen(cluster.Counts{sharedGPU: 0})
		n.AwaitAllocatable(cluster.Counts{sharedGPU: oldSlots})
		n.Deploy(frontEnd, 1, withInit)
		n.RestartKubelet()
		for i, pod := range pods {
			n.Await("the new pod to wait", func() error {
				if got := tallyOf(n.PodsOf(frontEnd)); got.Pending != 1 || got.Running > 0 {
					return fmt.Errorf("its pods are %+v", got)
				}
				return nil
			})
			n.ExpectUndisturbed(pods[i:]...)
			n.Delete(pod)
		}

		n.Await("the new pod to run", func() error {
			if pods = cluster.Filter(n.PodsOf(frontEnd), cluster.Pod.Running); len(pods) == 0 {
				return fmt.Errorf("its pods are %v", n.PodsOf(frontEnd))
			}
			return nil
		})
		// Under the device plugin API, the scheduler takes an old pod's slot for free until the proxy has withdrawn it.
		if failed := cluster.Filter(n.PodsOf(frontEnd), cluster.Pod.Failed); len(failed) > oldSlots {
			t.Fatalf("these pods failed, and at most %d may: %v", oldSlots, failed)
		}
		rest := n.StartMany(3, shared)
		expectSpread(t, n, append(rest, pods...), map[string]int{card0: 2, card1: 2})
		expectNoRoom(t, n, shared)
		pods = append(pods, rest[0])
		if pods[0].HasClaim() != toDRA || pods[1].HasClaim() != toDRA {
			t.Fatalf("%v did not both come through %s", pods, frontEnd)
		}
		n.Delete(rest[1:]...)
		expectNoProblem(t, n)
		// The pod stays, without a controller that would replace it in the next round.
		n.Run("kubectl", "delete", "deployment,replicaset", "--all", "--cascade=orphan")
	}
	n.AwaitNoSlices()
}

// This follows the steps in docs/tasks/remove.md.
func TestDRAIsRemovedWithoutATrace(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(2)), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 4})
	pod := n.Start(shared)

	config := offering(replicasOffer(2))
	n.Configure(config)
	n.AwaitStatus("is moving", "default/"+pod.Metadata.Name)
	n.Delete(pod)
	n.AwaitNoSlices()
	n.Run("kubectl", "delete", "deviceclass", cluster.ClassName(sharedGPU))
	n.Run("kubectl", "delete", "clusterrolebinding", "share-proxy-dra")
	old := n.AwaitProxy()
	n.Apply(cluster.Proxy{Components: []string{"nvidia-cdi"}, Config: config, Spec: atDriverRoot})
	n.AwaitProxy(old)

	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	expectSpread(t, n, n.StartMany(4, shared), map[string]int{card0: 2, card1: 2})
	expectNoProblem(t, n)
	if left := n.Run("find", "/run/cdi", "/var/lib/kubelet/plugins_registry", "/var/lib/share-proxy", "-name", "share-proxy.io*", "-o", "-name", "claim-*"); left != "" {
		t.Errorf("the node still has %s", left)
	}
}
