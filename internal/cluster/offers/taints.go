package offers

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
)

// taints are those that keep pods off a node, by their purpose. That is a guess from their words.
type taints struct {
	// gpu keep off the pods that need no GPU.
	gpu []corev1.Taint
	// trouble say that the node cannot be used just now.
	trouble []corev1.Taint
	// other may reserve the node for someone.
	other []corev1.Taint
}

// troubleWords matches Kubernetes' own taints for a node's state, and the words that other programs and admins use for it.
var troubleWords = regexp.MustCompile(`(?i)^node\.(cloudprovider\.)?kubernetes\.io/|` +
	`\b(unhealthy|faulty?|fail(ed|ure)?|broken|error|not-?ready|unavailable|unregistered|maintenance|upgrad(e|ing)|drain(ed|ing)?|cordon(ed)?)\b`)

func sortTaints(all []corev1.Taint, n nodes.Node) (sorted taints) {
	for _, taint := range all {
		switch {
		case taint.Effect == corev1.TaintEffectPreferNoSchedule:
		case nodes.OutOfService(taint) != "" || troubleWords.MatchString(taint.Key+" "+taint.Value):
			sorted.trouble = append(sorted.trouble, taint)
		case isForGPUs(taint, n):
			sorted.gpu = append(sorted.gpu, taint)
		default:
			sorted.other = append(sorted.other, taint)
		}
	}
	return sorted
}

// isForGPUs knows taints such as nvidia.com/gpu=present, sku=gpu, and any that is named after one of the node's resources.
func isForGPUs(taint corev1.Taint, n nodes.Node) bool {
	_, isResource := n.Capacity[taint.Key]
	return isResource || slices.Contains(n.Summary.Names(), taint.Key) ||
		strings.EqualFold(path.Base(taint.Key), "gpu") || strings.EqualFold(taint.Value, "gpu")
}
