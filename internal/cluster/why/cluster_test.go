package why

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
	"github.com/share-proxy/share-proxy/test/testkit"
)

// fakeCluster ignores label selectors, so that only ownership can tell a workload's pods from others.
type fakeCluster struct {
	pods         []*corev1.Pod
	nodes        []*corev1.Node
	events       []*corev1.Event
	claims       []*resourcev1.ResourceClaim
	templates    []*resourcev1.ResourceClaimTemplate
	workloads    []runtime.Object
	inventory    *inventory.Cluster
	inventoryErr error
	// forbidden is a resource that the user may not read.
	forbidden string
	// calls has the resource of each call.
	calls []string
}

func (c *fakeCluster) call(resource string) error {
	c.calls = append(c.calls, resource)
	if resource == c.forbidden {
		return apierrors.NewForbidden(corev1.Resource(resource), "", errors.New("no role allows it"))
	}
	return nil
}

type object interface {
	GetNamespace() string
	GetName() string
}

func list[T object](c *fakeCluster, resource string, all []T, namespace string, visit func(T)) error {
	if err := c.call(resource); err != nil {
		return err
	}
	for _, item := range all {
		if namespace == "" || item.GetNamespace() == namespace {
			visit(item)
		}
	}
	return nil
}

func get[T object](c *fakeCluster, resource string, all []T, namespace, name string) (none T, _ error) {
	if err := c.call(resource); err != nil {
		return none, err
	}
	for _, item := range all {
		if item.GetNamespace() == namespace && item.GetName() == name {
			return item, nil
		}
	}
	return none, apierrors.NewNotFound(corev1.Resource(resource), name)
}

func (c *fakeCluster) Pod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	return get(c, "pods", c.pods, namespace, name)
}

func (c *fakeCluster) EachPod(_ context.Context, namespace, _, _ string, visit func(*corev1.Pod)) error {
	return list(c, "pods", c.pods, namespace, visit)
}

func (c *fakeCluster) EachPendingPod(_ context.Context, namespace string, visit func(*corev1.Pod)) error {
	return list(c, "pods", c.pods, namespace, func(pod *corev1.Pod) {
		if pod.Status.Phase == corev1.PodPending {
			visit(pod)
		}
	})
}

func (c *fakeCluster) Events(_ context.Context, pod *corev1.Pod) (events []corev1.Event, _ error) {
	err := list(c, "events", c.events, "", func(e *corev1.Event) {
		if e.InvolvedObject.UID == pod.UID {
			events = append(events, *e)
		}
	})
	return events, err
}

func (c *fakeCluster) EachWarning(_ context.Context, _ string, visit func(*corev1.Event)) error {
	return list(c, "events", c.events, "", visit)
}

func (c *fakeCluster) Claim(_ context.Context, namespace, name string) (*resourcev1.ResourceClaim, error) {
	return get(c, "claims", c.claims, namespace, name)
}

func (c *fakeCluster) EachClaim(_ context.Context, namespace string, visit func(*resourcev1.ResourceClaim)) error {
	return list(c, "claims", c.claims, namespace, visit)
}

func (c *fakeCluster) ClaimTemplate(_ context.Context, namespace, name string) (*resourcev1.ResourceClaimTemplate, error) {
	return get(c, "templates", c.templates, namespace, name)
}

func (c *fakeCluster) AllocatedTo(context.Context, string, string, string) ([]string, error) {
	return nil, c.call("slices")
}

func (c *fakeCluster) Workload(_ context.Context, kind workloads.Kind, _, name string) (workloads.Workload, error) {
	for _, each := range c.workloads {
		if w := workloads.Read(each); w.Kind == kind && w.Name == name {
			return w, nil
		}
	}
	return workloads.Workload{}, apierrors.NewNotFound(corev1.Resource(kind.Resource()), name)
}

func (c *fakeCluster) EachWorkload(_ context.Context, kind workloads.Kind, _, _ string, visit func(workloads.Workload)) error {
	for _, each := range c.workloads {
		if w := workloads.Read(each); w.Kind == kind {
			visit(w)
		}
	}
	return nil
}

func (c *fakeCluster) EachNode(_ context.Context, _ string, visit func(*corev1.Node)) error {
	return list(c, "nodes", c.nodes, "", visit)
}

func (c *fakeCluster) Inventory(context.Context) (*inventory.Cluster, error) {
	if err := c.call("inventory"); err != nil {
		return nil, err
	}
	return c.inventory, c.inventoryErr
}

func (c *fakeCluster) Verify(context.Context, ...*nodes.Node) error { return nil }

func (c *fakeCluster) run(t testing.TB, o Options) string {
	t.Helper()
	var out strings.Builder
	testkit.Must(t, Run(t.Context(), c, o, &out))
	return out.String()
}
