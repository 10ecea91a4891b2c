package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/test/e2e/cluster"
	fakenvml "github.com/share-proxy/share-proxy/test/fake-nvml"
)

// This file has what the tests of making room share. They run both front ends side by side, each on two nodes.

const (
	viaLabel        = "example.com/via"
	byDRA           = "dra"
	byPlugin        = "device-plugin"
	serverNamespace = "servers"
	// waiterNamespace has the pods that room is made for.
	waiterNamespace = "waiters"

	// Of the PriorityClasses, the first two are equal. The scheduler preempts only for the first.
	urgentClass      = "urgent"
	urgentByUsClass  = "urgent-by-share-proxy"
	lastInLineClass  = "last-in-line"
	urgentClassValue = 1000
)

// frontEnd is the two nodes that offer their cards in one way.
type frontEnd struct {
	label         string
	first, second *cluster.Node
}

func (f frontEnd) nodes() cluster.Nodes { return cluster.Nodes{f.first, f.second} }

// bothFrontEnds installs the proxy, whose config must choose by [viaLabel], and the controller.
func bothFrontEnds(t *testing.T, proxy cluster.Proxy, first, second []fakenvml.Card) ([]frontEnd, *cluster.Controller) {
	t.Helper()
	needDRA(t)
	nodes := lab.Nodes(t, first, second, first, second)
	both := []frontEnd{{label: byPlugin, first: nodes[0], second: nodes[1]}, {label: byDRA, first: nodes[2], second: nodes[3]}}
	for _, f := range both {
		for _, n := range f.nodes() {
			n.Label(viaLabel, f.label)
		}
	}
	nodes[0].ApplyManifestsOf(proxy.Config)
	proxy.Components = append(proxy.Components, "dra", "pod-status")
	nodes.Install(proxy)
	return both, startMakingRoom(t, nodes[0])
}

// startMakingRoom makes the PriorityClasses and the namespaces, and starts the controller.
func startMakingRoom(t *testing.T, n *cluster.Node) *cluster.Controller {
	t.Helper()
	for _, class := range []cluster.Object{
		{"metadata": cluster.Object{"name": urgentClass}, "value": urgentClassValue},
		{"metadata": cluster.Object{"name": urgentByUsClass, "annotations": cluster.Object{api.PreemptKey: "true"}}, "value": urgentClassValue, "preemptionPolicy": "Never"},
		{"metadata": cluster.Object{"name": lastInLineClass}, "value": -1},
	} {
		n.Send(http.MethodPost, "/apis/scheduling.k8s.io/v1/priorityclasses", class)
	}
	addRoomNamespace(n, serverNamespace)
	addRoomNamespace(n, waiterNamespace)
	c := n.StartController("--wait", "1s", "--max-evictions-per-hour", "1000")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Logs())
		}
	})
	return c
}

// addRoomNamespace returns once it can take pods. An earlier test may have made it.
func addRoomNamespace(n *cluster.Node, name string) {
	n.Await("the namespace "+name, func() error {
		_, missing := n.API.Do(http.MethodGet, "/api/v1/namespaces/"+name+"/serviceaccounts/default", nil)
		if missing == nil {
			return nil
		}
		_, err := n.API.Do(http.MethodPost, "/api/v1/namespaces", cluster.Object{"metadata": cluster.Object{"name": name}})
		return errors.Join(missing, err)
	})
}

func optIn(n *cluster.Node, namespace, key, value string) {
	n.Send(http.MethodPatch, "/api/v1/namespaces/"+namespace, cluster.Object{"metadata": cluster.Object{"annotations": cluster.Object{key: value}}})
}

// app is a bare pod or a Deployment. Its pods have its name as the label app.
type app struct {
	namespace, name string
	limits          cluster.Counts
	// claimGiB, if set, is the memory that it asks for through DRA.
	claimGiB int
	class    string
	selector map[string]string
	// lingers makes it ignore SIGTERM, so that it keeps its card until the test kills it.
	lingers bool
	// spec, if set, has further fields of the pod's spec.
	spec cluster.Object
}

func onNode(n *cluster.Node) map[string]string {
	return map[string]string{corev1.LabelHostname: n.Name}
}

func (a app) template(t *testing.T, n *cluster.Node) cluster.Object {
	t.Helper()
	script := "env; echo END_OF_ENV; sleep 2147483647 & wait"
	if !a.lingers {
		script = "trap 'exit 0' TERM; " + script
	}
	resources := cluster.Object{"limits": a.limits}
	spec := cluster.Object{
		"containers":                    []cluster.Object{{"name": cluster.MainContainer, "image": cluster.BusyboxImage, "resources": resources, "command": []string{"sh", "-c", script}}},
		"terminationGracePeriodSeconds": 300,
		"automountServiceAccountToken":  false,
		"priorityClassName":             a.class,
		"nodeSelector":                  a.selector,
	}
	if a.claimGiB > 0 {
		request := cluster.Object{"deviceClassName": cluster.ClassName(claimedMemory), "capacity": cluster.Object{"requests": cluster.Object{"memory": fmt.Sprint(a.claimGiB, "Gi")}}}
		template := postObject(t, n, cluster.ResourceAPI+"/namespaces/"+a.namespace+"/resourceclaimtemplates", cluster.Object{
			"metadata": cluster.Object{"generateName": "memory-"},
			"spec":     cluster.Object{"spec": cluster.Object{"devices": cluster.Object{"requests": []cluster.Object{{"name": "gpu", "exactly": request}}}}},
		})
		resources["claims"] = []cluster.Object{{"name": "gpu"}}
		spec["resourceClaims"] = []cluster.Object{{"name": "gpu", "resourceClaimTemplateName": template.Name}}
	}
	maps.Copy(spec, a.spec)
	return cluster.Object{"metadata": cluster.Object{"generateName": a.name + "-", "labels": cluster.Object{"app": a.name}}, "spec": spec}
}

func postObject(t *testing.T, n *cluster.Node, path string, object cluster.Object) cluster.Metadata {
	t.Helper()
	var made struct{ Metadata cluster.Metadata }
	if err := json.Unmarshal(n.Send(http.MethodPost, path, object), &made); err != nil {
		t.Fatal(err)
	}
	return made.Metadata
}

// create makes a bare pod, and does not wait.
func (a app) create(t *testing.T, n *cluster.Node) cluster.Pod {
	t.Helper()
	return cluster.Pod{Metadata: postObject(t, n, "/api/v1/namespaces/"+a.namespace+"/pods", a.template(t, n))}
}

// deploy makes a Deployment, and does not wait.
func (a app) deploy(t *testing.T, n *cluster.Node, replicas int) {
	t.Helper()
	n.Send(http.MethodPost, "/apis/apps/v1/namespaces/"+a.namespace+"/deployments", cluster.Object{
		"metadata": cluster.Object{"name": a.name},
		"spec":     cluster.Object{"replicas": replicas, "selector": cluster.Object{"matchLabels": cluster.Object{"app": a.name}}, "template": a.template(t, n)},
	})
}

// awaitRunning waits until so many of its pods run, and returns them.
func (a app) awaitRunning(n *cluster.Node, count int) []cluster.Pod {
	return a.await(n, count, "run", cluster.Pod.Running)
}

func (a app) await(n *cluster.Node, count int, verb string, reached func(cluster.Pod) bool) (found []cluster.Pod) {
	n.Await(fmt.Sprintf("%d of %s to %s", count, a.name, verb), func() error {
		var pods struct{ Items []cluster.Pod }
		if err := n.API.Get("/api/v1/namespaces/"+a.namespace+"/pods?labelSelector=app="+a.name, &pods); err != nil {
			return err
		}
		found = cluster.Filter(pods.Items, reached)
		if len(found) != count {
			return fmt.Errorf("its pods are %v", pods.Items)
		}
		return nil
	})
	return found
}

// stillRuns is false for a pod that is being deleted, or has gone.
func stillRuns(t *testing.T, n *cluster.Node, pod cluster.Pod) bool {
	t.Helper()
	var found struct{ Items []cluster.Pod }
	if err := n.API.Get("/api/v1/namespaces/"+pod.Metadata.Namespace+"/pods?fieldSelector=metadata.name="+pod.Metadata.Name, &found); err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(found.Items, cluster.Pod.Running)
}

func awaitEviction(t *testing.T, n *cluster.Node, pod cluster.Pod) {
	t.Helper()
	n.Await("the eviction of "+pod.Metadata.Name, func() error {
		if stillRuns(t, n, pod) {
			return errors.New("it runs")
		}
		return nil
	})
}

// expectNotEvicted checks that the pods run, and were never told that they go.
func expectNotEvicted(t *testing.T, n *cluster.Node, pods ...cluster.Pod) {
	t.Helper()
	for _, pod := range pods {
		if !stillRuns(t, n, pod) || n.CountPodEvents(pod, api.ReasonEvicted) > 0 {
			t.Errorf("%s was evicted", pod.Metadata.Name)
		}
	}
}

// expectEvictedFor checks that those pods, which are of another namespace, and no others have gone for the waiting one.
// Each eviction must have one Event on either pod, which gives the ground and keeps the other's name to itself.
func expectEvictedFor(t *testing.T, n *cluster.Node, waiting cluster.Pod, ground reservation.Ground, victims ...cluster.Pod) {
	t.Helper()
	if got := n.CountPodEvents(waiting, api.ReasonMakingRoom); got != len(victims) {
		t.Fatalf("%s was told of %d evictions, want %d", waiting.Metadata.Name, got, len(victims))
	}
	for _, victim := range victims {
		if stillRuns(t, n, victim) {
			t.Fatalf("%s still runs", victim.Metadata.Name)
		}
		told := n.AwaitPodEvent(victim, api.ReasonEvicted, waiting.Metadata.UID, "on the ground "+string(ground))
		told += n.AwaitPodEvent(waiting, api.ReasonMakingRoom, victim.Metadata.UID, "on the ground "+string(ground))
		if strings.Contains(told, victim.Metadata.Name) || strings.Contains(told, waiting.Metadata.Name) {
			t.Errorf("an Event names a pod of another namespace: %s", told)
		}
		if got := n.CountPodEvents(victim, api.ReasonEvicted); got != 1 {
			t.Errorf("%s was told of %d evictions", victim.Metadata.Name, got)
		}
	}
}

func reservationOf(t *testing.T, n *cluster.Node) reservation.State {
	t.Helper()
	var node corev1.Node
	if err := n.API.Get(n.Path(), &node); err != nil {
		t.Fatal(err)
	}
	return reservation.Read(&node)
}

// awaitUnreserved waits until the nodes have neither the taint nor its annotation.
func awaitUnreserved(t *testing.T, nodes ...*cluster.Node) {
	t.Helper()
	for _, n := range nodes {
		n.Await(n.Name+" to be opened", func() error {
			if r := reservationOf(t, n); r.Present {
				return fmt.Errorf("it is kept for %+v", r)
			}
			return nil
		})
	}
}

// expectNoPlanSoFar shows that the controller has looked at each pod that is unschedulable now, and has begun no plan.
// It takes pods by priority, and answers one with a hostPort by an Event. So that Event on the last in line is the proof.
func expectNoPlanSoFar(t *testing.T, both []frontEnd) {
	t.Helper()
	n := both[0].first
	last := app{namespace: waiterNamespace, name: "last", class: lastInLineClass, spec: cluster.Object{"containers": []cluster.Object{{
		"name": cluster.MainContainer, "image": cluster.BusyboxImage,
		"ports":     []cluster.Object{{"containerPort": 80, "hostPort": 8080}},
		"resources": cluster.Object{"limits": cluster.Counts{"example.com/absent": 1}},
	}}}}.create(t, n)
	n.AwaitPodEvent(last, api.ReasonRoomNotMade, "a hostPort")
	n.Delete(last)
	for _, f := range both {
		for _, n := range f.nodes() {
			if r := reservationOf(t, n); r.Present {
				t.Fatalf("%s is kept for %+v", n.Name, r)
			}
		}
	}
}

func makeRoomFor(pod cluster.Pod) string {
	return "make-room --namespace " + pod.Metadata.Namespace + " " + pod.Metadata.Name
}

func TestRoomIsMadeOnAClusterWithoutDRA(t *testing.T) {
	if lab.HasDRA() {
		t.Skip("on this version of Kubernetes, the tests of both front ends cover it")
	}
	n := lab.Node(t, twoCards...)
	n.Install(cluster.Proxy{Config: offering(wholeOffer, replicasOffer(2)), Components: []string{"pod-status"}})
	servers := app{namespace: serverNamespace, name: "server", limits: shared.Limits}
	startMakingRoom(t, n)
	servers.deploy(t, n, 3)
	byCard := n.ByCard(servers.awaitRunning(n, 3))
	emptier := card0
	if len(byCard[card1]) == 1 {
		emptier = card1
	}

	urgent := n.AwaitRunning(app{namespace: waiterNamespace, name: "urgent", limits: whole.Limits, class: urgentByUsClass}.create(t, n))
	expectDevices(t, n, urgent, emptier)
	expectEvictedFor(t, n, urgent, reservation.Priority, byCard[emptier]...)
	expectNotEvicted(t, n, byCard[otherCard(emptier)]...)
	awaitUnreserved(t, n)
}
