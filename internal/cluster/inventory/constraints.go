package inventory

import (
	"encoding/json"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/klog/v2"
)

// Constraints say on which nodes a pod may run, apart from its resources.
type Constraints struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// Fingerprint is the same for two pods only if they select and tolerate the same.
	Fingerprint unique.Handle[string]
	// VolumeClaims names its PersistentVolumeClaims. FreshVolumes is set if its replacement would get new ones.
	VolumeClaims []string
	FreshVolumes bool
	// Repels has its required anti-affinity, which keeps other pods away once it is bound.
	Repels []Repulsion
	// Unjudged names a constraint that only a scheduler can judge, as in "a hostPort".
	Unjudged string
}

// Repulsion keeps some pods off all the nodes that have the same value of a label.
type Repulsion struct {
	TopologyKey string
	// Namespaces has only metav1.NamespaceAll if it may hold for any.
	Namespaces []string
	selector   labels.Selector
}

// Concerns takes a pod of one of those namespaces.
func (r Repulsion) Concerns(pod *Pod) bool { return r.selector.Matches(labels.Set(pod.Labels)) }

// Selects reports whether the node matches the nodeSelector and the required affinity.
func (c *Constraints) Selects(node *Node) bool {
	matches, _ := c.affinity.Match(node.labelled) // a malformed term matches nothing
	return matches
}

// Tolerates reports whether the taint lets the scheduler choose a node.
func (c *Constraints) Tolerates(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule || corev1helper.TolerationsTolerateTaint(klog.Logger{}, c.tolerations, &taint, true)
}

func constraintsOf(pod *corev1.Pod) Constraints {
	c := Constraints{
		affinity:    nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations: pod.Spec.Tolerations,
		Fingerprint: fingerprintOf(&pod.Spec),
		Repels:      repulsionsOf(pod),
		Unjudged:    unjudgedOf(&pod.Spec),
	}
	for i, v := range pod.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			c.VolumeClaims = append(c.VolumeClaims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			c.VolumeClaims = append(c.VolumeClaims, ephemeral.VolumeClaimName(pod, &pod.Spec.Volumes[i]))
			c.FreshVolumes = true
		}
	}
	return c
}

func fingerprintOf(spec *corev1.PodSpec) unique.Handle[string] {
	text, _ := json.Marshal(struct { // the type has nothing that can fail
		Selector    map[string]string
		Required    *corev1.NodeSelector
		Tolerations []corev1.Toleration
	}{
		Selector:    spec.NodeSelector,
		Required:    orZero(orZero(spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution,
		Tolerations: spec.Tolerations,
	})
	return unique.Make(string(text))
}

func repulsionsOf(pod *corev1.Pod) (all []Repulsion) {
	for _, term := range orZero(orZero(pod.Spec.Affinity).PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution {
		r := Repulsion{TopologyKey: term.TopologyKey, selector: selectorOf(term.LabelSelector)}
		switch {
		case term.NamespaceSelector != nil:
			r.Namespaces = []string{metav1.NamespaceAll}
		case len(term.Namespaces) > 0:
			r.Namespaces = term.Namespaces
		default:
			r.Namespaces = []string{pod.Namespace}
		}
		all = append(all, r)
	}
	return all
}

// selectorOf matches every pod if the selector is malformed.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Everything()
	}
	return parsed
}

func unjudgedOf(spec *corev1.PodSpec) string {
	affinity := orZero(spec.Affinity)
	mustSpread := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	switch {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "a schedulerName of its own"
	case spec.SchedulingGroup != nil:
		return "a schedulingGroup"
	case len(orZero(affinity.PodAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "a required podAffinity"
	case len(orZero(affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "a required podAntiAffinity"
	case slices.ContainsFunc(spec.TopologySpreadConstraints, mustSpread):
		return "a topologySpreadConstraint with DoNotSchedule"
	case slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), hasHostPort):
		return "a hostPort"
	case slices.ContainsFunc(spec.Volumes, isInlineDisk):
		return "a disk without a PersistentVolumeClaim"
	}
	return ""
}

func hasHostPort(c corev1.Container) bool {
	return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
}

// isInlineDisk is true for the kinds of volume whose conflicts and attachments the scheduler counts.
func isInlineDisk(v corev1.Volume) bool {
	return v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.AzureDisk != nil || v.Cinder != nil ||
		v.VsphereVolume != nil || v.PortworxVolume != nil || v.ISCSI != nil || v.RBD != nil
}
