package offers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// taints are those that keep pods off a node, by their purpose.
type taints struct {
	// gpu keep off the pods that need no GPU.
	gpu []corev1.Taint
	// trouble say that the node cannot be used just now.
	trouble []corev1.Taint
	// other have no known meaning. They may reserve the node for someone, or mark a fault.
	other []corev1.Taint
}

var (
	// troubleKeys are Kubernetes' own taints for a node's state, besides those that [nodes.OutOfService] knows.
	troubleKeys = []string{corev1.TaintNodeMemoryPressure, "node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown"}
	// gpuKeys name a GPU, even on a node that offers it under other names.
	gpuKeys = []string{"gpu", "nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe"}
)

func sortTaints(all []corev1.Taint, n nodes.Node) (sorted taints) {
	for _, taint := range all {
		switch {
		case taint.Effect == corev1.TaintEffectPreferNoSchedule:
		case nodes.OutOfService(taint) != "" || slices.Contains(troubleKeys, taint.Key):
			sorted.trouble = append(sorted.trouble, taint)
		case isForGPUs(taint, n):
			sorted.gpu = append(sorted.gpu, taint)
		default:
			sorted.other = append(sorted.other, taint)
		}
	}
	return sorted
}

// isForGPUs knows only the taints that say no more than that the node has a GPU.
func isForGPUs(taint corev1.Taint, n nodes.Node) bool {
	switch taint.Value {
	case "", "present", "true":
		return slices.Contains(gpuKeys, taint.Key) || slices.Contains(n.Summary.Names(), taint.Key)
	case "gpu":
		return taint.Key == "sku" || taint.Key == "dedicated"
	}
	return false
}
