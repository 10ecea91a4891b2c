package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
)

// everyKindOnBothFrontEnds gives each of four cards one kind of offer, through DRA on node-2.
func everyKindOnBothFrontEnds() string {
	config := "version: v1\nrules:\n"
	for _, frontEnd := range []string{"nodes: kubernetes.io/hostname=node-2, via: dra", "via: device-plugin"} {
		for i, offer := range []string{gpu, sharedGPU + ", replicas: 4", "nvidia.com/gpu-5gb, replicaMemory: 5Gi", gpuMemory + ", memoryUnit: 1Gi"} {
			config += fmt.Sprintf("- {from: nvidia.com/gpu, %s, devices: {indexes: [%d]}, offer: [{name: %s}]}\n", frontEnd, i, offer)
		}
	}
	return config
}

func TestAUserPastesWhatOffersPrintsAndThePodRuns(t *testing.T) {
	needDRA(t)
	const user = "ada"
	names := []string{gpu, sharedGPU, "nvidia.com/gpu-5gb", gpuMemory}
	nodes := lab.Nodes(t, cardsOf(16, 16, 16, 16), cardsOf(16, 16, 16, 16))
	a, b := nodes[0], nodes[1]
	t.Cleanup(func() {
		a.Run("kubectl", "delete", "--ignore-not-found", "rolebinding/"+user, "clusterrolebinding/share-proxy-user-access", "runtimeclass/"+user, "quota/"+user)
		a.Run("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce-")
	})
	a.Run("kubectl", "create", "rolebinding", user, "--clusterrole=edit", "--user="+user)
	a.Run("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
	a.Send(http.MethodPost, "/apis/node.k8s.io/v1/runtimeclasses", cluster.Object{"metadata": cluster.Object{"name": user}, "handler": "runc"})
	a.Run("kubectl", "taint", "node", b.Name, "nvidia.com/gpu=present:NoSchedule")
	a.InstallDriver()
	b.InstallDriver()
	proxy := cluster.Proxy{
		Components: []string{"dra", "nvidia-cdi"},
		Config:     everyKindOnBothFrontEnds(),
		Patches:    []cluster.Object{atDriverRoot, {"runtimeClassName": user}},
	}
	a.ApplyManifestsOf(proxy.Config)
	nodes.Install(proxy)
	plugin := a.Plugin().As(user)

	plugin.ExpectFailure("offers", "forbidden", "user-access", "userAccess.enabled")
	proxy.Components = append(proxy.Components, "user-access")
	a.Apply(proxy)
	a.Await("every name to be free on both nodes", func() error {
		out, err := plugin.Try("offers")
		for _, free := range []string{" 1 of 1 ", " 4 of 4 ", " 3 of 3 ", " 16 of 16 "} {
			if err == nil && strings.Count(out, free) != 2 {
				err = fmt.Errorf("two rows should have %q:\n%s", free, out)
			}
		}
		return err
	})
	plugin.Expect("offers", "a whole card, 16Gi", "1/4 of a card, 4Gi", "5Gi of a card", "1Gi of a card")
	plugin.Expect("offers --output yaml", `- name: "`+sharedGPU+`"`, "bookedMiB: 4096", `via: "dra"`)
	plugin.Expect("status", a.Name, b.Name)
	for _, kind := range []string{"pods", "secrets"} {
		if out, _ := a.Command("kubectl", "auth", "can-i", "list", kind, "--all-namespaces", "--as", user).Output(); string(out) != "no\n" {
			t.Errorf("to whether she may list all %s, the answer is %q", kind, out)
		}
	}

	a.Run("kubectl", "create", "quota", user, "--hard", "requests.cpu=2,requests.memory=2Gi,limits.cpu=2,limits.memory=2Gi")
	a.Run("kubectl", "wait", "quota/"+user, "--for", "jsonpath={.status.used}")

	// With the other node cordoned, the pods must suit this one's front end and taint.
	for i, n := range nodes {
		other := nodes[1-i]
		a.Run("kubectl", "cordon", other.Name)
		for _, name := range names {
			manifest := plugin.Await("offers "+name+" --image "+cluster.BusyboxImage, "runtimeClassName: "+user)
			paste(t, a.Command("kubectl", "apply", "--as", user, "--validate=strict", "--filename", "-"), manifest)
		}
		pods := a.Pods()
		if len(pods) != len(names) {
			t.Fatalf("the pods are %v, want one for each of %v", pods, names)
		}
		for _, pod := range pods {
			if pod = a.AwaitRunning(pod); pod.Spec.NodeName != n.Name || pod.HasClaim() != (n == b) {
				t.Errorf("%v is on %s, and has a claim: %v", pod, pod.Spec.NodeName, pod.HasClaim())
			}
		}
		for _, name := range names {
			awaitGrant(a, "try-"+strings.NewReplacer(".", "-", "/", "-").Replace(name), name)
		}
		a.Delete(pods...)
		a.Run("kubectl", "uncordon", other.Name)
		a.Await(other.Name+" to take pods", func() error {
			if out := a.Run("kubectl", "get", "node", other.Name, "--output=jsonpath={.spec}"); strings.Contains(out, "unschedulable") {
				return fmt.Errorf("it has %s", out)
			}
			return nil
		})
	}
}

func paste(t *testing.T, apply *exec.Cmd, manifest string) {
	t.Helper()
	apply.Stdin = strings.NewReader(manifest)
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// awaitGrant waits until a pod from offers has printed that it was granted the name.
func awaitGrant(n *cluster.Node, pod, name string) {
	n.Await(pod+" to print its grant", func() error {
		log, err := n.API.Do(http.MethodGet, defaultPods+"/"+pod+"/log", nil)
		if err == nil && !strings.Contains(string(log), "SHARE_PROXY_RESOURCE="+name+"\n") {
			err = fmt.Errorf("it printed %q", log)
		}
		return err
	})
}

func TestTheChartsUserAccessIsTheComponents(t *testing.T) {
	n := validatingNode(t)
	onlyIt := []string{"--set", "userAccess.enabled=true", "--show-only", "templates/user-access.yaml"}
	expectSameObjects(t, n, helmTemplate(onlyIt...), "-f", shipped("deploy/kustomize/components/user-access/rbac.yaml"))
	out := n.Run(helmTemplate(append(onlyIt, "--set", "userAccess.groups={oidc:ml,research}")...)...)
	if strings.Contains(out, "system:authenticated") || strings.Count(out, "kind: Group") != 2 || !strings.Contains(out, `name: "oidc:ml"`) {
		t.Errorf("the binding should have just the two groups:\n%s", out)
	}
}
