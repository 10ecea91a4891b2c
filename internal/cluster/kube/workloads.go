package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// Workload reads one.
func (c *Client) Workload(ctx context.Context, kind workloads.Kind, namespace, name string) (workloads.Workload, error) {
	object, err := c.getWorkloads(kind, namespace).Name(name).Do(ctx).Get()
	return workloads.Read(object), err
}

// EachWorkload visits those of a kind that match a label selector.
func (c *Client) EachWorkload(ctx context.Context, kind workloads.Kind, namespace, selector string, visit func(workloads.Workload)) error {
	list := func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.getWorkloads(kind, namespace).VersionedParams(&o, scheme.ParameterCodec).Do(ctx).Get()
	}
	options := metav1.ListOptions{LabelSelector: selector}
	if err := paged.Each(ctx, list, options, func(object runtime.Object) { visit(workloads.Read(object)) }); err != nil {
		return fmt.Errorf("list %ss: %w", kind, err)
	}
	return nil
}

func (c *Client) getWorkloads(kind workloads.Kind, namespace string) *rest.Request {
	group := c.apps.RESTClient()
	if kind.Group() == c.batch.RESTClient().APIVersion().Group {
		group = c.batch.RESTClient()
	}
	return group.Get().UseProtobufAsDefault().Namespace(namespace).Resource(kind.Resource())
}
