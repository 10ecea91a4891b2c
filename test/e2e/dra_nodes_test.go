package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const (
	// withoutDRALabel takes a node out of the rule of draOnMostNodes.
	withoutDRALabel = "example.com/without-dra"
	draOnMostNodes  = `version: v1
rules: [{from: nvidia.com/gpu, nodes: "!` + withoutDRALabel + `", via: dra, offer: [{name: nvidia.com/sharedgpu, replicas: 2}]}]
`
	stateDir       = "/var/lib/share-proxy"
	draPluginDir   = "/var/lib/kubelet/plugins/share-proxy.io"
	registrySocket = "/var/lib/kubelet/plugins_registry/share-proxy.io-reg.sock"
	// staleHealth is the kubelet's default lease of a health report, and the time that the driver's library takes to notice its end.
	staleHealth = 42 * time.Second
)

// twoCardsOpen is what a sound GPU node of this test publishes.
var twoCardsOpen = cluster.Counts{sharedGPU: 4}

// installDRAOnTwoOfThree returns the two nodes that have cards. The first has a small disk as its state directory.
func installDRAOnTwoOfThree(t *testing.T) (a, b *cluster.Node) {
	needDRA(t)
	nodes := lab.Nodes(t, twoCards, twoCards, nil)
	a, b = nodes[0], nodes[1]
	a.Run("sh", "-c", "mkdir -p "+stateDir+" && mount -t tmpfs -o size=256k tmpfs "+stateDir)
	t.Cleanup(func() { a.Run("umount", "--lazy", stateDir) })
	a.InstallDriver()
	b.InstallDriver()
	a.ApplyManifestsOf(draOnMostNodes)
	nodes.Install(cluster.Proxy{Components: []string{"dra", "nvidia-cdi"}, Config: draOnMostNodes, Spec: cluster.Object{
		// A Node that is made again has lost its labels, so this goes by name.
		"affinity": cluster.Object{"nodeAffinity": cluster.Object{"requiredDuringSchedulingIgnoredDuringExecution": cluster.Object{
			"nodeSelectorTerms": []cluster.Object{{"matchExpressions": []cluster.Object{
				{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": []string{nodes[2].Name}},
			}}},
		}}},
		"initContainers": []cluster.Object{{"name": cluster.ProxyContainer, "livenessProbe": cluster.Object{"periodSeconds": 1}}},
		"containers": []cluster.Object{{"name": cluster.VendorContainer, "env": []cluster.Object{
			{"name": "NVIDIA_DRIVER_ROOT", "value": cluster.DriverRoot}, {"name": "DEVICE_LIST_STRATEGY", "value": "envvar,cdi-cri"},
		}}},
		"volumes": atDriverRoot["volumes"],
	}})
	a.AwaitOpen(twoCardsOpen)
	b.AwaitOpen(twoCardsOpen)
	return a, b
}

// expectMended waits until the node's devices are open, and checks that a pod gets one.
func expectMended(t *testing.T, n *cluster.Node) {
	t.Helper()
	n.AwaitOpen(twoCardsOpen)
	pod := n.Start(shared.On(n))
	n.Card(pod)
	n.Delete(pod)
	n.AwaitProxy()
	expectNoProblem(t, n)
}

// awaitTaint waits until one of the writes has had a taint with this value. The taint may have gone since.
func awaitTaint(n *cluster.Node, writes func() []string, value string) {
	n.Await("the taint "+value, func() error {
		if all := writes(); !strings.Contains(strings.Join(all, ""), `"value":"`+value+`"`) {
			return fmt.Errorf("none of %d writes of a slice has it", len(all))
		}
		return nil
	})
}

func TestADRANodeAttractsOnlyThePodsThatItCanStart(t *testing.T) {
	a, b := installDRAOnTwoOfThree(t)
	// The second node's wait for devices runs beside the first node's subtests.
	b.Label(withoutDRALabel, "true")
	b.AwaitNoSlices()
	emptySince := time.Now()

	steady := a.Start(shared)
	lab.Subtest(t, "NVIDIA's spec decides the variable that its reply sets too", func(t *testing.T) {
		if got := a.Env(steady, cluster.MainContainer)["NVIDIA_VISIBLE_DEVICES"]; got != "void" {
			t.Errorf("NVIDIA_VISIBLE_DEVICES is %q, want void", got)
		}
		expectDevices(t, a, steady, card0)
	})

	lab.Subtest(t, "a container restarts after its CDI spec was removed", func(t *testing.T) {
		pod := a.Start(shared)
		a.Run("sh", "-c", "rm /run/cdi/share-proxy.io*")
		pod = a.Crash(pod, cluster.MainContainer)
		expectDevices(t, a, pod, card1)
		a.Delete(pod)
	})

	lab.Subtest(t, "a removed socket is made again", func(t *testing.T) {
		writes := a.RecordSlices()
		a.Run("rm", registrySocket)
		awaitTaint(a, writes, "not-ready")
		expectMended(t, a)
	})

	lab.Subtest(t, "a refused driver registers again", func(t *testing.T) {
		// The kubelet refuses a driver that it finds a second time.
		writes, second := a.RecordSlices(), registrySocket+".again"
		a.Run("ln", registrySocket, second)
		awaitTaint(a, writes, "not-ready")
		a.Run("rm", second)
		expectMended(t, a)
	})

	lab.Subtest(t, "the slices follow a Node that is made again", func(t *testing.T) {
		proxy := a.AwaitProxy()
		a.DeleteNode()
		a.AwaitNoSlices()
		if err := errors.Join(a.KillKubelet(), a.StartKubelet()); err != nil {
			t.Fatal(err)
		}
		a.AwaitSchedulable()
		a.AwaitOpen(twoCardsOpen)
		writes := a.RecordSlices()
		expectMended(t, a)
		// The new kubelet's own wipe may come late, which makes two deletions and two creations.
		if all := writes(); len(all) > 6 {
			t.Errorf("the slices were written %d more times", len(all))
		}
		if now := a.AwaitProxy(); now.Metadata.UID != proxy.Metadata.UID {
			t.Error("the proxy's pod was replaced, so the test has shown nothing")
		}
		owner := a.Run("kubectl", "get", "resourceslices", "--field-selector", "spec.nodeName="+a.Name, "--output", "jsonpath={..ownerReferences[*].uid}")
		if uid := a.State().UID; owner != uid+" "+uid {
			t.Errorf("the slices' owners are %q, want the Node %s", owner, uid)
		}
	})

	lab.Subtest(t, "a driver that has had no device for long is ready for the first", func(t *testing.T) {
		b.Keep("the proxy's readiness", staleHealth-time.Since(emptySince), func() error {
			_, err := b.ReadyProxy()
			return err
		})
		b.Unlabel(withoutDRALabel)
		expectMended(t, b)
	})

	lab.Subtest(t, "a full state directory closes the node, and a cordon still gets through", func(t *testing.T) {
		a.Run("sh", "-c", "! cat /dev/zero >"+stateDir+"/filler")
		if err := a.KillContainer(cluster.ProxyContainer); err != nil {
			t.Fatal(err)
		}
		writes := a.RecordSlices()
		a.Send(http.MethodPatch, a.Path(), cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{cordon.Annotation: card0}}})
		awaitTaint(a, writes, "cordoned")
		a.AwaitStatus("no space left on device", "cannot save the cordon")
		a.AwaitOpen(cluster.Counts{sharedGPU: 0})
		expectNoRoom(t, a, shared.On(a))
		if elsewhere := a.Start(shared); a.Of(elsewhere) != b {
			t.Errorf("%v runs on the node that can record no claim", elsewhere)
		}

		a.Run("rm", stateDir+"/filler")
		a.AwaitOpen(cluster.Counts{sharedGPU: 2})
		expectDevices(t, a, a.Start(shared.On(a)), card1)
		expectNoProblem(t, a)
		a.ExpectUndisturbed(steady)
	})

	lab.Subtest(t, "a deleted directory restarts the proxy", func(t *testing.T) {
		writes := b.RecordSlices()
		b.Run("rm", "-r", draPluginDir)
		awaitTaint(b, writes, "not-ready")
		expectMended(t, b)
		if restarts := b.AwaitProxy().Container(cluster.ProxyContainer).RestartCount; restarts != 1 {
			t.Errorf("the proxy has been restarted %d times, want once", restarts)
		}
	})
}
