// Package kube makes the kubectl plugin's calls to the API server.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcev1client "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
)

// Client has only the API groups that the plugin uses. Both speak protobuf.
type Client struct {
	config   *rest.Config
	core     *corev1client.CoreV1Client
	resource *resourcev1client.ResourceV1Client
}

// New makes no call yet.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 50, 300 // the default of 5 would make a cleanup of 5,000 nodes take half an hour
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, coreErr := corev1client.NewForConfigAndClient(config, connection)
	resource, resourceErr := resourcev1client.NewForConfigAndClient(config, connection)
	return &Client{config, core, resource}, errors.Join(coreErr, resourceErr)
}

// Node reads one.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return c.core.Nodes().Get(ctx, name, metav1.GetOptions{})
}

// EachNode visits the Nodes that match a label selector, by name. Only a few pages are in memory at a time.
func (c *Client) EachNode(ctx context.Context, selector string, visit func(*corev1.Node)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.core.Nodes().List(ctx, o)
	})
	pages.PageSize, pages.PageBufferSize = 250, 0
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(node runtime.Object) error {
		visit(node.(*corev1.Node))
		return nil
	})
	if err != nil {
		return fmt.Errorf("list Nodes: %w", err)
	}
	return nil
}

// Changes sets keys, and removes those that are nil.
type Changes map[string]*string

// NodeEdit is a change to a Node.
type NodeEdit struct {
	Labels, Annotations Changes
	// Resources apply to capacity and allocatable alike.
	Resources Changes
}

// EditNode applies what decide makes of the Node. If someone else writes first, it decides again.
func (c *Client) EditNode(ctx context.Context, name string, dryRun DryRun, decide func(*corev1.Node) (NodeEdit, error)) error {
	backoff := retry.DefaultBackoff
	backoff.Steps, backoff.Factor, backoff.Jitter = 10, 1.5, 1
	return retry.RetryOnConflict(backoff, func() error {
		node, err := c.Node(ctx, name)
		if err != nil {
			return err
		}
		edit, err := decide(node)
		if err != nil || dryRun == DryRunClient || len(edit.Labels)+len(edit.Annotations)+len(edit.Resources) == 0 {
			return err
		}
		var patch struct {
			Metadata struct {
				ResourceVersion string  `json:"resourceVersion"`
				Labels          Changes `json:"labels,omitempty"`
				Annotations     Changes `json:"annotations,omitempty"`
			} `json:"metadata"`
			Status map[string]Changes `json:"status,omitempty"`
		}
		patch.Metadata.ResourceVersion, patch.Metadata.Labels, patch.Metadata.Annotations = node.ResourceVersion, edit.Labels, edit.Annotations
		var subresource []string
		if len(edit.Resources) > 0 { // a patch of the status may change the metadata too
			patch.Status, subresource = map[string]Changes{"capacity": edit.Resources, "allocatable": edit.Resources}, []string{"status"}
		}
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = c.core.Nodes().Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{DryRun: dryRun.option()}, subresource...)
		}
		return err
	})
}

// DryRun is the value of kubectl's flag.
type DryRun string

// Under DryRunClient nothing is sent that would write. Under DryRunServer it is sent, and not kept.
const (
	DryRunNone   DryRun = "none"
	DryRunClient DryRun = "client"
	DryRunServer DryRun = "server"
)

// Suffix ends a line that reports a change.
func (d DryRun) Suffix() string {
	return map[DryRun]string{DryRunClient: " (dry run)", DryRunServer: " (server dry run)"}[d]
}

func (d DryRun) option() []string {
	if d == DryRunServer {
		return []string{metav1.DryRunAll}
	}
	return nil
}
