package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// reset undoes the previous test on the first node. It kills the containers, because a kubelet takes
// seconds to end a pod in good order, and never ends one whose DRA driver is gone.
func (n *Node) reset() {
	n.t.Helper()
	_, err := output(n.script("halt"))
	n.must(err)
	n.clearAPI()
	n.removeHardware()
	n.must(os.RemoveAll(n.HostPath("/var/lib/" + proxyName)))

	// The kubelet remembers resource names in memory, in its checkpoint and in the Node.
	for _, name := range []string{"device-plugins", "dra_manager_state", "plugins", "plugins_registry"} {
		n.must(os.RemoveAll(n.HostPath("/var/lib/kubelet/" + name)))
	}
	n.clearNodeObject()
	for _, namespace := range []string{"default", ProxyNamespace} {
		n.Send(http.MethodDelete, "/api/v1/namespaces/"+namespace+"/"+nodeEvents, nil)
	}
	n.kubelet("start")
	n.Await("the kubelet", func() error {
		if _, err := os.Stat(filepath.Join(n.pluginDir(), "kubelet.sock")); err != nil {
			return err
		}
		_, err := n.TryState()
		return err
	})
}

// clearAPI deletes the previous test's objects. The proxy's namespace and its base permissions and policy
// stay, because deleting a namespace is slow and the next install overwrites them. So do the tests' own namespaces.
func (n *Node) clearAPI() {
	n.t.Helper()
	n.deleteAll("/apis/apps/v1", "deployments", "replicasets", "daemonsets", "statefulsets")
	n.deleteAll("/apis/batch/v1", "jobs")
	n.Send(http.MethodDelete, "/api/v1/nodes?fieldSelector=metadata.name!="+NodeName, nil)
	n.Await("the previous test's pods to go", func() error {
		pods := n.list("/api/v1/pods")
		for _, pod := range pods {
			n.must(ignoreNotFound(n.API.Do(http.MethodDelete, pod.path()+"?gracePeriodSeconds=0", nil)))
		}
		return noneLeft(pods)
	})
	const admission = "/apis/admissionregistration.k8s.io/v1/"
	for _, kind := range []string{"validatingadmissionpolicybindings", "validatingadmissionpolicies"} {
		n.Send(http.MethodDelete, admission+kind+"?fieldSelector=metadata.name!="+proxyName, nil)
	}
	for _, kind := range []string{"mutatingadmissionpolicybindings", "mutatingadmissionpolicies"} { // since Kubernetes 1.36
		n.must(ignoreNotFound(n.API.Do(http.MethodDelete, admission+kind, nil)))
	}
	n.clearController()
	n.clearTeams()
	for _, component := range []string{"-dra", "-usage"} {
		n.Send(http.MethodDelete, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings?fieldSelector=metadata.name="+proxyName+component, nil)
	}
	if n.cluster.HasDRA() {
		n.clearDRA()
	}
}

// clearController deletes what is left of the controller without its Deployment.
func (n *Node) clearController() {
	n.t.Helper()
	const rbac, inNamespace = "/apis/rbac.authorization.k8s.io/v1", "/namespaces/" + ProxyNamespace
	for _, kind := range []string{
		rbac + "/clusterrolebindings", rbac + "/clusterroles", rbac + inNamespace + "/rolebindings", rbac + inNamespace + "/roles",
		"/api/v1" + inNamespace + "/serviceaccounts", "/apis/coordination.k8s.io/v1" + inNamespace + "/leases",
	} {
		n.must(ignoreNotFound(n.API.Do(http.MethodDelete, kind+"/"+ControllerName, nil)))
	}
}

// clearTeams deletes the priorities, budgets and quotas, and the namespaces' opt-ins.
func (n *Node) clearTeams() {
	n.t.Helper()
	n.Send(http.MethodDelete, "/apis/scheduling.k8s.io/v1/priorityclasses"+
		"?fieldSelector=metadata.name!=system-node-critical,metadata.name!=system-cluster-critical", nil)
	n.deleteAll("/apis/policy/v1", "poddisruptionbudgets")
	n.deleteAll("/api/v1", "resourcequotas")
	optIns := Object{api.MovableKey: nil, api.EvictIdleAfterKey: nil}
	for _, namespace := range n.listMetadata("/api/v1/namespaces") {
		n.must(ignoreNotFound(n.API.Do(http.MethodPatch, "/api/v1/namespaces/"+namespace.Name,
			Object{"metadata": Object{"labels": optIns, "annotations": optIns}})))
	}
}

func (n *Node) clearDRA() {
	n.t.Helper()
	for _, kind := range []string{"/deviceclasses", "/resourceslices"} {
		n.Send(http.MethodDelete, ResourceAPI+kind, nil)
	}
	n.deleteAll(ResourceAPI, "resourceclaimtemplates")
	// A claim keeps its devices until the controller has seen its pods go.
	n.Await("the previous test's claims to go", func() error {
		n.deleteAll(ResourceAPI, "resourceclaims")
		claims := n.listMetadata(ResourceAPI + "/resourceclaims")
		for _, claim := range claims {
			if slices.Contains(claim.Finalizers, api.QuotaFinalizer) { // its controller has gone
				path := ResourceAPI + "/namespaces/" + claim.Namespace + "/resourceclaims/" + claim.Name
				n.must(ignoreNotFound(n.API.Do(http.MethodPatch, path, Object{"metadata": Object{"finalizers": nil}})))
			}
		}
		if len(claims) > 0 {
			return fmt.Errorf("still there: %v", claims)
		}
		return nil
	})
}

// clearReservation removes what making room has left on the Node. Kubernetes puts its own taints back.
func (n *Node) clearReservation() {
	n.t.Helper()
	n.must(ignoreNotFound(n.API.Do(http.MethodPatch, n.Path(), Object{
		"metadata": Object{"annotations": Object{reservation.Annotation: nil, reservation.HistoryAnnotation: nil}},
		"spec":     Object{"taints": nil},
	})))
}

// clearNodeObject leaves only what the kubelet itself puts on the Node.
func (n *Node) clearNodeObject() {
	n.t.Helper()
	node, err := n.TryState()
	if isNotFound(err) { // the test deleted it, and the next kubelet makes another
		return
	}
	n.must(err)
	n.Send(http.MethodPatch, n.Path(), Object{
		"metadata": Object{"labels": removal(node.Labels), "annotations": removal(node.Annotations)},
		"spec":     Object{"unschedulable": nil, "taints": nil},
	})
	n.Send(http.MethodPatch, n.Path()+"/status", Object{"status": Object{
		"capacity": removal(node.Capacity), "allocatable": removal(node.Allocatable),
		// A new kubelet often reports NotReady first. If it found the Node Ready, it corrects that only after 10 s.
		"conditions": nil,
	}})
}

func (n *Node) deleteAll(group string, kinds ...string) {
	n.t.Helper()
	for _, kind := range kinds {
		for _, item := range n.listMetadata(group + "/" + kind) {
			path := fmt.Sprintf("%s/namespaces/%s/%s/%s", group, item.Namespace, kind, item.Name)
			n.must(ignoreNotFound(n.API.Do(http.MethodDelete, path, nil)))
		}
	}
}

func (n *Node) listMetadata(path string) (all []Metadata) {
	n.t.Helper()
	var list struct{ Items []struct{ Metadata Metadata } }
	n.must(n.API.Get(path, &list))
	for _, item := range list.Items {
		all = append(all, item.Metadata)
	}
	return all
}

// removal is a merge patch that removes every key but Kubernetes' own.
func removal[V any](values map[string]V) Object {
	patch := Object{}
	for key := range values {
		if !strings.Contains(key, "kubernetes.io/") || strings.HasPrefix(key, "feature.node.kubernetes.io/") {
			patch[key] = nil
		}
	}
	return patch
}

func noneLeft(pods []Pod) error {
	if len(pods) > 0 {
		return fmt.Errorf("still there: %v", pods)
	}
	return nil
}
