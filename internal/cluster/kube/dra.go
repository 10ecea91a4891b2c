package kube

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// Claim reads one.
func (c *Client) Claim(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaim, error) {
	return c.resource.ResourceClaims(namespace).Get(ctx, name, metav1.GetOptions{})
}

// EachClaim visits those of a namespace, or of all if it is empty.
func (c *Client) EachClaim(ctx context.Context, namespace string, visit func(*resourcev1.ResourceClaim)) error {
	return paged.Each(ctx, c.resource.ResourceClaims(namespace).List, metav1.ListOptions{}, visit)
}

// ClaimTemplate reads one.
func (c *Client) ClaimTemplate(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaimTemplate, error) {
	return c.resource.ResourceClaimTemplates(namespace).Get(ctx, name, metav1.GetOptions{})
}

// ClaimedDevices returns the names of the devices that a claim has of share-proxy on a node, also of those that no slice has any more.
func (c *Client) ClaimedDevices(ctx context.Context, node, namespace, name string) (sets.Set[string], error) {
	claim, err := c.Claim(ctx, namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read the claim %s/%s: %w", namespace, name, err)
	case claim.Status.Allocation == nil:
		return nil, nil
	}
	devices := sets.New[string]()
	for _, r := range claim.Status.Allocation.Devices.Results {
		if r.Driver == api.Driver && r.Pool == node && (r.AdminAccess == nil || !*r.AdminAccess) {
			devices.Insert(r.Device)
		}
	}
	return devices, nil
}

// AllocatedTo returns the vendors' IDs of the [Client.ClaimedDevices] that a slice has.
func (c *Client) AllocatedTo(ctx context.Context, node, namespace, name string) (ids []string, _ error) {
	devices, err := c.ClaimedDevices(ctx, node, namespace, name)
	if len(devices) == 0 {
		return nil, err
	}
	oursOnNode := fields.Set{
		resourcev1.ResourceSliceSelectorDriver:   api.Driver,
		resourcev1.ResourceSliceSelectorNodeName: node,
	}
	published, err := c.resource.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: oursOnNode.String()})
	if err != nil {
		return nil, fmt.Errorf("list ResourceSlices: %w", err)
	}
	for _, slice := range published.Items {
		for _, d := range slice.Spec.Devices {
			if id := d.Attributes[api.IDAttribute].StringValue; devices.Has(d.Name) && id != nil {
				ids = append(ids, *id)
			}
		}
	}
	return ids, nil
}

// Slices returns the names of share-proxy's ResourceSlices by node. A cluster without DRA has none.
func (c *Client) Slices(ctx context.Context) (map[string][]string, error) {
	byNode := map[string][]string{}
	ours := fields.OneTermEqualSelector(resourcev1.ResourceSliceSelectorDriver, api.Driver).String()
	err := paged.Each(ctx, c.resource.ResourceSlices().List, metav1.ListOptions{FieldSelector: ours}, func(slice *resourcev1.ResourceSlice) {
		if slice.Spec.NodeName != nil {
			byNode[*slice.Spec.NodeName] = append(byNode[*slice.Spec.NodeName], slice.Name)
		}
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list ResourceSlices: %w", err)
	}
	return byNode, nil
}

// DeleteSlice succeeds if the slice is gone already.
func (c *Client) DeleteSlice(ctx context.Context, name string, dryRun DryRun) error {
	if dryRun == DryRunClient {
		return nil
	}
	err := c.resource.ResourceSlices().Delete(ctx, name, metav1.DeleteOptions{DryRun: dryRun.option()})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
