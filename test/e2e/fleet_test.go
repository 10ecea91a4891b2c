package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

const notOurCause = "The cause is not share-proxy"

// reader returns the plugin of a user who may only list Nodes, and get pods of the namespace default.
func reader(t *testing.T, n *cluster.Node) cluster.Plugin {
	t.Helper()
	for _, args := range []string{
		"clusterrole reader --verb list --resource nodes", "clusterrolebinding reader --clusterrole reader --user reader",
		"role reader --verb get --resource pods", "rolebinding reader --role reader --user reader",
	} {
		words := strings.Fields(args)
		n.Run(append([]string{"kubectl", "create"}, words...)...)
		t.Cleanup(func() { n.Run("kubectl", "delete", words[0], words[1]) })
	}
	return n.Plugin().As("reader")
}

// expectWhy creates a pod that stays Pending, and checks its explanation.
func expectWhy(t *testing.T, n *cluster.Node, user cluster.Plugin, w cluster.Workload, texts ...string) {
	t.Helper()
	pod := n.AwaitUnschedulable(n.Create(w))
	out := user.Await("why "+pod.Metadata.Name, append(texts, "The scheduler says: 0/1 nodes")...)
	if rest := strings.ReplaceAll(out, pod.Metadata.Name, ""); strings.Contains(rest, "pod-") {
		t.Errorf("why names another pod:\n%s", out)
	}
	n.Delete(pod)
}

func annotate(n *cluster.Node, path, key, value string) {
	n.Send(http.MethodPatch, path, cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{key: value}}})
}

func TestKubectlWhyGivesAReaderTheCauseAndAFix(t *testing.T) {
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Config: offering(wholeOffer, replicasOffer(2, "maxPerContainer: 1"), memoryOffer)})
	n.AwaitAllocatable(cluster.Counts{gpu: 2, sharedGPU: 4, gpuMemory: 16})
	admin, user := n.Plugin(), reader(t, n)

	refused := n.AwaitRefused(n.Create(cluster.Asking(2, sharedGPU)))
	user.Await("why "+refused.Metadata.Name, "It was refused", "maxPerContainer allows [too_many]", "Fix: Lower the request", "The kubelet says")
	expectWhy(t, n, user, cluster.Asking(1, "nvidia.com/shared-gpu"), "[unknown_name]", "nearest name that share-proxy offers is "+sharedGPU)

	running := []cluster.Pod{n.Start(gib(10)), n.Start(gib(10))}
	expectSpread(t, n, running, map[string]int{card0: 1, card1: 1})
	expectWhy(t, n, user, gib(8), "[fragmented]", "6 (6Gi) on card 0, 6 (6Gi) on card 1", "Fix: Ask for no more than one card has free")
	expectWhy(t, n, user, whole, "[held_otherwise]", "card 0 is used as "+gpuMemory, "Fix: Ask for the name")
	expectWhy(t, n, user, gib(13), "[full]", "Fix: Wait for a pod to end")
	for name, limits := range map[string]cluster.Object{"bytes": {gpuMemory: "10Gi"}, "cpus": {gpuMemory: 1, "cpu": 999}} {
		pod := podAsking(limits)
		pod["metadata"] = cluster.Object{"name": name}
		n.Send(http.MethodPost, defaultPods, pod)
	}
	user.Await("why bytes", "10Gi asks for 10737418240 of them [not_a_count]", "Fix: Write "+gpuMemory+": 10,")
	user.Await("why cpus", notOurCause, "[has_room]", "Insufficient cpu")

	for _, format := range []string{"text", "wide", "json"} {
		if out := user.Expect("status -o "+format, cluster.NodeName, "current", gpuMemory); strings.Contains(out, "pod-") {
			t.Errorf("status names a pod:\n%s", out)
		}
	}
	user.Expect("status", "2 x Tesla T4", "20/32", "6Gi")
	admin.Expect("status "+cluster.NodeName, card0, "default/"+running[0].Metadata.Name)
	admin.Expect("status -o json "+cluster.NodeName, `"live": {`, "default/"+running[0].Metadata.Name)
	n.Run("kubectl", "patch", "clusterrole", "reader", "--type=json", `--patch=[{"op": "add", "path": "/rules/0/verbs/-", "value": "get"}]`)
	if out := user.Await("status "+cluster.NodeName, "only the Node's summary", card0); strings.Contains(out, "pod-") {
		t.Errorf("status names a pod:\n%s", out)
	}

	n.Delete(running...)
	admin.Expect("cordon lab 1")
	n.AwaitAllocatable(cluster.Counts{gpu: 1})
	expectWhy(t, n, user, cluster.Asking(2, gpu), "[cordoned]", "card 1 is cordoned", "uncordon lab CARD")
	admin.Expect("uncordon lab 1")
	n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Cards[0].Xid = fatalXid })
	user.Await("status", "card 0 is faulty")
	expectWhy(t, n, user, cluster.Asking(2, gpu), "[faulty]", "card 0 is faulty (unhealthy)", "Fix: Repair the card")
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 2})
	n.StartMany(2, shared)
	expectWhy(t, n, user, shared, "[faulty]")

	expectUntrustedSummariesAreMarked(t, n, user)
}

// expectUntrustedSummariesAreMarked adds Nodes that are only API objects, and so not Ready.
func expectUntrustedSummariesAreMarked(t *testing.T, n *cluster.Node, user cluster.Plugin) {
	t.Helper()
	for name, text := range map[string]string{
		"cut":     `{"version": 1, "cards": [{"id"`,
		"escapes": `{"version": 1, "cards": [{"id": "\u001b]0;title\u0007\u009b2J\u202e"}]}`,
		"old":     n.State().Annotations[summary.Annotation],
	} {
		n.Send(http.MethodPost, "/api/v1/nodes", cluster.Object{"metadata": cluster.Object{
			"name": name, "annotations": cluster.Object{summary.Annotation: text, cordon.Annotation: "\x1b[2J\u009b2J\u202e"},
		}})
	}
	user.Expect("status", "cut: the summary is damaged", "escapes: the summary is damaged", "control characters", "old: the summary is stale")
	for _, command := range []string{"status", "status -o wide", "status -o json", "status escapes", "why cpus", "why cpus -o json"} {
		out, err := user.Try(strings.Fields(command)...)
		if err != nil || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%s: %v in %q", command, err, out)
		}
	}
	if offered := n.Plugin().Complete("uncordon", "escapes", ""); len(offered) > 0 {
		t.Errorf("the shell is offered %q", offered)
	}
}

// awaitRunningWeb waits until the Deployment web has that many running pods.
func awaitRunningWeb(n *cluster.Node, count int) (pods []cluster.Pod) {
	n.Await("the Deployment's pods", func() error {
		if pods = cluster.Filter(n.PodsOf("web"), cluster.Pod.Running); len(pods) != count {
			return fmt.Errorf("they are %v", n.PodsOf("web"))
		}
		return nil
	})
	return pods
}

func TestKubectlCordonsAndDrainsOneCard(t *testing.T) {
	n := sharingNode(t, cluster.Proxy{})
	admin := n.Plugin()
	n.Deploy("web", 2, shared)
	byCard := n.ByCard(append(awaitRunningWeb(n, 2), n.StartMany(2, shared)...))
	if len(byCard[card0]) != 2 || len(byCard[card1]) != 2 {
		t.Fatalf("the pods are %v, want two on each card", byCard)
	}
	admin.Await("status", "4/8")
	if got, want := admin.Complete("drain", cluster.NodeName, ""), []string{"0", "1", card0, card1}; !slices.Equal(got, want) {
		t.Errorf("the shell is offered %q, want %q", got, want)
	}
	admin.ExpectFailure("cordon lab 7", `no card "7"`, "[0] "+card0, "[1] "+card1)
	admin.Expect("cordon lab 0 --dry-run=server", "(server dry run)")
	admin.Expect("drain lab 0 --force --dry-run=server", "evicting pod default/"+byCard[card0][0].Metadata.Name)
	if value := n.State().Annotations[cordon.Annotation]; value != "" {
		t.Fatalf("a dry run has cordoned %s", value)
	}

	admin.Expect("cordon lab 0", "card "+card0+" of node/lab cordoned")
	start := time.Now()
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 6}) // the two held slots of the card stay
	if took := time.Since(start); took > 2*time.Second {
		t.Errorf("the cordon took %v, want at most 2 s", took)
	}
	proxy := n.AwaitProxy()
	n.Delete(proxy)
	n.AwaitProxy(proxy)
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 6})
	others := append(n.StartMany(1, shared), byCard[card1]...)
	expectSpread(t, n, others, map[string]int{card1: 3})

	admin.ExpectFailure("drain lab 0", "have no controller", "--force", byCard[card0][1].Metadata.Name)
	n.ExpectUndisturbed(byCard[card0]...)
	n.Run("kubectl", "create", "poddisruptionbudget", "web", "--selector", "app=web", "--min-available", "2")
	t.Cleanup(func() { n.Run("kubectl", "delete", "poddisruptionbudget", "web", "--ignore-not-found") })
	admin.ExpectFailure("drain lab 0 --force --timeout 3s", "disruption budget", "gave up waiting for", byCard[card0][0].Metadata.Name)
	n.ExpectUndisturbed(byCard[card0][0])
	n.Run("kubectl", "delete", "poddisruptionbudget", "web")
	admin.Expect("drain lab 0 --force", "pod default/"+byCard[card0][0].Metadata.Name+" evicted", "drained")
	awaitRunningWeb(n, 2)
	expectSpread(t, n, cluster.Filter(n.Pods(), cluster.Pod.Running), map[string]int{card1: 4})
	n.ExpectUndisturbed(others...)

	annotate(n, cluster.NodePath, cordon.Annotation, card0+",GPU-typo")
	admin.Await("status", "card 0 is cordoned", "GPU-typo, which names no card")
	admin.Expect("uncordon lab GPU-typo")
	admin.Expect("uncordon lab 0", "card "+card0+" of node/lab uncordoned")
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 8})
	n.Start(cluster.Asking(4, sharedGPU))
	expectWhy(t, n, admin, shared, "Too few slots are free", "[full]", "0 on card 0, 0 on card 1")
}

// tracesOn returns what is left of share-proxy, given the resource names that were its own.
func tracesOn(n *cluster.Node, names ...string) (traces []string) {
	node := n.State()
	for _, keys := range []map[string]string{node.Labels, node.Annotations} {
		traces = slices.AppendSeq(traces, maps.Keys(keys))
	}
	for _, keys := range []cluster.Counts{node.Capacity, node.Allocatable} {
		traces = slices.AppendSeq(traces, maps.Keys(keys))
	}
	return slices.DeleteFunc(traces, func(key string) bool { return !strings.HasPrefix(key, prefix) && !slices.Contains(names, key) })
}

// removeProxy spares the namespace, whose deletion is slow.
func removeProxy(n *cluster.Node) {
	n.Run("kubectl", "delete", "daemonset", "share-proxy", "--namespace", cluster.ProxyNamespace, "--cascade=foreground")
}

func TestKubectlCleanupLeavesNothingOfOursAndAllElse(t *testing.T) {
	const fpga = "other.example/fpga"
	n := lab.Node(t, twoCards...)
	n.Label(replicasLabel, "4")
	n.Label("other.example/pool", "a")
	annotate(n, cluster.NodePath, "other.example/note", "b")
	n.Install(cluster.Proxy{Config: offering(wholeOffer, sharedOffer) + "node: {vramCounters: true}\n"})
	n.AwaitCapacity(cluster.Counts{gpu: 2, sharedGPU: 8, prefix + "vram": 32 << 10})
	n.Send(http.MethodPatch, cluster.NodePath+"/status", cluster.Object{"status": cluster.Object{"capacity": cluster.Object{fpga: "0"}}})
	admin := n.Plugin()
	admin.Await("status", "current", sharedGPU)
	admin.Expect("cordon lab 1")
	admin.ExpectFailure("cleanup", "node/lab still has the proxy's pod")

	removeProxy(n)
	admin.Await("status", "stale", "the proxy has stopped")
	n.InstallNVIDIA(cluster.NVIDIA{})
	n.AwaitAllocatable(cluster.Counts{gpu: 2, sharedGPU: 0})
	before := len(tracesOn(n, sharedGPU))
	if admin.Expect("cleanup --dry-run=server", replicasLabel+"=4"); len(tracesOn(n, sharedGPU)) != before {
		t.Fatalf("a dry run has left only %v", tracesOn(n, sharedGPU))
	}
	admin.ExpectFailure("cleanup lab --wait=false", "left "+gpu, "left "+fpga, "waiting for the kubelet to forget "+sharedGPU, "not clean yet")
	if got, want := tracesOn(n), []string{summary.Annotation}; !slices.Equal(got, want) {
		t.Fatalf("while the kubelet counts the name, the Node has %v, want %v", got, want)
	}

	n.ForgetPlugin(sharedGPU)
	admin.Expect("cleanup lab", "removed the resources "+sharedGPU, "node/lab: cleaned")
	n.AwaitAllocatable(cluster.Counts{gpu: 2})
	node := n.State()
	_, keptZero := node.Capacity[fpga]
	if traces := tracesOn(n, sharedGPU); len(traces) > 0 || node.Allocatable[gpu] != 2 || !keptZero ||
		node.Labels["other.example/pool"] != "a" || node.Annotations["other.example/note"] != "b" {
		t.Errorf("the Node has the traces %v, and is %+v", traces, node)
	}
	admin.Expect("cleanup", "No chosen node has a trace")
}

// expectWhyOfARefusedClaim gets a pod a device that the proxy never published.
func expectWhyOfARefusedClaim(n *cluster.Node, user cluster.Plugin) {
	slice := sliceOf("", "share-proxy.io", "stray", cluster.Object{"name": "stray", "attributes": cluster.Object{
		"resource": cluster.Object{"string": sharedGPU}, "id": cluster.Object{"string": "stray"},
	}})
	spec := slice["spec"].(cluster.Object)
	delete(spec, "nodeName")
	spec["allNodes"] = true
	n.Send(http.MethodPost, cluster.ResourceAPI+"/resourceslices", slice)
	pod := n.Create(cluster.Workload{Claim: &cluster.Claim{Name: sharedGPU, Selector: `device.attributes["share-proxy.io"].id == "stray"`}})
	user.Await("why "+pod.Metadata.Name, "It was refused on its node", "withdrawn [not_listed]", "Fix: Delete the pod")
	n.Send(http.MethodDelete, cluster.ResourceAPI+"/resourceslices?fieldSelector=spec.nodeName=", nil)
	n.Delete(pod)
}

func TestKubectlUnderDRA(t *testing.T) {
	n := draNode(t, viaDRA(replicasOffer(2), memoryOffer), twoCards...)
	n.AwaitOpen(cluster.Counts{sharedGPU: 4, gpuMemory: 2})
	admin := n.Plugin()
	expectWhyOfARefusedClaim(n, admin)
	byCard := n.ByCard(n.StartMany(2, claimOf("10Gi")))
	expectWhy(t, n, admin, claimOf("8Gi"), "asks for 8Gi of "+gpuMemory, "[fragmented]", "6 (6Gi) on card 0")
	expectWhy(t, n, admin, shared, "[held_otherwise]", "card 0 is used as "+gpuMemory)
	expectWhy(t, n, reader(t, n), claimOf("8Gi"), "cannot allocate its claims", "A claim of the pod could not be read")

	admin.Expect("drain lab 0 --force", "pod default/"+byCard[card0][0].Metadata.Name+" evicted", "drained")
	n.ExpectUndisturbed(byCard[card1]...)
	expectWhy(t, n, admin, shared, "[cordoned]", "card 0 is cordoned")
	admin.Expect("uncordon lab 0")
	pod := n.Start(shared)
	expectDevices(t, n, pod, card0)
	// This one has the card too, but its claim is not prepared while it waits for a volume.
	waiting := podAsking(cluster.Object{sharedGPU: 1})
	waiting["metadata"] = cluster.Object{"name": "waiting"}
	waiting["spec"].(cluster.Object)["volumes"] = []cluster.Object{{"name": "v", "configMap": cluster.Object{"name": "missing"}}}
	waiting["spec"].(cluster.Object)["containers"].([]cluster.Object)[0]["volumeMounts"] = []cluster.Object{{"name": "v", "mountPath": "/v"}}
	n.Send(http.MethodPost, defaultPods, waiting)
	n.Run("kubectl", "wait", "--for", "condition=PodScheduled", "pod/waiting")
	admin.Expect("drain lab "+card0+" --force", "pod default/"+pod.Metadata.Name+" evicted", "pod default/waiting evicted", "drained")

	n.Delete(byCard[card1]...)
	removeProxy(n)
	slice := cluster.Object{"driver": "share-proxy.io", "nodeName": cluster.NodeName, "pool": cluster.Object{"name": "left", "resourceSliceCount": 1}}
	n.Send(http.MethodPost, cluster.ResourceAPI+"/resourceslices", cluster.Object{"metadata": cluster.Object{"name": "ours"}, "spec": slice})
	slice["driver"] = "other.example"
	n.Send(http.MethodPost, cluster.ResourceAPI+"/resourceslices", cluster.Object{"metadata": cluster.Object{"name": "theirs"}, "spec": slice})
	admin.Expect("cleanup", "removed the ResourceSlices", "node/lab: cleaned")
	var left struct {
		Items []struct{ Metadata cluster.Metadata }
	}
	if err := json.Unmarshal(n.Send(http.MethodGet, cluster.ResourceAPI+"/resourceslices", nil), &left); err != nil ||
		len(left.Items) != 1 || left.Items[0].Metadata.Name != "theirs" || len(tracesOn(n)) > 0 {
		t.Errorf("the slices are %v (%v), and the Node has %v", left.Items, err, tracesOn(n))
	}
}

func TestKubectlWorksUnderTheFirstReleasesManifests(t *testing.T) {
	n := oneMixedCard(t, firstRelease)
	admin, pod := n.Plugin(), n.Start(shared)
	// The first write can slip in under the previous test's policy.
	n.Send(http.MethodPatch, cluster.NodePath, cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{summary.Annotation: nil}}})
	n.AwaitStatus("cannot write the annotation")
	admin.Expect("status", "the summary is missing")
	admin.Expect("status lab", card0, "default/"+pod.Metadata.Name)
	n.AwaitAllocatable(cluster.Counts{gpu: 0})
	expectWhy(t, n, admin, whole, "finds too few devices", "[no_summary]", "0 of 1 are allocatable")
	admin.Expect("drain lab 0 --force", "card "+card0+" of node/lab cordoned", "pod default/"+pod.Metadata.Name+" evicted", "drained")
	admin.Expect("uncordon lab 0")
	n.AwaitAllocatable(cluster.Counts{sharedGPU: 4})

	removeProxy(n)
	admin.Await("cleanup --dry-run", sharedGPU, "name it with --resource")
	admin.Expect("cleanup", "node/lab: cleaned")
	if traces := tracesOn(n); len(traces) > 0 {
		t.Errorf("the Node still has %v", traces)
	}
}
