package why

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// This file reads for many pods, with few calls and little memory.

// bulkReader is a [podReader] that answers from one list of claims and one of Events.
type bulkReader struct {
	podReader
	// claims has a key for each claim of the pods, with nil if the list lacks it.
	claims map[types.NamespacedName]*resourcev1.ResourceClaim
	// events has a key for each pod whose Events may matter.
	events               map[types.UID][]corev1.Event
	claimsErr, eventsErr error
	templates            map[types.NamespacedName]templateResult
}

type templateResult struct {
	template *resourcev1.ResourceClaimTemplate
	err      error
}

// podEventReasons are those of the Events that can explain a pod.
var podEventReasons = []string{reasonPrepareFailed, reasonClaimNotCreated, api.ReasonKilled, claimtemplate.ReasonNotMade}

// readInBulk takes the namespace of the pods, or "" for all.
func readInBulk(ctx context.Context, cluster Cluster, namespace string, pods []*corev1.Pod) *bulkReader {
	b := &bulkReader{
		podReader: cluster,
		claims:    map[types.NamespacedName]*resourcev1.ResourceClaim{},
		events:    map[types.UID][]corev1.Event{},
		templates: map[types.NamespacedName]templateResult{},
	}
	for _, pod := range pods {
		for _, name := range podclaims.Names(pod) {
			b.claims[types.NamespacedName{Namespace: pod.Namespace, Name: name}] = nil
		}
		if pod.Spec.NodeName != "" || len(pod.Spec.ResourceClaims) > 0 {
			b.events[pod.UID] = nil
		}
	}
	if len(b.claims) > 0 {
		b.claimsErr = cluster.EachClaim(ctx, namespace, b.keepClaim)
	}
	if len(b.events) > 0 {
		b.eventsErr = cluster.EachWarning(ctx, namespace, b.keepEvent)
	}
	return b
}

func (b *bulkReader) keepClaim(claim *resourcev1.ResourceClaim) {
	key := types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}
	if _, wanted := b.claims[key]; wanted {
		b.claims[key] = &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: claim.Spec, Status: claim.Status}
	}
}

func (b *bulkReader) keepEvent(e *corev1.Event) {
	uid := e.InvolvedObject.UID
	if kept, wanted := b.events[uid]; wanted && slices.Contains(podEventReasons, e.Reason) {
		b.events[uid] = append(kept, corev1.Event{Reason: e.Reason, Message: e.Message, LastTimestamp: e.LastTimestamp})
	}
}

func (b *bulkReader) Events(_ context.Context, pod *corev1.Pod) ([]corev1.Event, error) {
	return b.events[pod.UID], b.eventsErr
}

func (b *bulkReader) Claim(_ context.Context, namespace, name string) (*resourcev1.ResourceClaim, error) {
	claim := b.claims[types.NamespacedName{Namespace: namespace, Name: name}]
	if claim == nil && b.claimsErr == nil {
		return nil, apierrors.NewNotFound(resourcev1.Resource("resourceclaims"), name)
	}
	return claim, b.claimsErr
}

// ClaimTemplate reads each template once.
func (b *bulkReader) ClaimTemplate(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaimTemplate, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	result, known := b.templates[key]
	if !known {
		result.template, result.err = b.podReader.ClaimTemplate(ctx, namespace, name)
		b.templates[key] = result
	}
	return result.template, result.err
}

// slim returns a copy of a pod without the large parts that no explanation reads.
func slim(pod *corev1.Pod) *corev1.Pod {
	kept := *pod
	kept.ManagedFields = nil
	kept.Annotations = nil
	kept.Labels = nil
	kept.Spec.Volumes = nil
	kept.Spec.InitContainers = onlyRequests(pod.Spec.InitContainers)
	kept.Spec.Containers = onlyRequests(pod.Spec.Containers)
	return &kept
}

func onlyRequests(containers []corev1.Container) (kept []corev1.Container) {
	for _, c := range containers {
		requests := corev1.ResourceRequirements{Requests: c.Resources.Requests}
		kept = append(kept, corev1.Container{Name: c.Name, Resources: requests, RestartPolicy: c.RestartPolicy})
	}
	return kept
}
