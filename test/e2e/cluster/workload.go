package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	workloadNamespace = "default"
	workloadPods      = "/api/v1/namespaces/" + workloadNamespace + "/pods"
	deployments       = "/apis/apps/v1/namespaces/" + workloadNamespace + "/deployments"
	endOfEnv          = "END_OF_ENV"
	// nodesVariable is printed with a container's environment, and lists its NVIDIA device nodes.
	nodesVariable = "DEVICE_NODES"
)

// The names of a [Workload]'s containers.
const (
	MainContainer   = "main"
	InitContainer   = "init"
	SecondContainer = "second"
)

// Workload describes a pod whose containers print their environment. The main one then idles.
type Workload struct {
	// Limits are the main container's.
	Limits Counts
	// SecondLimits, if set, adds another container that idles.
	SecondLimits Counts
	// InitLimits, if set, adds a plain init container that ends at once.
	InitLimits Counts
	// FirstInitLimits, if set, adds another before that one.
	FirstInitLimits Counts
	// Job makes the main container end after a few seconds, and the pod with it.
	Job bool
	// Claim, if set, is the main container's.
	Claim *Claim
	// SharedClaim, if set, names a ResourceClaim of the main container.
	SharedClaim string
	// AllUseClaim gives the claim to the other containers too.
	AllUseClaim bool
	// First, if set, is a shell command that each container runs before it prints its environment.
	First string
	// Image, if set, takes the place of [BusyboxImage].
	Image string
	// EnvFrom, if set, names a ConfigMap of variables for each container.
	EnvFrom string
	// User, if set, is the one that the containers run as, in place of root.
	User int
	// Priority, if set, names a PriorityClass.
	Priority string
	// Volume, if set, names a PersistentVolumeClaim.
	Volume string
	// Node, if set, is the only node that the scheduler may choose.
	Node string
}

// On returns the workload, pinned to a node.
func (w Workload) On(n *Node) Workload {
	w.Node = n.Name
	return w
}

// Asking returns a workload whose one container asks for count of the resource.
func Asking(count int, resource string) Workload { return Workload{Limits: Counts{resource: count}} }

func (n *Node) spec(w Workload) Object {
	n.t.Helper()
	container := func(name string, limits Counts, then string) []Object {
		resources := Object{"limits": limits}
		if (w.Claim != nil || w.SharedClaim != "") && (name == MainContainer || w.AllUseClaim) {
			resources["claims"] = []Object{{"name": "gpu"}}
		}
		script := w.First + "\nenv; echo " + nodesVariable + "=$(echo /dev/nvidia[0-9]*); echo " + endOfEnv + "; " + then
		c := Object{"name": name, "image": cmp.Or(w.Image, BusyboxImage), "resources": resources, "command": []string{"sh", "-c", script}}
		if w.EnvFrom != "" {
			c["envFrom"] = []Object{{"configMapRef": Object{"name": w.EnvFrom}}}
		}
		return []Object{c}
	}
	spec := Object{
		"containers":                    container(MainContainer, w.Limits, idle),
		"terminationGracePeriodSeconds": 2,
		"automountServiceAccountToken":  false,
		// A restarted kubelet can report NotReady for a moment, and the taint comes seconds later.
		// A pod that met it would show that as its reason for waiting, for good.
		"tolerations": []Object{{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}},
	}
	if w.SecondLimits != nil {
		spec["containers"] = append(container(MainContainer, w.Limits, idle), container(SecondContainer, w.SecondLimits, idle)...)
	}
	if w.InitLimits != nil {
		spec["initContainers"] = container(InitContainer, w.InitLimits, "true")
	}
	if w.FirstInitLimits != nil {
		spec["initContainers"] = append(container("first", w.FirstInitLimits, "true"), container(InitContainer, w.InitLimits, "true")...)
	}
	if w.Job {
		spec["containers"] = container(MainContainer, w.Limits, "sleep 3")
		spec["restartPolicy"] = "Never"
	}
	if w.Claim != nil {
		spec["resourceClaims"] = []Object{{"name": "gpu", "resourceClaimTemplateName": n.TemplateFor(*w.Claim)}}
	} else if w.SharedClaim != "" {
		spec["resourceClaims"] = []Object{{"name": "gpu", "resourceClaimName": w.SharedClaim}}
	}
	if w.User != 0 {
		spec["securityContext"] = Object{"runAsUser": w.User}
	}
	if w.Volume != "" {
		spec["volumes"] = []Object{{"name": "data", "persistentVolumeClaim": Object{"claimName": w.Volume}}}
	}
	if w.Priority != "" {
		spec["priorityClassName"] = w.Priority
	}
	if w.Node != "" {
		spec["nodeSelector"] = Object{"kubernetes.io/hostname": w.Node}
	}
	return spec
}

// Create submits a pod and does not wait.
func (n *Node) Create(w Workload) Pod {
	n.t.Helper()
	var pod Pod
	n.must(json.Unmarshal(n.Send(http.MethodPost, workloadPods, Object{
		"metadata": Object{"name": fmt.Sprintf("pod-%d", n.nextSerial())}, "spec": n.spec(w),
	}), &pod))
	return pod
}

// Start submits a pod and waits until it runs.
func (n *Node) Start(w Workload) Pod {
	n.t.Helper()
	return n.AwaitRunning(n.Create(w))
}

// StartMany submits count pods at once and waits until all run.
func (n *Node) StartMany(count int, w Workload) []Pod {
	n.t.Helper()
	pods := make([]Pod, count)
	for i := range pods {
		pods[i] = n.Create(w)
	}
	for i := range pods {
		pods[i] = n.AwaitRunning(pods[i])
	}
	return pods
}

// Deploy submits a Deployment, which replaces each pod that fails, and does not wait.
func (n *Node) Deploy(name string, replicas int, w Workload) {
	n.t.Helper()
	labels := Object{"app": name}
	n.Send(http.MethodPost, deployments, Object{
		"metadata": Object{"name": name},
		"spec": Object{
			"replicas": replicas,
			"selector": Object{"matchLabels": labels},
			"template": Object{"metadata": Object{"labels": labels}, "spec": n.spec(w)},
		},
	})
}

// Scale sets a Deployment's count of pods, and does not wait.
func (n *Node) Scale(name string, replicas int) {
	n.t.Helper()
	n.Send(http.MethodPatch, deployments+"/"+name, Object{"spec": Object{"replicas": replicas}})
}

// Pods lists every workload pod, failed ones included.
func (n *Node) Pods() []Pod {
	n.t.Helper()
	return n.list(workloadPods)
}

// PodsOf lists a Deployment's pods, failed ones included.
func (n *Node) PodsOf(deployment string) []Pod {
	n.t.Helper()
	return n.list(workloadPods + "?labelSelector=app=" + deployment)
}

// Refresh returns a new snapshot of the pod.
func (n *Node) Refresh(pod Pod) Pod {
	n.t.Helper()
	var fresh Pod
	n.must(n.API.Get(pod.path(), &fresh))
	return fresh
}

// AwaitRunning waits until the pod runs, and ends the test at once if it fails.
func (n *Node) AwaitRunning(pod Pod) Pod {
	n.t.Helper()
	return n.awaitPod(pod, "run", Pod.Running, Pod.Failed)
}

// AwaitSucceeded waits until the pod has finished, and ends the test at once if it fails.
func (n *Node) AwaitSucceeded(pod Pod) Pod {
	n.t.Helper()
	return n.awaitPod(pod, "succeed", func(p Pod) bool { return p.Status.Phase == "Succeeded" }, Pod.Failed)
}

// AwaitUnschedulable waits until the scheduler finds no room for the pod, and ends the test at
// once if it does find some.
func (n *Node) AwaitUnschedulable(pod Pod) Pod {
	n.t.Helper()
	return n.awaitPod(pod, "stay Pending", Pod.Unschedulable, func(p Pod) bool { return p.Spec.NodeName != "" })
}

// AwaitRefused waits until the kubelet refuses the pod, and ends the test at once if it runs.
func (n *Node) AwaitRefused(pod Pod) Pod {
	n.t.Helper()
	return n.awaitPod(pod, "be refused", Pod.Failed, Pod.Running)
}

func (n *Node) awaitPod(pod Pod, verb string, reached, hopeless func(Pod) bool) Pod {
	n.t.Helper()
	n.Await("a pod to "+verb, func() error {
		pod = n.Refresh(pod)
		if reached(pod) || hopeless(pod) {
			return nil
		}
		return errors.New(pod.String())
	})
	if !reached(pod) {
		n.t.Fatalf("this pod should %s: %v (node %q)", verb, pod, pod.Spec.NodeName)
	}
	return pod
}

// Delete deletes the pods and waits until they are gone.
func (n *Node) Delete(pods ...Pod) {
	n.t.Helper()
	doomed := sets.New[string]()
	for _, pod := range pods {
		doomed.Insert(pod.Metadata.UID)
		n.must(ignoreNotFound(n.API.Do(http.MethodDelete, pod.path(), nil)))
	}
	n.Await("pods to end", func() error {
		return noneLeft(Filter(n.list("/api/v1/pods"), func(p Pod) bool { return doomed.Has(p.Metadata.UID) }))
	})
}

// DeleteWorkloads deletes every Deployment and workload pod, and waits until the pods are gone.
func (n *Node) DeleteWorkloads() {
	n.t.Helper()
	n.deleteAll("/apis/apps/v1", "deployments", "replicasets")
	n.Await("the workloads to end", func() error {
		n.Send(http.MethodDelete, workloadPods, nil)
		return noneLeft(n.Pods())
	})
}

func (n *Node) list(path string) []Pod {
	n.t.Helper()
	var pods struct{ Items []Pod }
	n.must(n.API.Get(path, &pods))
	return pods.Items
}
