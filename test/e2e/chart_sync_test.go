package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
	"github.com/share-proxy/share-proxy/test/testkit"
)

const productionValues = "deploy/helm/production-values.yaml"

// byProduct puts one node on each front end, under a name that only the nodes know.
const byProduct = `
version: v1
rules:
- from: nvidia.com/gpu
  nodes: example.com/front-end=dra
  via: dra
  offer: &offers
  - {name: "nvidia.com/{product}", replicas: 3, maxPerContainer: 2}
  - {name: nvidia.com/gpu-memory, memoryUnit: 2Gi}
- {from: nvidia.com/gpu, offer: *offers}
`

// helmRelease is one release of the chart. It is uninstalled when the test ends.
type helmRelease struct {
	node            *cluster.Node
	name, namespace string
	// values are the flags that every install and upgrade gets.
	values []string
}

func newHelmRelease(n *cluster.Node, name string, values ...string) helmRelease {
	r := helmRelease{node: n, name: name, namespace: name + "-system", values: append(values, "--values", n.ChartValues())}
	n.UninstallAtEnd(r.name, r.namespace)
	return r
}

func (r helmRelease) arguments(verb string, flags ...string) []string {
	return slices.Concat([]string{verb, r.name, shipped(cluster.Chart), "--namespace", r.namespace}, r.values, flags)
}

// expect runs helm, which must succeed and print each of the texts.
func (r helmRelease) expect(t *testing.T, arguments []string, texts ...string) string {
	t.Helper()
	start := time.Now()
	out, err := r.node.Helm(arguments...)
	t.Logf("helm %s took %.1f s:\n%s", arguments[0], time.Since(start).Seconds(), out)
	testkit.Must(t, err)
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("helm did not print %q", text)
		}
	}
	return out
}

// hasGenerated checks the names of the generated classes and policies, and that the policies have bindings.
func hasGenerated(n *cluster.Node, classes, policies []string) error {
	for path, want := range map[string][]string{
		cluster.ResourceAPI + "/deviceclasses":              classes,
		admissionAPI + "/validatingadmissionpolicies":       policies,
		admissionAPI + "/validatingadmissionpolicybindings": policies,
	} {
		var list struct {
			Items []struct{ Metadata cluster.Metadata }
		}
		if err := n.API.Get(path+"?labelSelector="+api.GeneratedLabel, &list); err != nil {
			return err
		}
		var got []string
		for _, item := range list.Items {
			got = append(got, item.Metadata.Name)
		}
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s has %v, want %v", path, got, want)
		}
	}
	return nil
}

func classesOf(names ...string) (classes []string) {
	for _, name := range names {
		classes = append(classes, cluster.ClassName(name))
	}
	return classes
}

// policiesOf names the policies of a config with DRA.
func policiesOf(prefix string) []string {
	return []string{prefix + "-pods", prefix + "-node-name", prefix + "-pod-warnings", prefix + "-claims", prefix + "-claim-warnings"}
}

// noPolicyWriters fails if a binding that is not the cluster's own gives the right to write policies or classes.
func noPolicyWriters(n *cluster.Node) error {
	var roles rbacv1.ClusterRoleList
	var bindings rbacv1.ClusterRoleBindingList
	const rbacAPI = "/apis/rbac.authorization.k8s.io/v1"
	if err := n.API.Get(rbacAPI+"/clusterroles", &roles); err != nil {
		return err
	}
	if err := n.API.Get(rbacAPI+"/clusterrolebindings?labelSelector=!kubernetes.io/bootstrapping", &bindings); err != nil {
		return err
	}
	guarded := func(resource string) bool {
		return resource == "*" || resource == "deviceclasses" || strings.HasPrefix(resource, "validatingadmissionpolic")
	}
	changes := func(verb string) bool { return !slices.Contains([]string{"get", "list", "watch"}, verb) }
	writes := func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.Resources, guarded) && slices.ContainsFunc(rule.Verbs, changes)
	}
	for _, binding := range bindings.Items {
		for _, role := range roles.Items {
			if role.Name == binding.RoleRef.Name && slices.ContainsFunc(role.Rules, writes) {
				return fmt.Errorf("the binding %s lets %v write policies or classes", binding.Name, binding.Subjects)
			}
		}
	}
	return nil
}

func TestOneHelmCommandInstallsChangesAndRemovesEverything(t *testing.T) {
	needDRA(t)
	nodes := lab.Nodes(t, cardsOf(16), cardsOf(40))
	small, large := nodes[0], nodes[1]
	small.Label(prefix+"enabled", "true")
	large.Label(prefix+"enabled", "true")
	large.Label(frontEndLabel, "dra")
	r := newHelmRelease(small, "gpus", "--values", shipped(productionValues))
	policies := policiesOf("gpus-share-proxy")
	claimFor := func(memory string) cluster.Object {
		return claimAsking([]cluster.Object{{
			"deviceClassName": cluster.ClassName(gpuMemory), "capacity": cluster.Object{"requests": cluster.Object{"memory": memory}},
		}})
	}

	lab.Subtest(t, "one install gives DRA, usage, limits and policies", func(t *testing.T) {
		values, err := os.ReadFile(shipped(productionValues))
		testkit.Must(t, err)
		if lines := strings.Count(string(values), "\n"); lines > 15 {
			t.Errorf("%s has %d lines, want at most 15", productionValues, lines)
		}
		out := r.expect(t, r.arguments("install", "--create-namespace"), "runs on 2 of 2 nodes", "The largest card seen so far has 40960 MiB.", "kubectl share-proxy status")
		if strings.Contains(out, "WARNING") {
			t.Error("helm warns of a good install")
		}
		if log := small.Run("kubectl", "logs", "--namespace", r.namespace, "job/gpus-share-proxy-sync"); !strings.Contains(log, "runs on 2 of 2 nodes") {
			t.Errorf("the finished Job's log is:\n%s", log)
		}
		testkit.Must(t, hasGenerated(small, classesOf(gpu, sharedGPU, gpuMemory), policies))
		testkit.Must(t, noPolicyWriters(small))
		expectVerdicts(t, small, map[string]verdictCase{
			"above the largest card": {object: claimFor("41Gi"), rejected: "the largest offers 40960 MiB; lower capacity.requests.memory. " +
				"If there is a larger card now, an admin must run helm upgrade again, or set configSync.largestCard, for the release gpus"},
			"the largest card":      {object: claimFor("40Gi")},
			"above maxPerContainer": {object: podAsking(limit(sharedGPU, 2)), rejected: "may have at most 1"},
		}, "above the largest card")

		pod := small.Start(shared.On(small))
		if got := small.Env(pod, cluster.MainContainer)[api.EnvLimit]; !strings.Contains(got, ":400:") {
			t.Errorf("the pod's limit is %q, want 400%%", got)
		}
		small.UseGPU(card0, fakenvml.Process{PID: small.Spawn(pod).PID, MiB: 1000})
		small.Await("the pod's use to be measured", func() error {
			proxy := small.Run("kubectl", "get", "pods", "--namespace", r.namespace, "--field-selector", "spec.nodeName="+small.Name,
				"--selector", "app.kubernetes.io/name=share-proxy", "--output", "name")
			status := small.Run("kubectl", "exec", "--namespace", r.namespace, proxy, "--", "share-proxy", "status")
			if !strings.Contains(status, "1000 MiB") {
				return fmt.Errorf("status shows:\n%s", status)
			}
			return nil
		})
		small.Delete(pod)
	})

	const t4 = "nvidia.com/tesla-t4"
	lab.Subtest(t, "one upgrade changes the nodes, classes and policies", func(t *testing.T) {
		r.expect(t, r.arguments("upgrade", "--set-file", "config="+tempFile(t, "config.yaml", byProduct)), "runs on 2 of 2 nodes")
		for _, n := range nodes {
			s, err := summary.Parse(n.State().Annotations[summary.Annotation])
			testkit.Must(t, err)
			if want := summary.ConfigRevision([]byte(byProduct)); s.ConfigRevision != want {
				t.Errorf("when helm returns, %s runs the config %s, want %s", n.Name, s.ConfigRevision, want)
			}
		}
		testkit.Must(t, hasGenerated(small, classesOf(t4, gpuMemory), policies))
		testkit.Must(t, noPolicyWriters(small))
		expectVerdicts(t, small, map[string]verdictCase{
			"a name from the nodes":  {object: podAsking(limit(t4, 3)), rejected: "may have at most 2"},
			"above the largest card": {object: podAsking(limit(gpuMemory, 21)), rejected: "the largest has 20"},
			"the largest card":       {object: podAsking(limit(gpuMemory, 20))},
			"a name that has gone":   {object: podAsking(limit(sharedGPU, 2))},
		}, "a name from the nodes")
	})

	lab.Subtest(t, "an uninstall names the stuck pods, and removes the generated objects", func(t *testing.T) {
		onOwnName := small.Create(cluster.Asking(1, t4).On(small))
		withClaim := small.Start(cluster.Asking(1, t4).On(large))
		small.AwaitRunning(onOwnName)
		r.expect(t, []string{"uninstall", r.name, "--namespace", r.namespace},
			"stay Terminating when they are deleted: default/"+withClaim.Metadata.Name+". Install the release again",
			"cannot restart a container: default/"+onOwnName.Metadata.Name+". Delete them")
		small.Await("the generated objects to go", func() error { return hasGenerated(small, nil, nil) })
		if left := small.Run("kubectl", "get", "clusterroles,clusterrolebindings", "--output", "name"); strings.Contains(left, "gpus-share-proxy") {
			t.Errorf("the release has left roles or bindings:\n%s", left)
		}
	})
}

// No proxy runs in this test, which keeps each helm command short.
func TestTheChartsJobSharesTheClusterWithOtherWriters(t *testing.T) {
	needDRA(t)
	n := lab.Node(t)
	r := newHelmRelease(n, "spare", "--set-file", "config="+shipped(overlayDir+"dra/config.yaml"),
		"--set", "dra.enabled=true,nodeSelector.pool=gpu,configCheck.enabled=false,configSync.enabled=true,configSync.policies=true")
	classes := classesOf(gpu, sharedGPU, gpuMemory, "nvidia.com/gpu-10gb")
	policies := policiesOf("spare-share-proxy")
	byHand := cluster.ResourceAPI + "/deviceclasses/" + cluster.ClassName(gpu)

	lab.Subtest(t, "an install that selects no node says so, and spares a class made by hand", func(t *testing.T) {
		const noNode = "kubectl label node NODE pool=gpu --overwrite\n"
		out, err := n.Helm(r.arguments("install", "--dry-run=client")...)
		if err != nil || !strings.Contains(out, "NOTES:") || strings.Contains(out, noNode) {
			t.Errorf("a dry run knows no nodes, and gave %v:\n%s", err, out)
		}
		made := n.Send(http.MethodPost, cluster.ResourceAPI+"/deviceclasses", cluster.Object{
			"metadata": cluster.Object{"name": cluster.ClassName(gpu), "labels": cluster.Object{api.GeneratedLabel: "true"}},
		})
		r.expect(t, r.arguments("install", "--create-namespace"), noNode, "No node is selected", "The policies check no sizes",
			"kubectl delete deviceclass "+cluster.ClassName(gpu))
		testkit.Must(t, hasGenerated(n, classes, policies))
		if now := n.Send(http.MethodGet, byHand, nil); string(now) != string(made) {
			t.Errorf("the class was changed from\n%s\nto\n%s", made, now)
		}
		n.Send(http.MethodDelete, byHand, nil)
	})

	lab.Subtest(t, "the value manifests takes over, and hands back", func(t *testing.T) {
		r.expect(t, r.arguments("upgrade", "--set", "configSync.policies=false", "--set-file", "manifests="+shipped(overlayDir+"dra/manifests.yaml")))
		n.Await("the Job's policies to go", func() error { return hasGenerated(n, classes, policiesOf("share-proxy")) })
		if owners := n.Run("kubectl", "get", "deviceclasses", "--output", "jsonpath={.items[*].metadata.ownerReferences}"); owners != "" {
			t.Errorf("Helm's classes still have the owners %s", owners)
		}
		r.expect(t, []string{"rollback", r.name, "--namespace", r.namespace})
		testkit.Must(t, hasGenerated(n, classes, policies))
	})

	lab.Subtest(t, "a Job that fails leaves no rights", func(t *testing.T) {
		out, err := n.Helm(r.arguments("upgrade", "--set-file", "config="+tempFile(t, "config.yaml", misspelt))...)
		if err == nil || !strings.Contains(out, "did you mean replicas?") {
			t.Errorf("helm gave %v, want a failure that shows the mistake:\n%s", err, out)
		}
		testkit.Must(t, noPolicyWriters(n))
		testkit.Must(t, hasGenerated(n, classes, policies))
	})

	lab.Subtest(t, "so does one that Helm does not wait for", func(t *testing.T) {
		const job = "spare-share-proxy-sync"
		hooks := tempFile(t, "hooks.yaml", n.Run("helm", "get", "hooks", r.name, "--namespace", r.namespace))
		t.Cleanup(func() { n.Run("kubectl", "delete", "--ignore-not-found", "--filename", hooks) })
		n.Run("kubectl", "delete", "job", job, "--namespace", r.namespace)
		n.Run("kubectl", "cordon", n.Name)
		n.Run("kubectl", "create", "--filename", hooks)
		if noPolicyWriters(n) == nil {
			t.Error("before it starts, the Job has no right to write policies")
		}
		n.Run("kubectl", "uncordon", n.Name)
		n.Await("the Job to give up its rights", func() error { return noPolicyWriters(n) })
	})

	lab.Subtest(t, "classes that a second release needs or an admin has applied outlast the first", func(t *testing.T) {
		const second = "{version: v1, rules: [{from: nvidia.com/gpu, via: dra, offer: [{}]}]}"
		other := newHelmRelease(n, "second", "--set-file", "config="+tempFile(t, "config.yaml", second),
			"--set", "dra.enabled=true,nodeSelector.pool=other,configCheck.enabled=false,configSync.enabled=true")
		other.expect(t, other.arguments("install", "--create-namespace"), "shared with another release")
		n.Run("kubectl", "apply", "--filename", tempFile(t, "class.yaml",
			"apiVersion: resource.k8s.io/v1\nkind: DeviceClass\nmetadata: {name: "+cluster.ClassName(sharedGPU)+"}"))
		r.expect(t, r.arguments("upgrade"), "shared with another release")
		r.expect(t, []string{"uninstall", r.name, "--namespace", r.namespace})
		n.Await("only those two classes to stay", func() error { return hasGenerated(n, classesOf(gpu, sharedGPU), nil) })
	})
}
