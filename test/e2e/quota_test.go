package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

const (
	quotaGiB      = 20
	quotaKey      = "share-proxy.io/memory"
	quotaGateName = "share-proxy.io/quota"
	quotaPath     = "/api/v1/namespaces/default/resourcequotas"
	quotaClaims   = cluster.ResourceAPI + "/namespaces/default/resourceclaims"

	quotaSlice = "nvidia.com/gpu-2gb"
	// quotaDRAMemory is offered only through DRA, so a limit on it becomes a claim.
	quotaDRAMemory = "example.com/dra-memory"
	quotaDRALabel  = "example.com/dra"

	// quotaConfig gives each card of a device plugin node one name, so that no pod can lose a race.
	quotaConfig = `version: v1
rules:
- from: nvidia.com/gpu
  nodes: example.com/dra
  via: dra
  offer:
  - {name: nvidia.com/gpu}
  - {name: nvidia.com/sharedgpu, replicas: 4}
  - {name: nvidia.com/gpu-2gb, replicaMemory: 2Gi}
  - {name: example.com/dra-memory, memoryUnit: 1Gi}
- {from: nvidia.com/gpu, devices: {indexes: [0]}, offer: [{name: nvidia.com/sharedgpu, replicas: 4}]}
- {from: nvidia.com/gpu, devices: {indexes: [1]}, offer: [{name: nvidia.com/gpu-2gb, replicaMemory: 2Gi}]}
- {from: nvidia.com/gpu, devices: {indexes: [2]}, offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi}]}
`
)

// quotaNodes returns a device plugin node with cards of 8 GiB, a DRA node with cards of 4 GiB, and the controller.
func quotaNodes(t testing.TB) (plugin, dra *cluster.Node, c *cluster.Controller) {
	needDRA(t)
	nodes := lab.Nodes(t, cardsOf(8, 8, 8, 8, 8), cardsOf(4, 4, 4, 4, 4, 4))
	plugin, dra = nodes[0], nodes[1]
	dra.Label(quotaDRALabel, "true")
	plugin.ApplyManifestsOf(quotaConfig, "--controller")
	nodes.Install(cluster.Proxy{Components: []string{"dra"}, Config: quotaConfig})
	c = plugin.StartController()
	plugin.AwaitAllocatable(cluster.Counts{gpu: 2, sharedGPU: 4, quotaSlice: 4, gpuMemory: 8})
	dra.AwaitOpen(cluster.Counts{gpu: 6, sharedGPU: 24, quotaSlice: 12, quotaDRAMemory: 6})
	return plugin, dra, c
}

// addGPUQuota returns once admission knows the quota.
func addGPUQuota(n *cluster.Node, key, hard string) {
	n.Send(http.MethodPost, quotaPath, cluster.Object{"metadata": cluster.Object{"name": "gpus"}, "spec": cluster.Object{"hard": cluster.Object{key: hard}}})
	n.Await("the quota's policy", func() error { return expectGates(n.API, defaultPods, podAsking(limit(gpu, 1)), quotaGateName) })
}

// expectGates creates the pod in a dry run.
func expectGates(client cluster.API, pods string, pod cluster.Object, want ...string) error {
	reply, err := client.Do(http.MethodPost, pods+"?dryRun=All", pod)
	if err != nil {
		return err
	}
	var made struct {
		Spec struct{ SchedulingGates []struct{ Name string } }
	}
	if err := json.Unmarshal(reply, &made); err != nil {
		return err
	}
	var got []string
	for _, gate := range made.Spec.SchedulingGates {
		got = append(got, gate.Name)
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the pod has the gates %q, want %q", got, want)
	}
	return nil
}

func awaitQuotaUsed(n *cluster.Node, want string) {
	n.Await("the quota's status", func() error { return checkQuotaUsed(n, want) })
}

func checkQuotaUsed(n *cluster.Node, want string) error {
	var quota struct {
		Status struct{ Used map[string]string }
	}
	err := n.API.Get(quotaPath+"/gpus", &quota)
	if got := quota.Status.Used[quotaKey]; err == nil && got != want {
		return fmt.Errorf("the quota has %q in use, want %s", got, want)
	}
	return err
}

func awaitQuotaEvent(n *cluster.Node, reason, text string) {
	n.Await("an Event on the quota", func() error {
		all := string(n.Send(http.MethodGet, "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind=ResourceQuota,reason="+reason, nil))
		if !strings.Contains(all, text) {
			return fmt.Errorf("none has %q: %s", text, all)
		}
		return nil
	})
}

// teamMember returns a client that may write pods and claims in the namespace default, and also bind pods.
func teamMember(t *testing.T, n *cluster.Node) cluster.API {
	const name = "team-member"
	n.Run("kubectl", "create", "serviceaccount", name)
	n.Run("kubectl", "create", "role", name, "--verb=*", "--resource=pods,pods/binding,resourceclaims,resourceclaimtemplates")
	n.Run("kubectl", "create", "rolebinding", name, "--role", name, "--serviceaccount", "default:"+name)
	t.Cleanup(func() { n.Run("kubectl", "delete", "serviceaccount,role,rolebinding", name) })
	return n.API.As(n.Run("kubectl", "create", "token", name))
}

func expectRefused(t *testing.T, client cluster.API, method, path string, body cluster.Object, want string) {
	t.Helper()
	if _, err := client.Do(method, path, body); !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s %s %v: got %v, want a refusal with %q", method, path, body, err, want)
	}
}

func withMetadata(key string, value any) cluster.Object {
	return cluster.Object{"metadata": cluster.Object{key: value}}
}

func TestAQuotaGatesEveryPodThatMayGetACard(t *testing.T) {
	needDRA(t)
	n := lab.APIServer(t)
	n.ApplyManifestsOf(quotaConfig, "--controller")
	user := teamMember(t, n)
	addGPUQuota(n, quotaKey, "20Gi")
	implicit := "deviceclass.resource.kubernetes.io/" + cluster.ClassName(gpu)
	onlyRequested := containerAsking("c", nil)
	onlyRequested["resources"] = cluster.Object{"requests": limit(implicit, 1)}
	withGate := func(name string) cluster.Object {
		return withSpec(podAsking(limit(gpu, 1)), "schedulingGates", []cluster.Object{{"name": name}})
	}
	withClaim := func() cluster.Object {
		return withSpec(podAsking(nil), "resourceClaims", []cluster.Object{{"name": "a", "resourceClaimName": "a"}})
	}
	gated := []string{quotaGateName}
	for name, tc := range map[string]struct {
		pod   cluster.Object
		gates []string
	}{
		"a replica":                     {podAsking(nil, limit(sharedGPU, 1)), gated},
		"an init container's memory":    {withInits(podAsking(nil), containerAsking("i", limit(gpuMemory, 1))), gated},
		"a limit that becomes a claim":  {podAsking(limit(quotaDRAMemory, 1)), gated},
		"a name that passes through":    {podAsking(limit("nvidia.com/mig-1g.5gb", 1)), gated},
		"a class's implicit name":       {podAsking(limit(implicit, 1)), gated},
		"that name without a limit":     {withSpec(podAsking(), "containers", []cluster.Object{onlyRequested}), gated},
		"any claim":                     {withClaim(), gated},
		"another gate":                  {withGate("example.com/a"), []string{"example.com/a", quotaGateName}},
		"a copy of a pod with the gate": {withGate(quotaGateName), gated},
		"no card":                       {podAsking(cluster.Object{"cpu": "10m", "example.com/other": 1}), nil},
		"a count of 0":                  {podAsking(limit(gpu, 0)), nil},
		"nodeName without a card":       {withSpec(podAsking(nil), "nodeName", cluster.NodeName), nil},
	} {
		if err := expectGates(user, defaultPods, tc.pod, tc.gates...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	const pinned = "remove nodeName: a pod with nodeName cannot wait for the ResourceQuota gpus"
	n.Await("the policy for pods", verdictCase{object: withSpec(podAsking(limit(gpuMemory, 1)), "nodeName", cluster.NodeName), rejected: pinned}.judge)
	expectRefused(t, user, http.MethodPost, defaultPods, withSpec(withClaim(), "nodeName", cluster.NodeName), pinned)

	path := defaultPods + "/" + n.Create(whole).Metadata.Name
	lift := cluster.Object{"spec": cluster.Object{"schedulingGates": nil}}
	expectRefused(t, user, http.MethodPatch, path, lift, "only share-proxy-controller may remove the scheduling gate")
	expectRefused(t, user, http.MethodPatch, path, withMetadata("annotations", cluster.Object{"share-proxy.io/gpu": "{}"}), "by which the namespace's ResourceQuota counts the pod")
	binding := withMetadata("name", strings.TrimPrefix(path, defaultPods+"/"))
	binding["target"] = cluster.Object{"name": cluster.NodeName}
	expectRefused(t, user, http.MethodPost, path+"/binding", binding, "has non-empty .spec.schedulingGates")
	if _, err := user.Do(http.MethodPatch, path, withMetadata("labels", cluster.Object{"a": "b"})); err != nil {
		t.Errorf("label a pod that waits: %v", err)
	}

	// A quota of something else changes nothing, and leaves a gate to the pod's owner.
	n.Send(http.MethodPatch, quotaPath+"/gpus", cluster.Object{"spec": cluster.Object{"hard": cluster.Object{quotaKey: nil, "services": "9"}}})
	n.Await("the key to go", func() error { return expectGates(user, defaultPods, withClaim()) })
	if _, err := user.Do(http.MethodPatch, path+"?dryRun=All", lift); err != nil {
		t.Errorf("lift a gate without a quota: %v", err)
	}
}

func TestAQuotaWithoutItsPoliciesSaysWhatItNeeds(t *testing.T) {
	n := lab.Node(t)
	n.StartController()
	n.Send(http.MethodPost, quotaPath, cluster.Object{"metadata": cluster.Object{"name": "gpus"}, "spec": cluster.Object{"hard": cluster.Object{quotaKey: "20Gi"}}})
	needs := "Kubernetes 1.36 or later"
	if lab.HasDRA() {
		needs = "the policies that share-proxy manifests --controller prints"
	}
	awaitQuotaEvent(n, "QuotaNotEnforced", "holds no pod back: it needs "+needs)
	awaitQuotaUsed(n, "0")
}

// fiftyPods starts with one that can never fit.
func fiftyPods(a, b *cluster.Node) []quotaPod {
	sized := func(w cluster.Workload, onA, onB int) quotaPod {
		return quotaPod{Workload: w, gib: map[string]int{a.Name: onA, b.Name: onB}}
	}
	sharedClaim := cluster.Workload{SharedClaim: a.SharedClaim(cluster.Claim{Name: quotaDRAMemory, Memory: "3Gi"})}
	kinds := []quotaPod{
		sized(shared.On(a), 2, 0),
		sized(shared.On(b), 0, 1),
		sized(cluster.Asking(1, quotaSlice).On(a), 2, 0),
		sized(cluster.Asking(1, quotaSlice).On(b), 0, 2),
		sized(cluster.Asking(2, gpuMemory), 2, 0),
		sized(cluster.Asking(2, quotaDRAMemory), 0, 2),
		sized(cluster.Workload{Claim: &cluster.Claim{Name: quotaDRAMemory, Memory: "1500Mi"}}, 0, 2),
		sized(cluster.Asking(1, "deviceclass.resource.kubernetes.io/"+cluster.ClassName(sharedGPU)), 0, 1),
		sized(sharedClaim, 0, 3),
		sized(shared, 2, 1),
	}
	pods := []quotaPod{sized(cluster.Asking(3, gpu), 24, 12)}
	for _, card := range []quotaPod{sized(whole.On(a), 8, 0), sized(whole.On(b), 0, 4), sized(whole, 8, 4), sized(cluster.Workload{Claim: &cluster.Claim{Name: gpu}}, 0, 4)} {
		pods = append(append(pods, card), kinds...)
	}
	return append(pods, kinds[:50-len(pods)]...)
}

func TestAQuotaBoundsANamespaceUnderBothFrontEnds(t *testing.T) {
	a, b, c := quotaNodes(t)
	addGPUQuota(a, quotaKey, fmt.Sprint(quotaGiB, "Gi"))

	lab.Subtest(t, "50 pods arrive while the leader changes", func(t *testing.T) {
		judge := newQuotaJudge(t, a)
		pods := fiftyPods(a, b)
		never := judge.create(pods[0])
		for i, p := range pods[1:] {
			judge.create(p)
			if i == 3 { // the quota is half full
				c.KillLeader()
			}
		}
		a.AwaitPodEvent(never, "WaitingForQuota", "may book 24Gi", "allows 20Gi in all")
		a.Await("the quota to fill, and the other pods to be told", func() error {
			judge.catchUp()
			if booked := judge.bookedGiB(); booked < quotaGiB-3 {
				return fmt.Errorf("%d GiB are booked", booked)
			}
			return errors.Join(judge.unexplained(), checkQuotaUsed(a, fmt.Sprint(judge.bookedGiB(), "Gi")))
		})

		killedAgain := false
		deleted := map[string]bool{}
		for len(judge.pods) > 1 {
			left := len(judge.pods)
			a.Await("another pod to run, and to end", func() error {
				for name, pod := range judge.pods {
					if pod.Running() && !deleted[name] {
						deleted[name] = true
						a.Send(http.MethodDelete, defaultPods+"/"+name, nil)
					}
				}
				judge.catchUp()
				if len(judge.pods) == left {
					return fmt.Errorf("%d have run, and these are left: %v", len(judge.ran), judge.pods)
				}
				return nil
			})
			if len(judge.ran) > 20 && !killedAgain {
				killedAgain = true
				c.KillLeader()
			}
		}
		if len(judge.ran) != len(pods)-1 || !atGate(a.Refresh(never)) {
			t.Errorf("%d pods have run, want all but %v", len(judge.ran), a.Refresh(never))
		}
		t.Logf("the namespace had at most %d of its %d GiB", judge.peakGiB, quotaGiB)
		awaitQuotaUsed(a, "0")
		if metrics := c.Metrics(); !strings.Contains(metrics, "\nshare_proxy_controller_quota_waiting_pods 1\n") {
			t.Errorf("the metrics should count one waiting pod:\n%s", metrics)
		}
		a.Delete(a.Pods()...)
	})

	lab.Subtest(t, "a counted claim cannot be replaced", func(t *testing.T) {
		user := teamMember(t, a)
		small := cluster.Claim{Name: quotaDRAMemory, Memory: "1Gi"}
		named := a.SharedClaim(small)
		running := a.Start(cluster.Workload{Claim: &small})
		// These two pass the gate, and then wait for their node.
		unbound := []cluster.Pod{a.Create(cluster.Workload{SharedClaim: named, Node: "later"}), a.Create(cluster.Workload{Claim: &small, Node: "later"})}
		awaitQuotaUsed(a, "3Gi")
		for _, pod := range unbound {
			a.AwaitPodEvent(pod, "FailedScheduling")
		}
		generated := func(pod cluster.Pod) string {
			return a.Run("kubectl", "get", "pod", pod.Metadata.Name, "--output", "jsonpath={.status.resourceClaimStatuses[0].resourceClaimName}")
		}
		claims := []string{named, generated(unbound[1]), generated(running)}
		for i, name := range claims {
			path := quotaClaims + "/" + name
			if _, err := user.Do(http.MethodDelete, path, nil); err != nil {
				t.Fatal(err)
			}
			expectRefused(t, user, http.MethodPatch, path, withMetadata("finalizers", nil), "this claim keeps its finalizers")
			expectRefused(t, user, http.MethodPost, quotaClaims, withMetadata("name", name), "already exists")
			if i > 0 {
				expectRefused(t, user, http.MethodPatch, path, withMetadata("ownerReferences", nil), "leave its ownerReferences as they are")
			}
		}
		a.Delete(a.Pods()...)
		a.Await("the claims to go with their pods", func() error {
			for _, name := range claims {
				if _, err := a.API.Do(http.MethodGet, quotaClaims+"/"+name, nil); !strings.Contains(fmt.Sprint(err), "HTTP 404") {
					return fmt.Errorf("%s is still there: %w", name, err)
				}
			}
			return nil
		})
	})

	lab.Subtest(t, "a quota without a unit holds pods until it is deleted", func(t *testing.T) {
		a.Send(http.MethodPatch, quotaPath+"/gpus", cluster.Object{"spec": cluster.Object{"hard": cluster.Object{quotaKey: "20"}}})
		awaitQuotaEvent(a, "InvalidQuota", "share-proxy.io/memory is 20, which counts bytes")
		pod := a.Create(shared)
		a.AwaitPodEvent(pod, "WaitingForQuota", "the ResourceQuota gpus is invalid")
		a.Send(http.MethodDelete, quotaPath+"/gpus", nil)
		a.AwaitRunning(pod)
	})

	for line := range strings.Lines(c.Logs()) {
		if strings.Contains(line, "controller=quota") && strings.Contains(line, "level=ERROR") {
			t.Errorf("the controller has logged: %s", line)
		}
	}
}

// BenchmarkQuota times one pod from its creation until it runs, without a quota and with one. The target is under 1 s more.
//
//	go test -run '^$' -bench Quota -benchtime 9x
func BenchmarkQuota(b *testing.B) {
	plugin, dra, _ := quotaNodes(b)
	kinds := []string{"plugin", "dra", "claim"}
	workloads := []cluster.Workload{shared.On(plugin), shared.On(dra), {Claim: &cluster.Claim{Name: quotaDRAMemory, Memory: "1Gi"}}}
	for _, quota := range []bool{false, true} {
		if quota {
			addGPUQuota(plugin, quotaKey, "20Gi")
		}
		for i, w := range workloads {
			b.Run(fmt.Sprintf("quota=%t/via=%s", quota, kinds[i]), func(b *testing.B) { timeStarts(b, plugin, 1, w) })
		}
	}
}
