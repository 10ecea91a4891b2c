// Package roomtest builds clusters for the tests of making room. It gives the objects that the API server would have,
// and has its own plain rules for what fits, which share no code with the planner.
package roomtest

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Every card has these offers: whole, in four replicas, and by GiB.
const (
	Whole    = "nvidia.com/gpu"
	Shared   = "nvidia.com/sharedgpu"
	Memory   = "nvidia.com/gpu-memory"
	Replicas = 4
)

// FrontEnd is how a node offers its cards.
type FrontEnd string

// The front ends.
const (
	Plugin FrontEnd = "plugin"
	DRA    FrontEnd = "dra"
)

// World is a cluster. A test may change any of it, and then asks for [World.Objects] again.
type World struct {
	Now        time.Time
	Nodes      []*Node
	Pods       []*Pod
	Namespaces map[string]*corev1.Namespace
	// Others are further objects, such as budgets.
	Others []runtime.Object
}

// Node has 16 CPUs, unless a test changes that.
type Node struct {
	*corev1.Node
	FrontEnd FrontEnd
	CardGiB  []int64
	// Proxy is the proxy's pod, and ProxyStartedAt is in its summary.
	Proxy          *corev1.Pod
	ProxyStartedAt time.Time
}

// Ask is so many of one offer. The zero value asks for no card.
type Ask struct {
	Name  string
	Count int64
}

// GiB asks for memory on one card.
func GiB(count int64) Ask { return Ask{Name: Memory, Count: count} }

// Cards asks for whole cards.
func Cards(count int64) Ask { return Ask{Name: Whole, Count: count} }

// Replica asks for one replica.
func Replica() Ask { return Ask{Name: Shared, Count: 1} }

// Pod is in the namespace default, and asks for 1 CPU, unless an option changes that. Its UID is uid- and its name.
type Pod struct {
	*corev1.Pod
	Ask Ask
	// ByClaim is set if it asks for memory with a claim, as it must under DRA.
	ByClaim bool
	// OnCards has the places of its cards on its node.
	OnCards []int
	// IdleSince is zero for a pod that works.
	IdleSince time.Time
	// Unannotated is set if its proxy has not written its annotation.
	Unannotated bool
}

// New returns an empty cluster.
func New(now time.Time) *World {
	return &World{Now: now.UTC().Truncate(time.Second), Namespaces: map[string]*corev1.Namespace{}}
}

// Namespace adds the namespace if it is new.
func (w *World) Namespace(name string) *corev1.Namespace {
	if w.Namespaces[name] == nil {
		w.Namespaces[name] = &corev1.Namespace{ObjectMeta: meta("", name)}
	}
	return w.Namespaces[name]
}

func meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       namespace,
		Name:            name,
		UID:             types.UID("uid-" + name),
		ResourceVersion: "1",
		Labels:          map[string]string{},
		Annotations:     map[string]string{},
	}
}

// AddNode adds a Ready node with a Ready proxy.
func (w *World) AddNode(name string, frontEnd FrontEnd, cardGiB ...int64) *Node {
	n := &Node{FrontEnd: frontEnd, CardGiB: cardGiB, ProxyStartedAt: w.Now.Add(-24 * time.Hour)}
	n.Node = &corev1.Node{ObjectMeta: meta("", name), Status: corev1.NodeStatus{
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("16"), corev1.ResourcePods: resource.MustParse("110")},
	}}
	n.Labels[corev1.LabelHostname] = name
	proxy := &Pod{Pod: &corev1.Pod{ObjectMeta: meta("share-proxy", "proxy-"+name)}}
	OwnedBy("DaemonSet", "share-proxy")(proxy)
	Priority(2_000_001_000)(proxy)
	w.start(proxy, n)
	n.Proxy = proxy.Pod
	w.Nodes = append(w.Nodes, n)
	return n
}

// Pending adds a pod that has been unschedulable for a minute.
func (w *World) Pending(name string, ask Ask, options ...Option) *Pod {
	p := &Pod{Ask: ask, Pod: &corev1.Pod{ObjectMeta: meta(metav1.NamespaceDefault, name)}}
	p.CreationTimestamp = metav1.NewTime(w.Now.Add(-time.Minute))
	p.Spec.Containers = []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}
	p.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: p.CreationTimestamp},
	}}
	p.ByClaim = ask.Name == Memory && len(w.Nodes) > 0 && w.Nodes[0].FrontEnd == DRA
	CPU(1)(p)
	for _, option := range options {
		option(p)
	}
	if ask.Count > 0 && !p.ByClaim {
		p.Spec.Containers[0].Resources.Requests[corev1.ResourceName(ask.Name)] = *resource.NewQuantity(ask.Count, resource.DecimalSI)
	}
	w.Namespace(p.Namespace)
	w.Pods = append(w.Pods, p)
	return p
}

// Running adds a pod that is a day old, on that card. One that asks for several whole cards gets the following ones too.
func (w *World) Running(name string, n *Node, card int, ask Ask, options ...Option) *Pod {
	p := w.Pending(name, ask, options...)
	p.CreationTimestamp = metav1.NewTime(w.Now.Add(-24 * time.Hour))
	for i := range ask.pieces() {
		p.OnCards = append(p.OnCards, card+i)
	}
	w.start(p, n)
	return p
}

// pieces is on how many cards it is served.
func (a Ask) pieces() int {
	if a.Name == Whole {
		return int(a.Count)
	}
	return int(min(a.Count, 1))
}

func (w *World) start(p *Pod, n *Node) {
	p.Spec.NodeName = n.Name
	p.Status = corev1.PodStatus{
		Phase:      corev1.PodRunning,
		StartTime:  new(metav1.NewTime(w.Now)),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
}

// Pod returns nil if none has that UID.
func (w *World) Pod(uid types.UID) *Pod {
	if i := slices.IndexFunc(w.Pods, func(p *Pod) bool { return p.UID == uid }); i >= 0 {
		return w.Pods[i]
	}
	return nil
}

// Node returns nil if none has that name.
func (w *World) Node(name string) *Node {
	if i := slices.IndexFunc(w.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return w.Nodes[i]
	}
	return nil
}

// Terminate begins the pod's grace period. It keeps its room.
func (w *World) Terminate(p *Pod) {
	p.DeletionTimestamp = new(metav1.NewTime(w.Now.Add(30 * time.Second)))
}

// Remove ends the pod.
func (w *World) Remove(p *Pod) {
	w.Pods = slices.DeleteFunc(w.Pods, func(other *Pod) bool { return other == p })
}

// Replace adds the pod that a controller would make in the place of this one, or returns nil if it has none.
func (w *World) Replace(p *Pod) *Pod {
	if len(p.OwnerReferences) == 0 {
		return nil
	}
	return w.Pending(fmt.Sprint(p.Name, "-again"), p.Ask, func(next *Pod) {
		old := p.DeepCopy()
		next.Namespace = old.Namespace
		next.Labels = old.Labels
		next.Annotations = old.Annotations
		next.OwnerReferences = old.OwnerReferences
		next.CreationTimestamp = metav1.NewTime(w.Now)
		next.Spec = old.Spec
		next.Spec.NodeName = ""
		next.ByClaim = p.ByClaim
	})
}
