package inventory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// VolumeClaim is a PersistentVolumeClaim.
type VolumeClaim struct {
	Meta
	// Volume is empty unless the claim is bound, and is not being deleted.
	Volume string
	// OneNode is set if pods on two nodes cannot use it at once.
	OneNode bool
}

// ReadVolumeClaim reduces one.
func ReadVolumeClaim(claim *corev1.PersistentVolumeClaim) *VolumeClaim {
	modes := claim.Spec.AccessModes
	c := &VolumeClaim{Meta: metaOf(claim), OneNode: !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)}
	if claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil {
		c.Volume = claim.Spec.VolumeName
	}
	return c
}

// Volume is a PersistentVolume.
type Volume struct {
	Meta
	// Driver is empty unless it is a CSI volume.
	Driver string
	// ByLabels is set if only its labels say in which zone it is, as with old volumes.
	ByLabels bool
	affinity *nodeaffinity.LazyErrorNodeSelector
}

// ReadVolume reduces one.
func ReadVolume(volume *corev1.PersistentVolume) *Volume {
	v := &Volume{Meta: metaOf(volume), Driver: orZero(volume.Spec.CSI).Driver}
	if required := orZero(volume.Spec.NodeAffinity).Required; required != nil {
		v.affinity = nodeaffinity.NewLazyErrorNodeSelector(required)
		return v
	}
	zoneLabels := []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}
	v.ByLabels = slices.ContainsFunc(zoneLabels, func(key string) bool { return volume.Labels[key] != "" })
	return v
}

// Reaches reports whether a pod on the node can use the volume.
func (v *Volume) Reaches(node *Node) bool {
	if v.affinity == nil {
		return true
	}
	matches, _ := v.affinity.Match(node.labelled) // a malformed term matches nothing
	return matches
}

// AttachLimit is a CSINode. It has the name of its node.
type AttachLimit struct {
	Meta
	// Volumes has the most that each CSI driver can attach, for those that have a limit.
	Volumes []Amount
}

// ReadAttachLimit reduces one.
func ReadAttachLimit(node *storagev1.CSINode) *AttachLimit {
	l := &AttachLimit{Meta: metaOf(node)}
	for _, driver := range node.Spec.Drivers {
		if count := orZero(driver.Allocatable).Count; count != nil {
			l.Volumes = append(l.Volumes, Amount{Name: driver.Name, Count: int64(*count)})
		}
	}
	return l
}
