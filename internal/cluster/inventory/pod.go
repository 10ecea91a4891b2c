package inventory

import (
	"bytes"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// Pod is one that has not finished.
type Pod struct {
	Meta
	Labels  map[string]string
	Created time.Time
	// Owner is zero for a pod without a controller.
	Owner Owner
	// Static is set for the mirror of a static pod.
	Static bool

	// Node is empty until the pod is bound. NominatedNode is where the scheduler means to put it.
	Node, NominatedNode string
	// Pinned is set if the pod was created with its node, as its replacement would be.
	Pinned bool
	// Started is set once the kubelet has admitted it, and so has given it its devices.
	Started, Ready bool
	// UnschedulableSince is set while the scheduler says that no node fits.
	UnschedulableSince time.Time
	// DeleteBy is the end of a terminating pod's grace period.
	DeleteBy time.Time
	Grace    time.Duration
	Gates    []string

	Priority      int32
	PriorityClass string
	// MayPreempt is set unless its class forbids the scheduler to preempt for it.
	MayPreempt bool

	Requests Resources
	Limits   Basic
	// Asks has one for each of Requests.Other. What its claims ask for is in each [Claim].
	Asks   []Ask
	Claims []ClaimRef
	// ExtendedClaim names the claim that the scheduler has made from Asks, if any.
	ExtendedClaim string
	Constraints

	OptIns OptIns
	// GPU is its proxy's annotation. It is zero if there is none to believe.
	GPU podstatus.Pod
	// WarnedAt is when it was warned about its present idleness.
	WarnedAt time.Time
}

// Owner is a pod's controller.
type Owner struct {
	Kind schema.GroupKind
	UID  types.UID
}

// ClaimRef is one of a pod's resourceClaims.
type ClaimRef struct {
	// Name is empty until the claim has been made from its template.
	Name string
	// Template is empty if the pod names the claim itself.
	Template string
}

// ReadPod keeps no reference to the pod's large parts.
func ReadPod(pod *corev1.Pod) *Pod {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	p := &Pod{
		Meta:          metaOf(pod),
		Labels:        pod.Labels,
		Created:       pod.CreationTimestamp.Time,
		Owner:         ownerOf(pod),
		Static:        static,
		Node:          pod.Spec.NodeName,
		NominatedNode: pod.Status.NominatedNodeName,
		Pinned:        slices.ContainsFunc(pod.ManagedFields, setsNodeName),
		Started:       pod.Status.StartTime != nil,
		Grace:         graceOf(pod),
		Priority:      corev1helper.PodPriority(pod),
		PriorityClass: pod.Spec.PriorityClassName,
		MayPreempt:    pod.Spec.PreemptionPolicy == nil || *pod.Spec.PreemptionPolicy != corev1.PreemptNever,
		Requests:      resourcesOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})),
		Limits:        resourcesOf(resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})).Basic,
		Claims:        claimRefsOf(pod),
		Constraints:   constraintsOf(pod),
		OptIns:        optInsOf(pod),
	}
	p.Requests.Pods = 1
	p.Asks = asksOf(pod, p.Requests.Other)
	if pod.DeletionTimestamp != nil {
		p.DeleteBy = pod.DeletionTimestamp.Time
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		p.ExtendedClaim = status.ResourceClaimName
	}
	for _, gate := range pod.Spec.SchedulingGates {
		p.Gates = append(p.Gates, gate.Name)
	}
	p.readConditions(pod.Status.Conditions)
	p.readAnnotations(pod.Annotations)
	return p
}

func (p *Pod) readConditions(conditions []corev1.PodCondition) {
	for _, c := range conditions {
		switch {
		case c.Type == corev1.PodReady:
			p.Ready = c.Status == corev1.ConditionTrue
		case c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && p.Node == "":
			p.UnschedulableSince = slices.MaxFunc([]time.Time{c.LastTransitionTime.Time, p.Created}, time.Time.Compare)
		}
	}
}

func (p *Pod) readAnnotations(annotations map[string]string) {
	text, annotated := annotations[podstatus.Annotation]
	if !annotated {
		return
	}
	p.GPU, _ = podstatus.Parse(text, string(p.UID)) // one that is damaged or copied counts as none
	if since, idle := p.GPU.IdleSince(); idle {
		p.WarnedAt = reservation.WarnedAt(annotations[reservation.WarningAnnotation], p.UID, since)
	}
}

// Terminating reports whether the pod has been deleted or evicted.
func (p *Pod) Terminating() bool { return !p.DeleteBy.IsZero() }

// ClaimNames returns the claims that exist for the pod, the scheduler's own included.
func (p *Pod) ClaimNames() (names []string) {
	for _, c := range p.Claims {
		if c.Name != "" {
			names = append(names, c.Name)
		}
	}
	if p.ExtendedClaim != "" {
		names = append(names, p.ExtendedClaim)
	}
	return names
}

// HasClaim reports whether [Pod.ClaimNames] has the name.
func (p *Pod) HasClaim(name string) bool {
	return p.ExtendedClaim == name || slices.ContainsFunc(p.Claims, func(c ClaimRef) bool { return c.Name == name })
}

// Reference is what an Event about the pod needs.
func (p *Pod) Reference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

func ownerOf(pod *corev1.Pod) Owner {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return Owner{}
	}
	return Owner{Kind: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), UID: ref.UID}
}

// setsNodeName relies on the API server, which records no manager for a node that a scheduler has chosen.
func setsNodeName(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
}

func graceOf(pod *corev1.Pod) time.Duration {
	const year = 365 * 24 * 60 * 60
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		seconds = min(*own, year)
	}
	return time.Duration(seconds) * time.Second
}

func claimRefsOf(pod *corev1.Pod) (refs []ClaimRef) {
	for _, entry := range pod.Spec.ResourceClaims {
		ref := ClaimRef{Name: orZero(entry.ResourceClaimName), Template: orZero(entry.ResourceClaimTemplateName)}
		for _, status := range pod.Status.ResourceClaimStatuses {
			if status.Name == entry.Name && ref.Template != "" {
				ref.Name = orZero(status.ResourceClaimName)
			}
		}
		refs = append(refs, ref)
	}
	return refs
}

func orZero[T any](pointer *T) (value T) {
	if pointer == nil {
		return value
	}
	return *pointer
}
