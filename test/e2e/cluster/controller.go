package cluster

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const (
	// ControllerName is that of the controller's Deployment, container, ServiceAccount, roles and Lease.
	ControllerName = "share-proxy-controller"
	// ControllerUser is the name by which the API server knows the controller of the shipped component.
	ControllerUser = "system:serviceaccount:" + ProxyNamespace + ":" + ControllerName

	controllerReplicas = 2
	controllerLease    = "/apis/coordination.k8s.io/v1/namespaces/" + ProxyNamespace + "/leases/" + ControllerName
	nameLabel          = "app.kubernetes.io/name"
)

// Controller is share-proxy-controller. Its pods run on the first node.
type Controller struct {
	n *Node
	// endedLogs has the logs of the replicas that were killed or stopped.
	endedLogs strings.Builder
}

// StartController applies the shipped component with those further flags, and returns once a replica leads.
func (n *Node) StartController(args ...string) *Controller {
	n.t.Helper()
	n.applyController(controllerReplicas, args)
	c := n.Controller()
	c.AwaitLeader()
	return c
}

// ApplyControllerRights applies the shipped component with no replica, for a test that acts as [ControllerUser].
func (n *Node) ApplyControllerRights() {
	n.t.Helper()
	n.applyController(0, nil)
}

// Controller returns the one that the test has installed in [ProxyNamespace], as with the chart.
func (n *Node) Controller() *Controller { return &Controller{n: n} }

func (n *Node) applyController(replicas int, args []string) {
	n.t.Helper()
	// With the shipped period, every start would wait 5 s for the probe's second try.
	container := Object{"name": ControllerName, "args": args, "readinessProbe": Object{"periodSeconds": 1}}
	patch := n.marshal(Object{
		"apiVersion": "apps/v1", "kind": "Deployment", "metadata": Object{"name": ControllerName, "namespace": ProxyNamespace},
		"spec": Object{"replicas": replicas, "template": Object{"spec": Object{"nodeName": NodeName, "containers": []Object{container}}}},
	})
	dir := filepath.Join(n.cluster.State, "controller")
	component, err := filepath.Rel(dir, filepath.Join(n.cluster.Root, "deploy/kustomize/components/controller"))
	n.must(err)
	namespace, err := os.ReadFile(filepath.Join(n.cluster.Root, "deploy/kustomize/base/namespace.yaml"))
	n.must(err)
	n.must(os.MkdirAll(dir, 0o755))
	n.must(os.WriteFile(filepath.Join(dir, "namespace.yaml"), namespace, 0o644))
	n.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), n.marshal(Object{
		"resources":  []string{"namespace.yaml"},
		"components": []string{component},
		"patches":    []Object{{"patch": string(patch)}},
		"images":     []Object{{"name": proxyRepository, "newTag": imageTag}},
	}), 0o644))
	n.Run("kubectl", "apply", "-k", dir)
}

// Pods lists the replicas.
func (c *Controller) Pods() []Pod {
	c.n.t.Helper()
	return c.n.list("/api/v1/namespaces/" + ProxyNamespace + "/pods?labelSelector=" + nameLabel + "=" + ControllerName)
}

// AwaitLeader waits until a ready replica has the Lease, and returns it.
func (c *Controller) AwaitLeader() (leader Pod) {
	c.n.t.Helper()
	c.n.Await("a replica of the controller to lead", func() error {
		var lease struct {
			Spec struct{ HolderIdentity string }
		}
		pods := c.Pods()
		if err := c.n.API.Get(controllerLease, &lease); err != nil {
			return fmt.Errorf("the pods are %v: %w", pods, err)
		}
		for _, leader = range pods {
			if leader.Ready() && strings.HasPrefix(lease.Spec.HolderIdentity, leader.Metadata.Name+"_") {
				return nil
			}
		}
		return fmt.Errorf("the Lease is held by %q, and the pods are %v", lease.Spec.HolderIdentity, pods)
	})
	return leader
}

// KillLeader sends the leader SIGKILL and frees its Lease, so that the next leads within seconds. It does not wait for that.
// The pod is replaced, since the kubelet waits longer before each restart of a container.
func (c *Controller) KillLeader() {
	c.n.t.Helper()
	leader := c.AwaitLeader()
	c.n.Signal(leader, ControllerName, "KILL")
	c.appendLogs(&c.endedLogs, leader)
	c.n.Send(http.MethodDelete, leader.path()+"?gracePeriodSeconds=0", nil)
	c.n.Send(http.MethodPatch, controllerLease, Object{"spec": Object{"holderIdentity": ""}})
}

// Stop ends every replica in good order, and waits until they are gone.
func (c *Controller) Stop() {
	c.n.t.Helper()
	c.appendLogs(&c.endedLogs, c.Pods()...)
	c.scale(0)
	c.n.Await("the controller to stop", func() error { return noneLeft(c.Pods()) })
}

// Start undoes [Controller.Stop], and returns once a replica leads.
func (c *Controller) Start() {
	c.n.t.Helper()
	c.scale(controllerReplicas)
	c.AwaitLeader()
}

func (c *Controller) scale(replicas int) {
	c.n.t.Helper()
	c.n.Send(http.MethodPatch, "/apis/apps/v1/namespaces/"+ProxyNamespace+"/deployments/"+ControllerName,
		Object{"spec": Object{"replicas": replicas}})
}

// Metrics returns what the leader serves at /metrics.
func (c *Controller) Metrics() string {
	c.n.t.Helper()
	return string(c.n.Send(http.MethodGet, c.AwaitLeader().path()+":9411/proxy/metrics", nil))
}

// Logs returns those of every replica, also of the ones that were killed or stopped.
func (c *Controller) Logs() string {
	c.n.t.Helper()
	var running strings.Builder
	c.appendLogs(&running, c.Pods()...)
	return c.endedLogs.String() + running.String()
}

func (c *Controller) appendLogs(text *strings.Builder, pods ...Pod) {
	for _, pod := range pods {
		c.n.appendLog(text, pod.Metadata.Name, pod.path()+"/log")
	}
}
