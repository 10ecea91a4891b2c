package cleanup

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/kube"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// target is a node that is due in a round, as that round found it.
type target struct {
	nodes.Node
	// summaryText is the annotation, which only a live proxy changes.
	summaryText string
	// labelledPod is the proxy's pod, if it has the label of the shipped manifests.
	labelledPod string
	slices      []string
}

// checkLeft returns an error unless the node's proxy is known to have left.
func (c *cleaner) checkLeft(ctx context.Context, t target) error {
	if t.labelledPod != "" {
		return stillHas(t.Name, t.labelledPod)
	}
	pods, err := c.cluster.PodsOn(ctx, t.Name)
	if err != nil {
		return fmt.Errorf("node/%s: %w", t.Name, err)
	}
	return c.signOfLife(t, pods)
}

// signOfLife finds a proxy without its label: by its pod, whatever the summary's state, or else by a current summary.
func (o Options) signOfLife(t target, pods []corev1.Pod) error {
	writer := t.Summary.Pod
	for i := range pods {
		pod := &pods[i]
		if kube.MayBeProxy(pod) || (writer != nil && writer.UID == string(pod.UID)) {
			return stillHas(t.Name, pod.Namespace+"/"+pod.Name)
		}
	}
	// A current summary is contradicted if its pod is no longer on the node, or if its slices are gone.
	// The kubelet deletes those of a driver that has left.
	contradicted := writer != nil || (t.Summary.UsesDRA() && t.slices == nil)
	if t.State == nodes.Current && !contradicted && !o.Force {
		return fmt.Errorf("node/%s has a current summary, so a proxy seems to run there; "+
			"if you have uninstalled it, try again in a minute, and then with --force", t.Name)
	}
	return nil
}

func stillHas(node, pod string) error {
	return fmt.Errorf("node/%s still has the proxy's pod %s; uninstall it, and wait until that pod is gone", node, pod)
}

var errRewritten = errors.New("its summary has just changed, so a proxy runs there")
