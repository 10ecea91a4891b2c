package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const defaultTemplates = cluster.ResourceAPI + "/namespaces/default/resourceclaimtemplates"

func templateOfGiB(gib int) string {
	return fmt.Sprintf("%s.%d%s", cluster.ClassName(gpuMemory), gib<<10, claimtemplate.Suffix)
}

func TestOneDeploymentAsksForMemoryByNameUnderEitherFrontEnd(t *testing.T) {
	needDRA(t)
	n := lab.Node(t, twoCards...)
	release := helmRelease{node: n, name: "gpus", namespace: cluster.ProxyNamespace, values: []string{"--reuse-values"}}
	configured := func(config string) string { return "config=" + tempFile(t, "config.yaml", config) }
	n.InstallChart(release.name, release.namespace, "--set-file", configured(offering(memoryOffer, replicasOffer(2))), "--set",
		"controller.enabled=true,controller.replicas=1,controller.dryRun=true,podStatus.enabled=true,dra.enabled=true,"+
			"configCheck.enabled=false,configSync.enabled=true,configSync.policies=true")
	controller := n.Controller()
	expectMiB := func(t *testing.T, pod cluster.Pod, container, want string) {
		t.Helper()
		if got := n.Env(pod, container)[api.EnvMemoryMiB]; got != want || len(n.Devices(pod, container)) != 1 {
			t.Errorf("%s of %v has %q MiB of %v, want %s of one card", container, pod, got, n.Devices(pod, container), want)
		}
	}
	// expectServer waits for the Deployment's one pod.
	expectServer := func(t *testing.T, withClaim bool) (pod cluster.Pod) {
		t.Helper()
		n.Await("the server to run", func() error {
			pods := n.PodsOf("server")
			if failed := cluster.Filter(pods, cluster.Pod.Failed); len(failed) > 0 {
				t.Fatalf("a pod has failed: %v", failed[0])
			}
			if len(pods) != 1 || !pods[0].Running() || pods[0].HasClaim() != withClaim {
				return fmt.Errorf("its pods are %v", pods)
			}
			pod = pods[0]
			return nil
		})
		expectMiB(t, pod, cluster.MainContainer, "10240")
		return pod
	}

	var server cluster.Pod
	lab.Subtest(t, "through the device plugin API it keeps its limit", func(t *testing.T) {
		n.AwaitAllocatable(cluster.Counts{gpuMemory: 16})
		n.Deploy("server", 1, gib(10))
		server = expectServer(t, false)
	})

	lab.Subtest(t, "under DRA it gets a claim, even in the controller's dry run", func(t *testing.T) {
		// The kubelet still knows the name, and would refuse a pod that had any limit on it.
		release.expect(t, release.arguments("upgrade", "--set-file", configured(viaDRA(memoryOffer, replicasOffer(2)))), "runs on 1 of 1 nodes")
		n.Delete(server)
		server = expectServer(t, true)
	})

	lab.Subtest(t, "each container has its size, and an init container books nothing more", func(t *testing.T) {
		// The server has left 6 GiB of one card and 16 of the other, so 5 more would not fit.
		pod := n.Start(cluster.Workload{
			InitLimits: cluster.Counts{gpuMemory: 5}, Limits: cluster.Counts{gpuMemory: 14}, SecondLimits: cluster.Counts{gpuMemory: 4},
		})
		expectMiB(t, pod, cluster.InitContainer, "14336")
		expectMiB(t, pod, cluster.MainContainer, "14336")
		expectMiB(t, pod, cluster.SecondContainer, "4096")
		n.Delete(pod)
	})

	lab.Subtest(t, "a user's own template of that name gets an Event", func(t *testing.T) {
		own := templateOf(claimAsking([]cluster.Object{{"deviceClassName": cluster.ClassName(gpuMemory)}}))
		own["metadata"] = cluster.Object{"name": templateOfGiB(2)}
		n.Send(http.MethodPost, defaultTemplates, own)
		n.AwaitPodEvent(n.Start(gib(2)), claimtemplate.ReasonDiffers, templateOfGiB(2), "delete that template")
		if told := n.Run("kubectl", "get", "events", "--field-selector", "reason="+claimtemplate.ReasonDiffers+",involvedObject.uid="+server.Metadata.UID,
			"--output", "name"); told != "" {
			t.Errorf("the controller takes its own template for another's: %s", told)
		}
	})

	lab.Subtest(t, "with the controller down, only the first pod of a size waits", func(t *testing.T) {
		controller.Stop()
		first := n.Create(gib(1))
		others := []cluster.Pod{n.Create(cluster.Workload{}), n.Create(shared), n.Create(gib(2))}
		for _, pod := range others {
			n.AwaitRunning(pod)
		}
		n.AwaitPodEvent(first, "FailedResourceClaimCreation", templateOfGiB(1))
		n.ExpectUndisturbed(server)
		controller.Start()
		expectMiB(t, n.AwaitRunning(first), cluster.MainContainer, "1024")
	})

	lab.Subtest(t, "its policies go with the controller", func(t *testing.T) {
		policies := func() string {
			return n.Run("kubectl", "get", "--output", "name", "--selector", api.NeedsControllerLabel,
				"mutatingadmissionpolicy,mutatingadmissionpolicybinding,validatingadmissionpolicy,validatingadmissionpolicybinding")
		}
		if all := policies(); !strings.Contains(all, "-memory-by-name") || !strings.Contains(all, "-quota") || strings.Contains(all, ".next") {
			t.Errorf("with the controller, its policies are:\n%s", all)
		}
		release.expect(t, release.arguments("upgrade", "--set", "controller.enabled=false"))
		n.Await("the policies to go", func() error {
			if left := policies(); left != "" {
				return fmt.Errorf("still there:\n%s", left)
			}
			return nil
		})
		n.Await("a limit to be rejected", verdictCase{object: podAsking(limit(gpuMemory, 1)), rejected: "share-proxy manifests --controller"}.judge)
	})

	lab.Subtest(t, "its templates go with their class, and a user's own stays", func(t *testing.T) {
		n.DeleteWorkloads()
		n.Send(http.MethodDelete, cluster.ResourceAPI+"/deviceclasses/"+cluster.ClassName(gpuMemory), nil)
		n.Await("the templates to go", func() error {
			if left := n.Run("kubectl", "get", "resourceclaimtemplates", "--output", "jsonpath={.items[*].metadata.name}"); left != templateOfGiB(2) {
				return fmt.Errorf("there are: %s", left)
			}
			return nil
		})
	})
}

// admitted returns a pod as the API server would store it.
func admitted(n *cluster.Node, pod cluster.Object) (stored corev1.Pod, _ error) {
	reply, err := n.API.Do(http.MethodPost, defaultPods+"?dryRun=All", pod)
	if err != nil {
		return stored, err
	}
	return stored, json.Unmarshal(reply, &stored)
}

// describeClaims gives each container's claims, as in "c0=0:4096" for the pod's first claim with its MiB, and any
// limit and request on the memory name. The last word has the number of the pod's claims.
func describeClaims(pod corev1.Pod) string {
	var words []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, used := range c.Resources.Claims {
			i := slices.IndexFunc(pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == used.Name })
			var request claimtemplate.Request
			if template := pod.Spec.ResourceClaims[i].ResourceClaimTemplateName; template != nil {
				request, _ = claimtemplate.Parse(*template)
			}
			words = append(words, fmt.Sprintf("%s=%d:%d", c.Name, i, request.MiB))
		}
		for _, amount := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			if count, has := amount[gpuMemory]; has {
				words = append(words, c.Name+"="+count.String())
			}
		}
	}
	return strings.Join(append(words, fmt.Sprint("claims=", len(pod.Spec.ResourceClaims))), " ")
}

func TestALimitOnADRAMemoryNameBecomesAClaim(t *testing.T) {
	needDRA(t)
	const capped, onBoth = "example.com/capped", "example.com/on-both"
	long := "example.com/" + strings.Repeat("Long_", 10) + "ID"
	config := `
version: v1
rules:
- from: nvidia.com/gpu
  via: dra
  offer: [{name: nvidia.com/gpu-memory, memoryUnit: 1Gi, memoryLimit: 100%}, {name: nvidia.com/sharedgpu, replicas: 4}]
- {from: example.com/a, via: dra, offer: [{name: example.com/capped, memoryUnit: 512Mi, maxPerContainer: 4}]}
- {from: example.com/b, via: dra, offer: [{name: ` + long + `, memoryUnit: 1Mi}]}
- {from: example.com/c, nodes: new, via: dra, offer: [{name: example.com/on-both, memoryUnit: 1Gi}]}
- {from: example.com/c, offer: [{name: example.com/on-both, memoryUnit: 1Gi}]}`
	n := lab.APIServer(t)
	addPriorities(t, n)
	n.ApplyManifestsOf(config, "--controller", "--largest-card=15Gi")

	memory := func(count any) cluster.Object { return limit(gpuMemory, count) }
	initOf := func(name string, count int) cluster.Object { return containerAsking(name, memory(count)) }
	withResources := func(resources cluster.Object) cluster.Object {
		return withSpec(podAsking(), "containers", []cluster.Object{{"name": "c0", "image": cluster.BusyboxImage, "resources": resources}})
	}
	claiming := func(limits, claim cluster.Object) cluster.Object {
		pod := withResources(cluster.Object{"limits": limits, "claims": []cluster.Object{{"name": claim["name"]}}})
		return withSpec(pod, "resourceClaims", []cluster.Object{claim})
	}
	setting := func(variable string) cluster.Object {
		c := containerAsking("c0", memory(4))
		c["env"] = []cluster.Object{{"name": variable, "value": "1"}}
		return withSpec(podAsking(), "containers", []cluster.Object{c})
	}
	becomes := func(pod cluster.Object, want string) error {
		stored, err := admitted(n, pod)
		if err == nil && describeClaims(stored) != want {
			return fmt.Errorf("got %s, want %s", describeClaims(stored), want)
		}
		return err
	}
	n.Await("the policy to apply", func() error { return becomes(podAsking(memory(10)), "c0=0:10240 claims=1") })
	converted, err := admitted(n, podAsking(memory(10)))
	testkit.Must(t, err)
	restored := podAsking()
	restored["spec"] = converted.Spec
	ours := cluster.Object{"name": "gpu-memory-0", "resourceClaimTemplateName": templateOfGiB(10)}

	for name, tc := range map[string]struct {
		pod  cluster.Object
		want string
	}{
		"no limit":                   {podAsking(nil), "claims=0"},
		"a limit of 0":               {podAsking(memory(0)), "c0=0 c0=0 claims=0"},
		"a name on both front ends":  {podAsking(limit(onBoth, 4)), "claims=0"},
		"a request too":              {withResources(cluster.Object{"limits": memory(4), "requests": memory("4000m")}), "c0=0:4096 claims=1"},
		"a whole card":               {podAsking(memory(15)), "c0=0:15360 claims=1"},
		"a claim for each container": {podAsking(memory(8), nil, memory(0), memory(8)), "c0=0:8192 c2=0 c2=0 c3=1:8192 claims=2"},
		"two names in a container":   {podAsking(cluster.Object{capped: 3, gpuMemory: 1}), "c0=0:1536 c0=1:1024 claims=2"},
		"a long name, and 10k":       {podAsking(limit(long, 10000)), "c0=0:10000 claims=1"},
		"an init container shares":   {withInits(podAsking(memory(2), memory(6)), initOf("i", 4)), "i=0:6144 c0=1:2048 c1=0:6144 claims=2"},
		"a larger one raises that":   {withInits(podAsking(memory(2)), initOf("i", 9), initOf("j", 1)), "i=0:9216 j=0:9216 c0=0:9216 claims=1"},
		"init containers alone":      {withInits(podAsking(nil), initOf("i", 1), initOf("j", 3)), "i=0:3072 j=0:3072 claims=1"},
		"a sidecar has its own":      {withInits(podAsking(memory(4)), sidecarAsking(memory(2))), "s=0:2048 c0=1:4096 claims=2"},
		"a sidecar and then an init": {withInits(podAsking(nil), sidecarAsking(memory(8)), initOf("i", 4)), "s=0:8192 i=1:4096 claims=2"},
		"an init and then a sidecar": {withInits(podAsking(nil), initOf("i", 4), sidecarAsking(memory(8))), "i=0:8192 s=0:8192 claims=1"},
		"a claim under our name":     {claiming(memory(4), cluster.Object{"name": "gpu-memory-0", "resourceClaimName": "nic"}), "c0=0:0 c0=1:4096 claims=2"},
		"a restored pod":             {restored, "c0=0:10240 claims=1"},
		"a container that is added to it": {
			withInits(claiming(nil, ours), sidecarAsking(memory(2))), "s=1:2048 c0=0:10240 claims=2",
		},
	} {
		if err := becomes(tc.pod, tc.want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	one := memory(1)
	expectVerdicts(t, n, map[string]verdictCase{
		"more than a card":      {object: podAsking(memory(16)), rejected: "the pod asks for 16 of nvidia.com/gpu-memory, which must fit one card, and the largest has 15"},
		"a size for a count":    {object: podAsking(one, memory("10Gi")), rejected: "as a plain count of units of 1024 MiB"},
		"above maxPerContainer": {object: withInits(podAsking(limit(capped, 5)), containerAsking("i", limit(capped, 1))), rejected: "container c0 asks for 5 of example.com/capped, and may have at most 4"},
		"a fraction":            {object: podAsking(memory("1500m")), rejected: "must be an integer"},
		"a lower request":       {object: withResources(cluster.Object{"limits": memory(4), "requests": one}), rejected: "must be equal to"},
		"only a request":        {object: withResources(cluster.Object{"requests": one}), rejected: "Limit must be set"},
		"a limit and its claim": {object: claiming(memory(12), ours), rejected: "container c0 has a limit on nvidia.com/gpu-memory, and also the claim"},
		"nodeName":              {object: withSpec(podAsking(one), "nodeName", cluster.NodeName), rejected: "remove nodeName"},
		"its own memory limit":  {object: setting(api.EnvNVIDIALimit), rejected: "whose memoryLimit decides that value"},
		"too many claims":       {object: podAsking(one, one, one, one, one, one), rejected: "6 containers ask for nvidia.com/gpu-memory"},
		"one of our variables":  {object: setting(api.EnvMemoryMiB), warning: "overrides under DRA"},
		"two names of one card": {object: podAsking(one, limit(sharedGPU, 1)), warning: "are offers of the same cards"},
		"one without DRA":       {object: withSpec(podAsking(limit(onBoth, 1)), "priorityClassName", "urgent"), warning: api.PreemptKey},
		"one on replicas":       {object: withSpec(podAsking(limit(sharedGPU, 1)), "priorityClassName", "urgent")},
	}, "more than a card", "nodeName", "one of our variables")

	// Admission runs again after the policy, and a LimitRange then fills in the limits that it has removed.
	const limitRanges = "/api/v1/namespaces/default/limitranges"
	n.Send(http.MethodPost, limitRanges, cluster.Object{
		"metadata": cluster.Object{"name": "memory"}, "spec": cluster.Object{"limits": []cluster.Object{{"type": "Container", "default": memory(3)}}},
	})
	t.Cleanup(func() { n.Send(http.MethodDelete, limitRanges+"/memory", nil) })
	n.Await("the LimitRange to apply", func() error { return becomes(podAsking(memory(10), nil), "c0=0:10240 c1=1:3072 claims=2") })
	if err := becomes(restored, "c0=0:10240 claims=1"); err != nil {
		t.Errorf("a restored pod under a LimitRange: %v", err)
	}

	n.Run("kubectl", "create", "quota", "by-name", "--hard", api.QuotaResource+"=20Gi")
	t.Cleanup(func() { n.Run("kubectl", "delete", "quota", "by-name", "--ignore-not-found") })
	n.Await("a converted pod to wait for the quota", func() error {
		stored, err := admitted(n, podAsking(memory(10)))
		if err == nil && (len(stored.Spec.SchedulingGates) != 1 || describeClaims(stored) != "c0=0:10240 claims=1") {
			return fmt.Errorf("it has the gates %v, and %s", stored.Spec.SchedulingGates, describeClaims(stored))
		}
		return err
	})

	n.ApplyManifestsOf(config, "--controller")
	n.Await("10Gi to be rejected without a largest card", verdictCase{
		object: podAsking(memory("10Gi")), rejected: "container c0 asks for 10737418240 of nvidia.com/gpu-memory, which no card has; ask for less, as a plain count",
	}.judge)
	n.Send(http.MethodDelete, admissionAPI+"/mutatingadmissionpolicybindings/share-proxy-memory-by-name", nil)
	n.Await("a limit to be rejected without the policy", verdictCase{object: podAsking(one), rejected: "the limit has not become a claim"}.judge)
}
