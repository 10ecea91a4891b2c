package nodes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// outOfService explains the taints that no pod should be made to tolerate.
var outOfService = map[string]string{
	corev1.TaintNodeUnschedulable:      "the whole node is cordoned",
	corev1.TaintNodeNotReady:           "the node is not Ready",
	corev1.TaintNodeUnreachable:        "the node is not Ready",
	corev1.TaintNodeOutOfService:       "the node is out of service",
	corev1.TaintNodeDiskPressure:       "the node is short of disk space",
	corev1.TaintNodePIDPressure:        "the node is short of process IDs",
	corev1.TaintNodeNetworkUnavailable: "the node has no network",
	reservation.TaintKey:               "the node has the taint " + reservation.TaintKey,
	"ToBeDeletedByClusterAutoscaler":   "the Cluster Autoscaler is removing the node",
	"karpenter.sh/disrupted":           "Karpenter is removing the node",
}

// OutOfService explains a taint that takes a node out of service. For any other it returns "".
func OutOfService(taint corev1.Taint) string {
	if taint.Effect == corev1.TaintEffectPreferNoSchedule {
		return ""
	}
	return outOfService[taint.Key]
}

// Taints includes that of a cordoned node, which its controller adds only a moment later.
func Taints(node *corev1.Node) []corev1.Taint {
	if !node.Spec.Unschedulable {
		return node.Spec.Taints
	}
	return append([]corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints...)
}

func whyUnschedulable(node *corev1.Node) string {
	for _, taint := range Taints(node) {
		if reason := OutOfService(taint); reason != "" {
			return reason
		}
	}
	return ""
}
