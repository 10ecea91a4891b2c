package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/share-proxy/share-proxy/internal/cluster/paged"
)

// Node reads one.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	return node, suggestUserAccess(err)
}

// EachNode visits the Nodes that match a label selector, by name. Only a few pages are in memory at a time.
func (c *Client) EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error {
	if err := paged.Each(ctx, c.core.Nodes().List, metav1.ListOptions{LabelSelector: selector, Limit: 250}, visit); err != nil {
		return fmt.Errorf("list Nodes: %w", suggestUserAccess(err))
	}
	return nil
}

// suggestUserAccess adds the fix to a refusal to read Nodes. Any other error stays as it is.
func suggestUserAccess(err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	return fmt.Errorf("%w\nan admin can let you read Nodes with the component user-access (chart: userAccess.enabled)", err)
}

// Changes sets keys, and removes those that are nil.
type Changes map[string]*string

// NodeEdit is a change to a Node.
type NodeEdit struct {
	Labels, Annotations Changes
	// Resources apply to capacity and allocatable alike.
	Resources Changes
	// Taints replace all the Node's, unless they are nil. One edit cannot change both them and Resources.
	Taints []corev1.Taint
}

// EditNode applies what decide makes of the Node. If someone else writes first, it decides again.
func (c *Client) EditNode(ctx context.Context, name string, dryRun DryRun, decide func(*corev1.Node) (NodeEdit, error)) error {
	backoff := retry.DefaultBackoff
	backoff.Steps = 10
	backoff.Factor = 1.5
	backoff.Jitter = 1
	return retry.RetryOnConflict(backoff, func() error {
		node, err := c.Node(ctx, name)
		if err != nil {
			return err
		}
		edit, err := decide(node)
		if err != nil {
			return err
		}
		if dryRun == DryRunClient || (len(edit.Labels)+len(edit.Annotations)+len(edit.Resources) == 0 && edit.Taints == nil) {
			return nil
		}
		return c.patchNode(ctx, name, node.ResourceVersion, edit, dryRun)
	})
}

// patchNode fails with a conflict unless the Node still has that version.
func (c *Client) patchNode(ctx context.Context, name, resourceVersion string, edit NodeEdit, dryRun DryRun) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string  `json:"resourceVersion"`
			Labels          Changes `json:"labels,omitempty"`
			Annotations     Changes `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec,omitzero"`
		Status map[string]Changes `json:"status,omitempty"`
	}
	patch.Metadata.ResourceVersion = resourceVersion
	patch.Metadata.Labels = edit.Labels
	patch.Metadata.Annotations = edit.Annotations
	patch.Spec.Taints = edit.Taints
	var subresource []string
	if len(edit.Resources) > 0 { // a patch of the status may change the metadata too
		patch.Status = map[string]Changes{"capacity": edit.Resources, "allocatable": edit.Resources}
		subresource = []string{"status"}
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.core.Nodes().Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{DryRun: dryRun.option()}, subresource...)
	return err
}
