package why

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

const notWaiting = "It is not waiting for anything."

// explainBound is for a pod that has a node, or is being deleted.
func (r *Report) explainBound(in input, asks []ask, known catalog) {
	p := place(in, asks)
	switch {
	case in.Pod.DeletionTimestamp != nil:
		r.explainTerminating(p)
		return
	case in.Pod.Status.Phase == corev1.PodSucceeded:
		r.conclude(Nothing, notWaiting)
		return
	}
	ours, others := known.split(asks)
	wasRefused := r.findRefusal(in, ours, others)
	if wasRefused {
		r.findMistakes(asks, known)
		return
	}
	r.findKill(p)
	r.findFault(p)
}

// findRefusal also concludes for a pod that was not refused.
func (r *Report) findRefusal(in input, ours, others []ask) (wasRefused bool) {
	r.Kubelet = kubeletMessage(in)
	if in.Pod.Status.Phase == corev1.PodRunning && r.Kubelet == "" {
		r.conclude(Nothing, notWaiting)
		return false
	}
	rejected := failedAdmission(in.Pod)
	hasOurDevices, otherDrivers := driversOf(in.Claims)
	failure := readKubeletMessage(r.Kubelet, ours, otherDrivers)
	// If a whole call to a driver fails, the message names none, and only the claims show whose it can have been.
	mayBeOurClaim := !failure.namesOtherDriver && (hasOurDevices || in.ClaimsUnread)
	isOurClaim := hasOurDevices && len(otherDrivers) == 0 && !in.ClaimsUnread
	// Likewise, a broken connection to a device plugin names no resource.
	isOurPlugin := failure.namesOurResource || (len(ours) > 0 && len(others) == 0)
	var explained refusal
	switch {
	case rejected && failure.code == replicas.LimitNotSet:
		explained = limitJustAdded
	case failure.code != "":
		explained = cmp.Or(refusalsByCode[failure.code], refusedByProxy)
	case !rejected && failure.pluginDown && isOurPlugin:
		explained = proxyUnreachable
	case !rejected && prepareFailure(in) == "":
		r.concludeBound(in)
		return false
	case failure.quotesProxy:
		explained = refusedByProxy
	case !rejected && failure.namesOurDriver:
		explained = proxyUnreachable
	case !rejected && isOurClaim:
		explained = claimNotPrepared
	case !rejected && mayBeOurClaim:
		r.conclude(Unknown, "One of its claims could not be prepared, and it may be share-proxy's; see the kubelet's message.")
		return false
	case rejected && failure.namesOurResource:
		explained = tooFewHealthy
	default:
		r.conclude(Other, notOurs)
		return false
	}
	r.conclude(Ours, "It was refused on its node.")
	if !rejected {
		r.Notes = append(r.Notes, "The kubelet keeps trying, but the pod is never moved to another card.")
	}
	r.Findings = append(r.Findings, Finding{
		Cause:   refused,
		Code:    string(failure.code),
		Message: explained.message,
		Fix:     explained.fixFor(rejected),
		Nodes:   []Node{{Name: in.Pod.Spec.NodeName}},
	})
	return true
}

// kubeletMessage returns the kubelet's latest word on why the pod does not run, if any.
func kubeletMessage(in input) string {
	if in.Pod.Status.Phase == corev1.PodFailed {
		return in.Pod.Status.Message
	}
	return cmp.Or(prepareFailure(in), waitingReason(in.Pod))
}

// driversOf says which DRA drivers the claims have devices of: whether share-proxy, and which others.
func driversOf(claims []resourcev1.ResourceClaim) (ours bool, others []string) {
	for _, claim := range claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver == api.Driver {
				ours = true
			} else {
				others = append(others, result.Driver)
			}
		}
	}
	return ours, others
}

func (r *Report) concludeBound(in input) {
	s := in.Pod.Status
	hasClaims := len(in.Pod.Spec.ResourceClaims) > 0 || s.ExtendedResourceClaimStatus != nil
	if s.Phase == corev1.PodPending && in.EventsUnread && !started(in.Pod) && hasClaims {
		r.conclude(Unknown, "Only its Events would show whether its claim was refused, and you may not list them.")
	} else {
		r.conclude(Other, "It has a node, and share-proxy has not refused it.")
	}
}

// prepareFailure returns the latest message about a claim that still keeps the pod from starting.
func prepareFailure(in input) string {
	event := latest(in.Events, reasonPrepareFailed)
	if event == nil || in.Pod.Status.Phase != corev1.PodPending || started(in.Pod) {
		return ""
	}
	return event.Message
}

// latest returns nil if no Event has the reason.
func latest(events []corev1.Event, reasons ...string) (found *corev1.Event) {
	for i, e := range events {
		if slices.Contains(reasons, e.Reason) && (found == nil || !e.LastTimestamp.Before(&found.LastTimestamp)) {
			found = &events[i]
		}
	}
	return found
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// started reports whether the pod has got past its claims, which the kubelet prepares before the sandbox.
func started(pod *corev1.Pod) bool {
	hasSandbox := pod.Status.PodIP != "" && !pod.Spec.HostNetwork
	return hasSandbox || slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool { return !notBegun(c.State) })
}

func waitingReason(pod *corev1.Pod) string {
	for _, c := range containerStatuses(pod) {
		if w := c.State.Waiting; w != nil {
			return strings.TrimSuffix(w.Reason+": "+w.Message, ": ")
		}
	}
	return ""
}
