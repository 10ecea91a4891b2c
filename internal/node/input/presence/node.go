package presence

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api/summary"
)

// This file reads what the Node says of its GPUs.

// signs show a vendor's GPUs on a Node.
var signs = map[Vendor]struct {
	// resourcePrefixes leave out the vendor's other devices, such as the NICs of nvidia.com/hostdev.
	resourcePrefixes []string
	taint            string
	labels           []string
}{
	NVIDIA: {
		resourcePrefixes: []string{"nvidia.com/gpu", "nvidia.com/mig-"},
		taint:            "nvidia.com/gpu",
		labels: []string{ // those that the component nvidia-nodes selects
			"nvidia.com/gpu.present",
			"feature.node.kubernetes.io/pci-10de.present",
			"feature.node.kubernetes.io/pci-0300_10de.present",
			"feature.node.kubernetes.io/pci-0302_10de.present",
		},
	},
	AMD:   {resourcePrefixes: []string{"amd.com/gpu"}, taint: "amd.com/gpu"},
	Intel: {resourcePrefixes: []string{"gpu.intel.com/"}},
}

// formerGPU reports whether the Node remembers a GPU, and how an admin makes it forget.
func formerGPU(node *corev1.Node, vendors []Vendor) (forget string, remembered bool) {
	// The kubelet keeps a resource on the Node for good, with a count of 0 once its plugin has left.
	for name := range node.Status.Capacity {
		startsName := func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }
		for _, vendor := range vendors {
			if slices.ContainsFunc(signs[vendor].resourcePrefixes, startsName) {
				return "delete the Node and restart its kubelet", true
			}
		}
	}
	// The summary also has the cards that were under DRA, or under other names.
	last, _ := summary.Parse(node.Annotations[summary.Annotation]) // a missing or damaged one shows none
	if len(last.Cards) > 0 || len(last.FormerNames) > 0 || last.GPU == summary.GPUExpected {
		return fmt.Sprintf("run: kubectl annotate node %s %s-", node.Name, summary.Annotation), true
	}
	return "", false
}

// gpuMark names a taint or a label which says that the node is meant to have a GPU.
func gpuMark(node *corev1.Node, vendors []Vendor) (mark string, found bool) {
	for _, vendor := range vendors {
		for _, taint := range node.Spec.Taints {
			if taint.Key == signs[vendor].taint {
				return "the taint " + taint.Key, true
			}
		}
		for _, label := range signs[vendor].labels {
			if node.Labels[label] == "true" {
				return "the label " + label, true
			}
		}
	}
	return "", false
}
