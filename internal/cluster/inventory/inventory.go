// Package inventory reduces a cluster's objects to what making room and quotas go by, so that those of
// 5,000 nodes fit in memory. Each kind has a pure function that reads it, and what that returns never changes.
package inventory

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster has the objects in no particular order. It lacks the pods that have finished.
type Cluster struct {
	Nodes           []*Node
	Pods            []*Pod
	Namespaces      []*Namespace
	PriorityClasses []*PriorityClass
	Budgets         []*Budget
	Jobs            []*Job
	Quotas          []*Quota

	VolumeClaims []*VolumeClaim
	Volumes      []*Volume
	AttachLimits []*AttachLimit

	// These are empty on a cluster without DRA.
	Claims     []*Claim
	Slices     []*Slice
	Classes    []*Class
	TaintRules []*TaintRule
	Templates  []*Template
}

// Reserved returns a new list of the nodes that are kept for a waiting pod.
func (c *Cluster) Reserved() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Reservation.Present })
}

// Meta identifies an object.
type Meta struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
}

func metaOf(object metav1.Object) Meta {
	return Meta{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// Key returns the namespace and the name.
func (m *Meta) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}

// GetObjectMeta lets an informer store the reduced object.
func (m *Meta) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}

// Keyed is any object of a [Cluster].
type Keyed interface{ Key() types.NamespacedName }

// ByKey indexes objects of one kind.
func ByKey[T Keyed](objects []T) map[types.NamespacedName]T {
	index := make(map[types.NamespacedName]T, len(objects))
	for _, object := range objects {
		index[object.Key()] = object
	}
	return index
}

// ByName indexes objects of a kind that has no namespace.
func ByName[T Keyed](objects []T) map[string]T {
	index := make(map[string]T, len(objects))
	for _, object := range objects {
		index[object.Key().Name] = object
	}
	return index
}
