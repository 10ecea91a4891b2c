package why

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/api/claimtemplate"
)

// This file explains a pod that waits because one of its claims does not exist, or is never allocated.

// absentClaim is a claim that a pod needs, and that has not been created.
type absentClaim struct {
	// entry is its name in the pod, if it is to be made from a template.
	entry string
	// missing has the kind and the name of what its user must create: the claim itself, or its template.
	missing string
	// byController is set if what is missing is a template that share-proxy's controller makes.
	byController bool
	// templateCreatedAt is zero if the template was not read. An earlier Event is about another of that name.
	templateCreatedAt time.Time
}

func (r *Report) explainAbsentClaims(in input) {
	for _, absent := range in.Absent {
		switch {
		case absent.byController:
			r.findUnmadeTemplate(absent, in.Events)
		case absent.missing != "":
			r.Findings = append(r.Findings, Finding{
				Cause:   noClaim,
				Message: "The " + absent.missing + " does not exist",
				Fix:     "Create it in the pod's namespace, or correct its name in the pod's resourceClaims.",
			})
		}
	}
	failed, known := claimFailure(in)
	switch {
	case known:
		f, ours := failed.finding("claim", in.Pod.Namespace, in.Now)
		r.Findings = append(r.Findings, f)
		r.conclude(verdictOf(ours), "Its ResourceClaim cannot be created from its template.")
	case r.has(noTemplate):
		r.conclude(Ours, "It asks for memory by name, and waits for share-proxy's controller to make the template of its claim.")
	case r.has(noClaim):
		r.conclude(Other, "It waits for a ResourceClaim that does not exist.")
	default:
		r.conclude(Unknown, "Its ResourceClaim has not been created from its template, and nothing says why.")
		r.Notes = append(r.Notes, noteOnEvents(in.EventsUnread))
	}
}

// findUnmadeTemplate blames the controller, unless that has said why it cannot make the template.
func (r *Report) findUnmadeTemplate(absent absentClaim, events []corev1.Event) {
	f := Finding{
		Cause:   noTemplate,
		Message: "The " + absent.missing + " does not exist, so share-proxy's controller seems to be down",
		Fix:     "If this lasts more than a few seconds, an admin must check the Deployment share-proxy-controller. The pod then starts by itself.",
	}
	if event := latest(events, claimtemplate.ReasonNotMade); event != nil {
		f.Message = "share-proxy's controller has not made the " + absent.missing
		f.Fix = "Follow the controller's message."
		r.Controller = event.Message
	}
	r.Findings = append(r.Findings, f)
}

// claimFailure returns the latest failure to create a claim, unless it has been overtaken.
func claimFailure(in input) (_ failure, known bool) {
	event := latest(in.Events, reasonClaimNotCreated)
	if event == nil {
		return failure{}, false
	}
	entry, words := readClaimEvent(event.Message)
	current := slices.ContainsFunc(in.Absent, func(a absentClaim) bool {
		return a.entry == entry && a.missing == "" && !event.LastTimestamp.Time.Before(a.templateCreatedAt)
	})
	return failure{message: words, at: event.LastTimestamp.Time}, current
}

// skippedScheduler reports whether the pod was created with its node. The scheduler allocates every claim before it binds a pod.
func skippedScheduler(in input) bool {
	unallocated := slices.ContainsFunc(in.Claims, func(c resourcev1.ResourceClaim) bool { return c.Status.Allocation == nil })
	return unallocated && in.Pod.Spec.NodeName != "" && awaitsStart(in.Pod) && !started(in.Pod)
}

func (r *Report) explainSkippedScheduler() {
	r.conclude(Other, "It has a node, but its ResourceClaim is not allocated.")
	r.Findings = append(r.Findings, Finding{
		Cause:   noClaim,
		Message: "A pod that is created with nodeName skips the scheduler, which allocates claims",
		Fix:     "Create the pod again without nodeName. To choose a node, use a nodeSelector.",
	})
}
