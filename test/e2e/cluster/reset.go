package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// reset undoes the previous test. The proxy's namespace and permissions stay, because deleting a
// namespace is slow and the next install overwrites them.
func (n *Node) reset() {
	n.t.Helper()
	// A call left hanging could keep a plugin from exiting.
	n.ChangeGPUs(func(gpus *fakenvml.Config) { gpus.Hang = "" })
	n.deleteAll("/apis/apps/v1", "deployments", "replicasets")
	n.deleteAll("/apis/batch/v1", "jobs")
	n.endClaims()
	n.deleteAll("/apis/apps/v1", "daemonsets")
	n.Send(http.MethodDelete, "/api/v1/nodes?fieldSelector=metadata.name!="+NodeName, nil)
	n.Await("the previous test's pods to end", func() error {
		pods := n.list("/api/v1/pods")
		for _, pod := range pods {
			if pod.Spec.NodeName != NodeName { // no kubelet will confirm its end
				n.must(ignoreNotFound(n.API.Do(http.MethodDelete, pod.path()+"?gracePeriodSeconds=0", nil)))
			} else if pod.Metadata.DeletionTimestamp == "" {
				n.must(ignoreNotFound(n.API.Do(http.MethodDelete, pod.path(), nil)))
			}
		}
		return noneLeft(pods)
	})

	n.removeClusterObjects()
	n.removeHardware()
	n.must(os.RemoveAll(filepath.Join(n.cluster.State, "var-lib", proxyName)))

	// The kubelet remembers resource names in memory, in its checkpoint and in the Node.
	n.kubelet("stop")
	n.must(os.RemoveAll(n.pluginDir()))
	n.must(os.RemoveAll(filepath.Join(n.pluginDir(), "..", "dra_manager_state")))
	node := n.State()
	n.Send(http.MethodPatch, NodePath, Object{"metadata": Object{
		"labels": removal(node.Labels), "annotations": removal(node.Annotations),
	}})
	n.Send(http.MethodPatch, NodePath+"/status", Object{"status": Object{
		"capacity": removal(node.Capacity), "allocatable": removal(node.Allocatable),
	}})
	for _, namespace := range []string{"default", ProxyNamespace} {
		n.Send(http.MethodDelete, "/api/v1/namespaces/"+namespace+"/"+nodeEvents, nil)
	}
	n.kubelet("start")
	n.Await("the kubelet", func() error {
		_, err := os.Stat(filepath.Join(n.pluginDir(), "kubelet.sock"))
		return err
	})
}

// endClaims ends the pods that have claims while their driver still runs. Without it they would stay.
func (n *Node) endClaims() {
	n.t.Helper()
	force := ""
	if _, err := n.ReadyProxy(); err != nil {
		force = "?gracePeriodSeconds=0"
	}
	n.Await("the previous test's claims to end", func() error {
		pods := Filter(n.Pods(), Pod.HasClaim)
		for _, pod := range pods {
			n.must(ignoreNotFound(n.API.Do(http.MethodDelete, pod.path()+force, nil)))
		}
		return noneLeft(pods)
	})
}

// removeClusterObjects leaves only the permissions and the policy of the base.
func (n *Node) removeClusterObjects() {
	n.t.Helper()
	for _, kind := range []string{"validatingadmissionpolicybindings", "validatingadmissionpolicies"} {
		n.Send(http.MethodDelete, "/apis/admissionregistration.k8s.io/v1/"+kind+"?fieldSelector=metadata.name!="+proxyName, nil)
	}
	for _, component := range []string{"-dra", "-usage"} {
		n.Send(http.MethodDelete, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings?fieldSelector=metadata.name="+proxyName+component, nil)
	}
	if n.cluster.HasDRA() {
		inNamespace := "/namespaces/" + workloadNamespace
		for _, kind := range []string{"/deviceclasses", "/resourceslices", inNamespace + "/resourceclaimtemplates", inNamespace + "/resourceclaims"} {
			n.Send(http.MethodDelete, ResourceAPI+kind, nil)
		}
	}
}

func (n *Node) deleteAll(group string, kinds ...string) {
	n.t.Helper()
	for _, kind := range kinds {
		var list struct{ Items []struct{ Metadata Metadata } }
		n.must(n.API.Get(group+"/"+kind, &list))
		for _, item := range list.Items {
			path := fmt.Sprintf("%s/namespaces/%s/%s/%s", group, item.Metadata.Namespace, kind, item.Metadata.Name)
			n.must(ignoreNotFound(n.API.Do(http.MethodDelete, path, nil)))
		}
	}
}

// removal is a merge patch that removes every key but Kubernetes' own.
func removal[V any](values map[string]V) Object {
	patch := Object{}
	for key := range values {
		if !strings.Contains(key, "kubernetes.io/") {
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
