package why

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
	"github.com/share-proxy/share-proxy/internal/lib/podclaims"
)

// This file reads what belongs to one pod.

type podReader interface {
	Events(ctx context.Context, pod *corev1.Pod) ([]corev1.Event, error)
	Claim(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaim, error)
	ClaimTemplate(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaimTemplate, error)
	AllocatedTo(ctx context.Context, node, namespace, claim string) (ids []string, err error)
}

// gather never fails. Events and claims that cannot be read are only noted as such.
func gather(ctx context.Context, reader podReader, pod *corev1.Pod, f *fleet) input {
	in := input{Pod: pod, Fleet: f, Now: time.Now()}
	gatherClaims(ctx, reader, &in)
	gatherTemplates(ctx, reader, &in)
	if pod.Spec.NodeName != "" || len(in.Absent) > 0 {
		events, err := reader.Events(ctx, pod)
		in.Events = events
		in.EventsUnread = err != nil
	}
	return in
}

func gatherClaims(ctx context.Context, reader podReader, in *input) {
	pod := in.Pod
	bound := pod.Spec.NodeName != ""
	generated := pod.Status.ExtendedResourceClaimStatus
	for _, name := range podclaims.Names(pod) {
		if !bound && generated != nil && generated.ResourceClaimName == name {
			continue // the scheduler made this claim from the pod's limits, which are judged already
		}
		claim, err := reader.Claim(ctx, pod.Namespace, name)
		switch {
		case isAbsent(err, name) && awaitsStart(pod) && namesClaim(pod, name):
			in.Absent = append(in.Absent, absentClaim{missing: "ResourceClaim " + name})
		case err != nil:
			in.ClaimsUnread = true
		default:
			in.Claims = append(in.Claims, *claim)
		}
		// The pod's card matters only if it may be a faulty one.
		if err == nil && in.Fleet.hasFaultOn(pod.Spec.NodeName) {
			ids, _ := reader.AllocatedTo(ctx, pod.Spec.NodeName, pod.Namespace, name) // without them, the pod's card counts as unknown
			in.ClaimedIDs = append(in.ClaimedIDs, ids...)
		}
	}
}

// gatherTemplates reads the templates of the claims that have not been created. Each shows what its claim would ask for.
func gatherTemplates(ctx context.Context, reader podReader, in *input) {
	pod := in.Pod
	for _, entry := range pod.Spec.ResourceClaims {
		created := slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == entry.Name })
		if created || entry.ResourceClaimTemplateName == nil || !awaitsStart(pod) {
			continue
		}
		absent := absentClaim{entry: entry.Name}
		template, err := reader.ClaimTemplate(ctx, pod.Namespace, *entry.ResourceClaimTemplateName)
		switch {
		case isAbsent(err, *entry.ResourceClaimTemplateName):
			absent.missing = "ResourceClaimTemplate " + *entry.ResourceClaimTemplateName
			_, absent.byController = claimtemplate.Parse(*entry.ResourceClaimTemplateName)
		case err == nil:
			absent.templateCreatedAt = template.CreationTimestamp.Time
			in.Claims = append(in.Claims, resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: entry.Name}, Spec: template.Spec.Spec})
		}
		in.Absent = append(in.Absent, absent)
	}
}

// isAbsent reports whether the API server lacks the object, and not the whole API, as an older Kubernetes does.
func isAbsent(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func awaitsStart(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil
}

// namesClaim reports whether the pod's author has named the claim, so that nothing creates it for the pod.
func namesClaim(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimName != nil && *c.ResourceClaimName == name
	})
}
