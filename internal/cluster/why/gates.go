package why

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/share-proxy/share-proxy/internal/api"
)

// This file explains a pod that the scheduler does not try, because it has a scheduling gate.

func isQuotaGate(gate corev1.PodSchedulingGate) bool { return gate.Name == api.QuotaGate }

const waitsForQuota = "It waits for its namespace's quota of GPU memory."

func waitsOnlyForQuota(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) == 1 && isQuotaGate(pod.Spec.SchedulingGates[0])
}

func (r *Report) findGates(pod *corev1.Pod) {
	if slices.ContainsFunc(pod.Spec.SchedulingGates, isQuotaGate) {
		r.Findings = append(r.Findings, Finding{
			Cause:   quotaGate,
			Message: "share-proxy's controller lifts the scheduling gate " + api.QuotaGate + " once the pod fits the quota " + api.QuotaResource,
			Fix: "Ask for less, or wait for other pods to end; kubectl describe quota --namespace " + pod.Namespace + " shows what is used. " +
				"If it waits although it fits, the controller is down or was removed; tell an admin.",
		})
	}
	var others []string
	for _, gate := range pod.Spec.SchedulingGates {
		if !isQuotaGate(gate) {
			others = append(others, gate.Name)
		}
	}
	if len(others) > 0 {
		r.Findings = append(r.Findings, Finding{
			Cause:   gated,
			Message: "A scheduling gate keeps the scheduler from trying it: " + strings.Join(others, ", "),
			Fix:     "Wait for the controller that owns the gate, such as a queue, to remove it.",
		})
	}
}

// quoteQuotaEvent takes all the pod's Events. The controller raises none while the pod also waits for another gate, or for a claim.
func (r *Report) quoteQuotaEvent(events []corev1.Event) {
	if event := latest(events, api.ReasonWaitsForQuota); event != nil {
		r.Controller = event.Message
		return
	}
	if len(r.Findings) > 1 || r.Verdict != Ours {
		return
	}
	r.Notes = append(r.Notes, "The pod has no Event of share-proxy's controller, so that may be down; an admin can check the Deployment "+
		"share-proxy-controller. An Event also expires, by default after an hour.")
}
