package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/internal/api/cordon"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// fleetRelease keeps the chart's names apart from those that an earlier test's manifests leave behind.
const fleetRelease = "fleet"

// fleetRig has lab with two cards, node-2 with one, and node-3 with none.
type fleetRig struct {
	a, b, withoutGPU *cluster.Node
	admin            cluster.Plugin
	// onB fill the card of node-2 through the device plugin API.
	onB []cluster.Pod
}

func TestKubectlIsRightAboutEachOfSeveralNodes(t *testing.T) {
	needDRA(t)
	nodes := lab.Nodes(t, twoCards, cardsOf(16), nil)
	f := &fleetRig{a: nodes[0], b: nodes[1], withoutGPU: nodes[2], admin: nodes[0].Plugin()}
	offers := "offer: [" + replicasOffer(2) + ", " + killingMemory + "]"
	config := fmt.Sprintf("version: v1\nrules:\n- {from: %s, nodes: %s=dra, via: dra, %s}\n- {from: %[1]s, %[3]s}\n", gpu, frontEndLabel, offers)
	values, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	f.a.Label("pool", "gpu")
	f.b.Label("pool", "gpu")
	f.a.ApplyManifestsOf(config)
	f.a.InstallChart(fleetRelease, cluster.ProxyNamespace, "--set-json", "config="+string(values),
		"--set", "dra.enabled=true,usage.enabled=true,overuse.enabled=true,nodeSelector.pool=gpu,configCheck.enabled=false")
	f.a.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	f.b.AwaitAllocatable(cluster.Counts{sharedGPU: 2})

	lab.Subtest(t, "status and a drained node", f.checkDrainedNode)
	lab.Subtest(t, "overuse", f.checkOveruse)
	lab.Subtest(t, "a move to DRA", f.checkMove)
	lab.Subtest(t, "drain and a successor", f.checkSuccessor)
	lab.Subtest(t, "drain and a budget", f.checkBudget)
	lab.Subtest(t, "a faulty card", f.checkFault)
	lab.Subtest(t, "removal", f.checkRemoval)
}

// awaitStatus waits until a command prints all the rows, whatever the width of its columns.
func (f *fleetRig) awaitStatus(t *testing.T, command string, rows ...string) (out string) {
	t.Helper()
	f.a.Await(fmt.Sprintf("%s to show %q", command, rows), func() (err error) {
		out, err = f.admin.Try(strings.Fields(command)...)
		for _, row := range rows {
			if err == nil && !strings.Contains(spaces.ReplaceAllString(out, " "), row) {
				err = fmt.Errorf("it shows:\n%s", out)
			}
		}
		return err
	})
	t.Logf("$ kubectl share-proxy %s\n%s", command, out)
	return out
}

func (f *fleetRig) expectWhy(w cluster.Workload, texts ...string) {
	pod := f.a.AwaitUnschedulable(f.a.Create(w))
	f.admin.Await("why "+pod.Metadata.Name, texts...)
	f.a.Delete(pod)
}

func (f *fleetRig) checkDrainedNode(t *testing.T) {
	out := f.awaitStatus(t, "status", "lab current 2 x Tesla T4 "+sharedGPU+" 0/4 4", "node-2 current 1 x Tesla T4 "+sharedGPU+" 0/2 2", "\n"+sharedGPU+" 0/6 6")
	if strings.Contains(out, f.withoutGPU.Name) {
		t.Error("status lists the node without cards")
	}
	f.admin.Expect("status node-3", "Showing only the Node's summary", "it has no label or annotation of share-proxy")
	f.expectWhy(cluster.Asking(3000, "nvidia.com/gpumem"), "[unknown_name]", "write "+gpuMemory+": 3,")

	f.a.Run("kubectl", "drain", f.b.Name, "--ignore-daemonsets")
	f.awaitStatus(t, "status", "node-2 current,unschedulable", "node-2: it takes no new pod", "\n"+sharedGPU+" 0/4 4")
	f.admin.Expect("status node-2", "node-2 takes no new pod", f.b.Cards()[0].UUID)
	f.expectWhy(cluster.Asking(5, sharedGPU), "[too_large], on 1 node\n  lab:", "node-2: the whole node is cordoned", "[not_offered], on 1 node")
	f.a.Run("kubectl", "uncordon", f.b.Name)
}

func (f *fleetRig) checkOveruse(t *testing.T) {
	f.onB = f.a.StartMany(2, shared.On(f.b))
	greedy := runOnGPU(f.b, f.onB[0], f.b.Cards()[0].UUID, 14500)
	pod := f.a.Start(booking(2, gpuMemory).On(f.a))
	runOnGPU(f.a, pod, f.a.Card(pod), 3000)
	f.admin.Await("why "+pod.Metadata.Name, "share-proxy has killed one of its processes", "[killed]", "used 3000 MiB")
	f.a.ChangeGPUs(func(gpus *fakenvml.Config) {
		for i := range gpus.Cards {
			gpus.Cards[i].Processes = nil
		}
	})
	f.awaitStatus(t, "status", "node-2: card 0 is overused")
	f.b.End(greedy)
	f.a.Delete(pod)
}

func (f *fleetRig) checkMove(t *testing.T) {
	f.b.Label(frontEndLabel, "dra")
	f.awaitStatus(t, "status", "node-2 current,moving 1 x Tesla T4 "+sharedGPU+" (moving) 2/2 0", "node-2: "+sharedGPU+" is moving to DRA", "\n"+sharedGPU+" 0/4 4")
	f.expectWhy(gib(4).On(f.b), "[needs_claim]", "node-2: the name is moving to DRA, so ending its old pods does not help")
	f.expectWhy(shared.On(f.b), "[moving]", "status node-2 names them")
	f.a.Delete(f.onB...)
	f.awaitStatus(t, "status", "node-2 current 1 x Tesla T4 "+sharedGPU+" (DRA) 0/2 2", "lab current 2 x Tesla T4 "+sharedGPU+" 0/4 4", "\n"+sharedGPU+" 0/6 6")
}

// createWithClaim creates a claim and its pod, always under the same names. The container ignores SIGTERM.
func (f *fleetRig) createWithClaim(t *testing.T) (pod cluster.Pod) {
	t.Helper()
	request := cluster.Object{"name": "gpu", "exactly": cluster.Object{"deviceClassName": cluster.ClassName(sharedGPU)}}
	f.a.Send(http.MethodPost, cluster.ResourceAPI+"/namespaces/default/resourceclaims", cluster.Object{
		"metadata": cluster.Object{"name": "gpu-0"}, "spec": cluster.Object{"devices": cluster.Object{"requests": []cluster.Object{request}}},
	})
	created := f.a.Send(http.MethodPost, defaultPods, cluster.Object{"metadata": cluster.Object{"name": "web-0"}, "spec": cluster.Object{
		"containers": []cluster.Object{{
			"name": cluster.MainContainer, "image": cluster.BusyboxImage, "resources": cluster.Object{"claims": []cluster.Object{{"name": "gpu"}}},
			"command": []string{"sh", "-c", "trap '' TERM; env; echo END_OF_ENV; sleep 1000"},
		}},
		"resourceClaims":                []cluster.Object{{"name": "gpu", "resourceClaimName": "gpu-0"}},
		"nodeSelector":                  cluster.Object{"kubernetes.io/hostname": f.a.Name},
		"terminationGracePeriodSeconds": 300,
	}})
	if err := json.Unmarshal(created, &pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

// checkSuccessor removes a pod and its claim from the API while the container still runs, so that the
// proxy has the card under the names of their successors.
func (f *fleetRig) checkSuccessor(t *testing.T) {
	f.a.Label(frontEndLabel, "dra")
	f.a.AwaitAllocatable(cluster.Counts{sharedGPU: 0})
	f.a.AwaitOpen(cluster.Counts{sharedGPU: 4})
	first := f.a.AwaitRunning(f.createWithClaim(t))
	card := f.a.Card(first)
	f.admin.Expect("cordon lab " + card)
	f.a.AwaitOpen(cluster.Counts{sharedGPU: 2})
	f.a.Run("kubectl", "delete", "pod", "web-0", "--wait=false")
	f.a.AwaitPodEvent(first, "Killing")
	f.a.Run("kubectl", "delete", "pod", "web-0", "--force")
	f.a.Run("kubectl", "delete", "resourceclaim", "gpu-0")
	successor := f.createWithClaim(t)
	f.a.Run("kubectl", "wait", "--for", "condition=PodScheduled", "pod/web-0")

	out := f.admin.Expect("drain lab "+card+" --force --dry-run=server", "Warning: the proxy still holds the card for the claim default/gpu-0")
	if strings.Contains(out, "evicting") {
		t.Error("the drain would evict the successor")
	}
	f.a.Run("ctr", "tasks", "kill", "--signal", "KILL", strings.TrimPrefix(first.Container(cluster.MainContainer).ContainerID, "containerd://"))
	if out := f.admin.Expect("drain lab "+card+" --force", "drained"); strings.Contains(out, "evicting") {
		t.Error("the drain has evicted the successor")
	}
	f.a.Hurry(successor)
	expectDevices(t, f.a, f.a.AwaitRunning(successor), otherCard(card))
	f.admin.Expect("uncordon lab " + card)

	f.a.Unlabel(frontEndLabel)
	f.awaitStatus(t, "status", "lab: "+sharedGPU+" is moving to the device plugin API")
	f.a.Run("kubectl", "delete", "pod", "web-0", "--grace-period=1")
}

func (f *fleetRig) checkBudget(t *testing.T) {
	f.a.Deploy("web", 1, shared.On(f.b))
	protected := awaitRunningWeb(f.a, 1)[0]
	f.a.Run("kubectl", "create", "poddisruptionbudget", "web", "--selector", "app=web", "--min-available", "1")
	t.Cleanup(func() { f.a.Run("kubectl", "delete", "poddisruptionbudget", "web") })
	f.admin.ExpectFailure("drain node-2 0 --dry-run=server", "pod default/"+protected.Metadata.Name+" would be blocked", "disruption budget")
	if out := f.admin.Expect("drain lab 0 --dry-run=server", "drained (server dry run)"); strings.Contains(out, protected.Metadata.Name) {
		t.Error("the drain of one node names a pod of another")
	}
	f.admin.ExpectFailure("drain node-3 0", "no pod of share-proxy's DaemonSet runs on node-3")
	f.a.ExpectUndisturbed(protected)
}

func (f *fleetRig) checkFault(t *testing.T) {
	f.a.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	byCard := f.a.ByCard(f.a.StartMany(2, shared.On(f.a)))
	f.a.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Cards[0].Xid = fatalXid })
	f.admin.Await("why "+byCard[card0][0].Metadata.Name, "Its card is faulty", "lab: card 0 is faulty (unhealthy)")
	f.admin.Await("why "+byCard[card1][0].Metadata.Name, "It is not waiting for anything")
	f.admin.Expect("why "+awaitRunningWeb(f.a, 1)[0].Metadata.Name, "on node-2", "It is not waiting for anything")
	if out := f.awaitStatus(t, "status", "lab: card 0 is faulty"); strings.Contains(out, "node-2: card 0 is faulty") {
		t.Error("status blames the other node too")
	}
}

func (f *fleetRig) checkRemoval(t *testing.T) {
	claimant := awaitRunningWeb(f.a, 1)[0]
	proxyA, proxyB := f.a.AwaitProxy(), f.b.AwaitProxy()
	inProxyNamespace := func(args ...string) { f.a.Run(append(args, "--namespace", cluster.ProxyNamespace)...) }
	f.admin.Expect("cordon node-2 0")
	// A DaemonSet would start a second proxy beside a pod that has lost its label.
	inProxyNamespace("kubectl", "delete", "daemonset", "--all", "--cascade=orphan")
	inProxyNamespace("kubectl", "label", "pods", "--all", "app.kubernetes.io/name-")
	inProxyNamespace("kubectl", "delete", "pod", proxyA.Metadata.Name)
	f.admin.ExpectFailure("cleanup", "node/node-2 still has the proxy's pod")
	f.admin.ExpectFailure("cleanup node-2 --force", "still has the proxy's pod")
	if _, published := f.b.Published(); len(published) == 0 || f.b.State().Annotations[cordon.Annotation] == "" || len(tracesOn(f.a)) == 0 {
		t.Fatal("a refused cleanup has removed something")
	}
	out := f.awaitStatus(t, "status -o wide", "lab: the summary is stale: the proxy has stopped", "node-2 current 0", card1+" Tesla T4 ?")
	if strings.Contains(out, "vendor") {
		t.Error("a clean stop counts against the cards")
	}

	// In an uninstall the permissions go before the pod, which then cannot mark its summary.
	inProxyNamespace("helm", "uninstall", fleetRelease)
	inProxyNamespace("kubectl", "delete", "pod", proxyB.Metadata.Name)
	if out := f.awaitStatus(t, "status", "node-2: the summary is stale: the proxy's pod is gone"); strings.Contains(out, "TOTAL") {
		t.Error("status has totals, and no proxy runs")
	}
	f.a.Run("kubectl", "delete", "deployment", "web")
	f.admin.Await("why "+claimant.Metadata.Name, "cannot end while the proxy is down", "[terminating]", "node-2: the proxy's pod is gone")
	f.a.Run("kubectl", "delete", "pod", claimant.Metadata.Name, "--force")

	atTerminal := f.a.Command("script", "--quiet", "--return", "--command", f.admin.Binary+" cleanup --wait=false", "/dev/null")
	atTerminal.Stdin = strings.NewReader("n\n")
	said, err := atTerminal.CombinedOutput()
	if err == nil || !strings.Contains(string(said), "from 2 nodes: lab, node-2") || f.b.State().Annotations[cordon.Annotation] == "" {
		t.Fatalf("at a terminal, the answer no gives %v:\n%s", err, said)
	}
	f.admin.Expect("cleanup node-3", "No chosen node has a trace")
	f.admin.ExpectFailure("cleanup --wait=false", "node/node-2: removed the annotations "+cordon.Annotation, "node/lab is not clean yet")
	if _, published := f.b.Published(); len(published) > 0 {
		t.Errorf("node-2 still publishes %v", published)
	}
}
