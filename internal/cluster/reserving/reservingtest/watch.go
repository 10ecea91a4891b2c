package reservingtest

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// FreezeWatch has the watch show the cluster as it is now, until [API.ThawWatch].
func (a *API) FreezeWatch() { a.frozen = a.current() }

// ThawWatch lets the watch catch up.
func (a *API) ThawWatch() { a.frozen = nil }

// Snapshot is what the watch shows, of all kinds.
func (a *API) Snapshot(...inventory.Kind) *inventory.Cluster {
	if a.frozen != nil {
		return reduce(a.frozen)
	}
	return reduce(a.current())
}

// List never lags. It returns the objects of any kind that are in the scope.
func (a *API) List(_ context.Context, scope inventory.Scope, _ ...inventory.Kind) (*inventory.Cluster, error) {
	selector, err := fields.ParseSelector(scope.Fields)
	if err != nil {
		return nil, err
	}
	return reduce(slices.DeleteFunc(a.current(), func(o runtime.Object) bool {
		has := fields.Set{metav1.ObjectNameField: o.(object).GetName()}
		if pod, is := o.(*corev1.Pod); is {
			has["spec.nodeName"] = pod.Spec.NodeName
		}
		return !selector.Matches(has) || (scope.Namespace != "" && scope.Namespace != o.(object).GetNamespace())
	})), nil
}

// AwaitNode returns at once, also while the watch lags.
func (*API) AwaitNode(context.Context, string, string) error { return nil }

func reduce(objects []runtime.Object) *inventory.Cluster {
	cluster := &inventory.Cluster{}
	for _, o := range objects {
		cluster.Add(o)
	}
	return cluster
}
