package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	"github.com/share-proxy/share-proxy/test/testkit"
)

func TestTheChartRunsOneControllerForTheCluster(t *testing.T) {
	const values = "controller.enabled=true,podStatus.enabled=true,configCheck.enabled=false"
	n := lab.Node(t, cardsOf(16)...)
	n.Run("kubectl", "taint", "node", n.Name, prefix+"reserved=gone:NoSchedule")
	n.InstallChart("gpus", cluster.ProxyNamespace, "--set", values, "--set-json", `tolerations=[{"key": "pool", "operator": "Exists"}]`)
	controller := n.Controller()
	n.AwaitSchedulable() // both pods have started under the taint, and the controller may remove it

	metrics := controller.Metrics()
	for _, forAlerts := range []string{
		`leader_election_master_status{name="share-proxy-controller"} 1`,
		`controller_runtime_reconcile_errors_total{controller="room"} 0`,
		fmt.Sprintf("go_gc_gomemlimit_bytes %g", float64(360<<20)),
	} {
		if !strings.Contains(metrics, "\n"+forAlerts+"\n") {
			t.Errorf("the leader's metrics lack %s", forAlerts)
		}
	}
	if logs := controller.Logs(); strings.Contains(logs, "forbidden") {
		t.Errorf("the controller lacks a right:\n%s", logs)
	}

	out, err := n.UpgradeChart("second", "accelerators", "--set", values)
	if want := "the release gpus in the namespace share-proxy already runs the controller"; err == nil || !strings.Contains(out, want) {
		t.Errorf("a second release gave %v, want %q in:\n%s", err, want, out)
	}
	if out, err := n.UpgradeChart("gpus", cluster.ProxyNamespace, "--set", values, "--dry-run=server"); err != nil {
		t.Errorf("the release cannot be upgraded: %v\n%s", err, out)
	}
}

const controllersObjects = `
apiVersion: v1
kind: Node
metadata: {name: other, labels: {pool: a}, annotations: {note: a, share-proxy.io/reservation: a}}
spec:
  taints: [{key: team, effect: NoSchedule}, {key: share-proxy.io/reserved, value: a, effect: NoExecute}]
---
apiVersion: v1
kind: Pod
metadata: {name: gated, labels: {app: a}, annotations: {note: a}}
spec:
  schedulingGates: [{name: example.com/queue}, {name: share-proxy.io/quota}]
  containers: [{name: main, image: example.com/a}]
---
apiVersion: v1
kind: Pod
metadata: {name: bare}
spec:
  schedulerName: none
  containers: [{name: main, image: example.com/a}]`

// controllersClaim lets the controller get the claim, which kubectl does before a patch.
const controllersClaim = `
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: held, finalizers: [example.com/keep, share-proxy.io/quota]}
spec: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: held}
rules: [{apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: held}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: held}
subjects: [{kind: ServiceAccount, name: share-proxy-controller, namespace: share-proxy}]`

// withControllersObjects has the controller's rights and policy, and objects as it could leave them.
func withControllersObjects(t *testing.T) *cluster.Node {
	t.Helper()
	n := lab.APIServer(t)
	n.ApplyControllerRights()
	n.Run("kubectl", "create", "-f", tempFile(t, "objects.yaml", controllersObjects))
	if lab.HasDRA() {
		claim := tempFile(t, "claim.yaml", controllersClaim)
		n.Run("kubectl", "create", "-f", claim)
		t.Cleanup(func() {
			n.Send(http.MethodPatch, cluster.ResourceAPI+"/namespaces/default/resourceclaims/held", cluster.Object{"metadata": cluster.Object{"finalizers": nil}})
			n.Run("kubectl", "delete", "-f", claim)
		})
	}
	return n
}

func TestTheControllersTokenChangesOnlyItsOwnKeys(t *testing.T) {
	const node, pod, barePod, claim = "node/other", "pod/gated", "pod/bare", "resourceclaim/held"
	n := withControllersObjects(t)
	uid := n.Run("kubectl", "get", barePod, "--output", "jsonpath={.metadata.uid}")

	add := func(path, value string) string { return fmt.Sprintf("[{op: add, path: %s, value: %s}]", path, value) }
	remove := func(path string) string { return fmt.Sprintf("[{op: remove, path: %s}]", path) }
	tolerate := func(fields string) string { return add("/spec/tolerations/-", "{"+fields+"}") }
	// try returns an error unless the policy refuses the patch with those words, or without any, allows it.
	try := func(object, patch, refusal string) error {
		out, err := n.Command("kubectl", "patch", object, "--as", cluster.ControllerUser, "--dry-run=server", "--type", "json", "--patch", patch).CombinedOutput()
		if (err == nil) != (refusal == "") || !strings.Contains(string(out), refusal) {
			return fmt.Errorf("want the refusal %q, got %s", refusal, out)
		}
		return nil
	}
	const (
		annotations = "may change only a Node's annotations"
		taints      = "may change only the taint"
		tolerations = "may let a pod tolerate only"
		gates       = "may remove only the scheduling gate"
		rest        = "may not change any other part"
	)
	n.Await("the policy to apply", func() error { return try(pod, add("/spec/containers/0/image", "example.com/b"), rest) })

	for name, tc := range map[string]struct{ object, patch, refusal string }{
		"reserve a node":                 {node, add("/spec/taints/-", "{key: share-proxy.io/reserved, value: b, effect: NoSchedule}"), ""},
		"open it":                        {node, remove("/spec/taints/1"), ""},
		"remove its plan":                {node, remove("/metadata/annotations/share-proxy.io~1reservation"), ""},
		"note its evictions":             {node, add("/metadata/annotations/share-proxy.io~1evictions", "b"), ""},
		"set its taint as NoExecute":     {node, add("/spec/taints/1/value", "b"), taints},
		"add another taint":              {node, add("/spec/taints/-", "{key: other, effect: NoSchedule}"), taints},
		"remove another taint":           {node, remove("/spec/taints/0"), taints},
		"cordon a card":                  {node, add("/metadata/annotations/share-proxy.io~1cordon", "b"), annotations},
		"remove another annotation":      {node, remove("/metadata/annotations/note"), annotations},
		"cordon the node":                {node, add("/spec/unschedulable", "true"), rest},
		"remove its label":               {node, remove("/metadata/labels/pool"), rest},
		"let a pod in":                   {barePod, tolerate("key: share-proxy.io/reserved, operator: Equal, effect: NoSchedule, value: '" + uid + "'"), ""},
		"warn it":                        {barePod, add("/metadata/annotations", "{share-proxy.io/idle-warning: a}"), ""},
		"lift the quota's gate":          {pod, remove("/spec/schedulingGates/1"), ""},
		"let it into another pod's room": {barePod, tolerate("key: share-proxy.io/reserved, effect: NoSchedule, value: b"), tolerations},
		"let it onto any node":           {barePod, tolerate("operator: Exists"), tolerations},
		"lift every gate":                {pod, remove("/spec/schedulingGates"), gates},
		"opt it in":                      {pod, add("/metadata/annotations/share-proxy.io~1movable", "'true'"), annotations},
		"give it a Node's annotation":    {pod, add("/metadata/annotations/share-proxy.io~1evictions", "a"), annotations},
		"remove its labels":              {pod, remove("/metadata/labels"), rest},
		"give it a finalizer":            {pod, add("/metadata/finalizers", "[example.com/a]"), rest},
		"give it a deadline":             {barePod, add("/spec/activeDeadlineSeconds", "1"), rest},
		"choose its node":                {pod, add("/spec/nodeSelector", "{pool: a}"), rest},
		"give it the claims' finalizer":  {pod, add("/metadata/finalizers", "[share-proxy.io/quota]"), rest},
		"release a claim":                {claim, remove("/metadata/finalizers/1"), ""},
		"remove its other finalizer":     {claim, remove("/metadata/finalizers/0"), rest},
		"label it":                       {claim, add("/metadata/labels", "{a: b}"), rest},
	} {
		if tc.object == claim && !lab.HasDRA() {
			continue
		}
		if err := try(tc.object, tc.patch, tc.refusal); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	n.Run("kubectl", "label", node, pod, "by=admin")
}

func TestTheManualsCommandsRemoveTheControllerAndFreeWhatItLeft(t *testing.T) {
	needDRA(t)
	n := withControllersObjects(t)
	page, err := os.ReadFile(shipped("docs/tasks/remove.md"))
	testkit.Must(t, err)
	section, _, _ := strings.Cut(string(page), "## Stop using DRA")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		n.Run("bash", "-e", "-o", "pipefail", "-c", block[1])
	}

	left := n.Run("kubectl", "get", "pod/gated", "resourceclaim/held", "--output", "jsonpath={..schedulingGates} {..finalizers}")
	if want := `[{"name":"example.com/queue"}] ["example.com/keep"]`; left != want {
		t.Errorf("the gates and finalizers are %s, want %s", left, want)
	}
	component := withComponents(t, "replicas", "controller")
	if found := n.Run("kubectl", "get", "-k", component, "--ignore-not-found", "--output", "name"); strings.Contains(found, cluster.ControllerName) {
		t.Errorf("these are left:\n%s", found)
	}
}
