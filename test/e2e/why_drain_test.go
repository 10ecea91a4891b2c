package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// whyRig has lab under the device plugin API and node-2 under DRA. Each shares two cards two ways.
type whyRig struct {
	a, b *cluster.Node
	// viewer has the role view in the namespace default, and may list Nodes. loner has only that role.
	admin, viewer, loner cluster.Plugin
}

func TestKubectlExplainsWorkloadsAndDrainsWholeNodes(t *testing.T) {
	needDRA(t)
	nodes := lab.Nodes(t, twoCards, twoCards)
	admin := nodes[0].Plugin()
	r := whyRig{a: nodes[0], b: nodes[1], admin: admin, viewer: admin.As("viewer"), loner: admin.As("loner")}
	offers := "offer: [" + replicasOffer(2, "maxPerContainer: 1") + "]"
	config := fmt.Sprintf("version: v1\nrules:\n- {from: %s, nodes: %s=dra, via: dra, %s}\n- {from: %[1]s, %[3]s}\n", gpu, frontEndLabel, offers)
	r.b.Label(frontEndLabel, "dra")
	r.a.ApplyManifestsOf(config)
	r.create(t, "clusterrole viewer --verb list --resource nodes")
	r.create(t, "clusterrolebinding viewer --clusterrole viewer --user viewer")
	r.create(t, "rolebinding viewer --clusterrole view --user viewer --user loner")
	nodes.Install(cluster.Proxy{Components: []string{"dra"}, Config: config})
	r.awaitAllInService()

	lab.Subtest(t, "a policy", r.checkPolicy)
	lab.Subtest(t, "a quota", r.checkQuota)
	lab.Subtest(t, "all Pending pods", r.checkPending)
	lab.Subtest(t, "drain", r.checkDrain)
}

// create runs kubectl create with the kind, the name and flags. The object goes when the test ends.
func (r whyRig) create(t *testing.T, args string) {
	words := strings.Fields(args)
	r.a.Run(append([]string{"kubectl", "create"}, words...)...)
	t.Cleanup(func() { r.a.Run("kubectl", "delete", words[0], words[1]) })
}

func (r whyRig) awaitAllInService() {
	r.a.AwaitAllocatable(cluster.Counts{sharedGPU: 4})
	r.b.AwaitOpen(cluster.Counts{sharedGPU: 4})
}

func (r whyRig) checkPolicy(t *testing.T) {
	r.a.Deploy("web", 1, cluster.Asking(2, sharedGPU))
	rejection := []string{"share-proxy's admission policy share-proxy-pods rejects the pod [policy]", "may have at most 1 (maxPerContainer)"}
	r.viewer.Await("why deploy/web", rejection...)
	r.loner.Expect("why deployment.apps/web", rejection...)
	r.viewer.Expect("why deploy/web -o json", `"verdict": "share-proxy"`, `"cause": "policy"`)
	if got, want := r.admin.Complete("why", "deploy/"), []string{"deploy/web"}; !slices.Equal(got, want) {
		t.Errorf("the shell is offered %q, want %q", got, want)
	}

	// The first ReplicaSet's Events are still there after this.
	r.a.Run("kubectl", "set", "resources", "deploy/web", "--limits", sharedGPU+"=1")
	r.viewer.Await("why deploy/web", "wants 1 pod, and has 1 running", "All the pods that it wants run")
}

func (r whyRig) checkQuota(t *testing.T) {
	r.create(t, "quota gpus --hard requests."+sharedGPU+"=1,count/resourceclaims.resource.k8s.io=0")
	r.a.Run("kubectl", "wait", "quota/gpus", "--for", "jsonpath={.status.used}")
	rejection := []string{"The ResourceQuota gpus rejects the pod [quota]", "is forbidden: exceeded quota: gpus"}
	r.a.Deploy("second", 1, shared)
	r.viewer.Await("why deploy/second", append(rejection, "has 0 running")...)
	r.a.Run("kubectl", "rollout", "restart", "deploy/web")
	r.viewer.Await("why deploy/web", append(rejection, "still runs 1 pod of an earlier template")...)

	// These have no condition for it, only Events.
	labels := cluster.Object{"app": "third"}
	template := cluster.Object{"metadata": cluster.Object{"labels": labels}, "spec": podAsking(cluster.Object{sharedGPU: 1})["spec"]}
	r.a.Send(http.MethodPost, "/apis/apps/v1/namespaces/default/statefulsets", cluster.Object{
		"metadata": cluster.Object{"name": "third"}, "spec": cluster.Object{"selector": cluster.Object{"matchLabels": labels}, "template": template},
	})
	t.Cleanup(func() { r.a.Run("kubectl", "delete", "statefulset/third", "job/third", "--ignore-not-found") })
	template["spec"].(cluster.Object)["restartPolicy"] = "Never"
	r.a.Send(http.MethodPost, "/apis/batch/v1/namespaces/default/jobs", cluster.Object{
		"metadata": cluster.Object{"name": "third"}, "spec": cluster.Object{"template": template},
	})
	r.viewer.Await("why sts/third", append(rejection, `ago: pods "third-0"`)...)
	r.viewer.Await("why job/third", rejection...)

	claimant := r.a.Create(cluster.Workload{Claim: &cluster.Claim{Name: sharedGPU}})
	r.viewer.Await("why "+claimant.Metadata.Name, "asks for 1 of "+sharedGPU, "The ResourceQuota gpus rejects the claim [quota]", "ago: resourceclaims")
	// These go first, since they would get pods as soon as the quota has room.
	r.a.Run("kubectl", "delete", "statefulset/third", "job/third")
	r.a.DeleteWorkloads()
}

func (r whyRig) checkPending(t *testing.T) {
	r.viewer.Expect("why", "No pod is Pending in the namespace default.")
	nowhere := shared
	nowhere.Node = "nowhere"
	r.a.Deploy("web", 2, nowhere)
	r.a.Create(cluster.Asking(1, "nvidia.com/shared-gpu"))
	withoutDevice := r.a.Create(cluster.Workload{Node: "nowhere"})
	for name, spec := range map[string]cluster.Object{
		"gated":       {"schedulingGates": []cluster.Object{{"name": "example.com/queue"}}},
		"no-template": {"resourceClaims": []cluster.Object{{"name": "gpu", "resourceClaimTemplateName": "typo"}}},
	} {
		spec["containers"] = []cluster.Object{containerAsking("main", cluster.Object{sharedGPU: 1})}
		r.a.Send(http.MethodPost, defaultPods, cluster.Object{"metadata": cluster.Object{"name": name}, "spec": spec})
	}
	out := r.viewer.Await("why", "Found 5 Pending pods", "== 2 pods ==\ndefault/web-", "[excluded], on 2 nodes",
		"offers is "+sharedGPU, "example.com/queue [gated]", "The ResourceClaimTemplate typo does not exist")
	if strings.Contains(out, withoutDevice.Metadata.Name) {
		t.Error("it names the pod that asks for no device")
	}
	r.admin.Expect("why -A -o yaml", "pods: 5")
	r.viewer.ExpectFailure("why -A", "forbidden")
	r.loner.ExpectFailure("why", "user-access")
	if out := r.loner.Expect("why deploy/web", "== 2 pods ==", "user-access"); strings.Contains(out, "default/gated") {
		t.Error("it names a pod that the Deployment does not own")
	}
	r.a.DeleteWorkloads()
}

func (r whyRig) checkDrain(t *testing.T) {
	onA, onB := r.a.StartMany(2, shared.On(r.a)), r.a.StartMany(2, shared.On(r.b))
	withoutDevice := []cluster.Pod{r.a.Start(cluster.Workload{}.On(r.a)), r.a.Start(cluster.Workload{}.On(r.b))}
	expectSpread(t, r.a, onA, map[string]int{card0: 1, card1: 1})
	evicted := func(pod cluster.Pod) string { return "pod default/" + pod.Metadata.Name + " evicted" }

	r.admin.Expect("cordon lab 1")
	r.admin.ExpectFailure("drain lab", "card "+card0+" of node/lab cordoned", "the cordon already had "+card1, "--force")
	r.a.ExpectUndisturbed(onA...)
	r.admin.Expect("drain lab --force", evicted(onA[0]), evicted(onA[1]), "all cards of node/lab drained")
	r.a.AwaitAllocatable(cluster.Counts{sharedGPU: 0})
	r.a.ExpectUndisturbed(onB...)
	r.admin.Expect("drain node-2 --force -o yaml", evicted(onB[0]), evicted(onB[1]), "drained: true", `outcome: "evicted"`, r.b.Cards()[1].UUID)
	r.b.AwaitOpen(cluster.Counts{sharedGPU: 0})
	r.a.ExpectUndisturbed(withoutDevice...)
	if left := r.a.Pods(); len(left) != len(withoutDevice) {
		t.Errorf("the pods are %v, want only %v", left, withoutDevice)
	}

	r.admin.Expect("uncordon lab", "card "+card0+" of node/lab uncordoned", "card "+card1+" of node/lab uncordoned")
	r.admin.Expect("uncordon node-2")
	r.awaitAllInService()
}
