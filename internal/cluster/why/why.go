// Package why is the command why, which explains why a pod is Pending, was refused or killed, or does not end,
// and why a workload lacks pods. It names only the pods that it is asked about.
package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// input is what the user could read. Only the pod and the fleet are needed.
type input struct {
	Pod                        *corev1.Pod
	Fleet                      *fleet
	Events                     []corev1.Event
	Claims                     []resourcev1.ResourceClaim
	EventsUnread, ClaimsUnread bool
	// Absent are the claims that keep the pod waiting because they do not exist.
	Absent []absentClaim
	// ClaimedIDs are the vendors' IDs of the devices that the pod's claims have.
	ClaimedIDs []string
	Now        time.Time
}

// Verdict says where the cause lies.
type Verdict string

// The verdicts.
const (
	Ours    Verdict = "share-proxy"
	Other   Verdict = "other"
	Unknown Verdict = "unknown"
	Nothing Verdict = "none" // the pod or the workload runs, or has succeeded
)

const notOurs = "The cause is not share-proxy."

// Report is the output of why -o json. Its keys are part of the product's interface.
type Report struct {
	Pod        string    `json:"pod"`
	Phase      string    `json:"phase"`
	Node       string    `json:"node,omitempty"`
	Asks       []string  `json:"asks"`
	Verdict    Verdict   `json:"verdict"`
	Conclusion string    `json:"conclusion"`
	Findings   []Finding `json:"findings"`
	// Room is set if evictions can make room for the pod, or were tried.
	Room *Room `json:"room,omitempty"`
	// Scheduler, Kubelet and Controller, which is share-proxy's, are their own latest messages about the pod.
	Scheduler  string   `json:"scheduler,omitempty"`
	Kubelet    string   `json:"kubelet,omitempty"`
	Controller string   `json:"controller,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	// deleted is set if the pod is being deleted.
	deleted bool
}

// Finding is one cause, with all the nodes that have it. A mistake in the pod has none.
type Finding struct {
	Cause Cause `json:"cause"`
	// Code is the reason code of a refusal.
	Code     string `json:"code,omitempty"`
	Resource string `json:"resource,omitempty"`
	Message  string `json:"message"`
	Fix      string `json:"fix,omitempty"`
	Nodes    []Node `json:"nodes,omitempty"`
	// OmittedNodes counts those that Nodes leaves out, as it does in a [Group].
	OmittedNodes int `json:"omittedNodes,omitempty"`
	// APIServer has its own words on a rejection, and At when it said them.
	APIServer string    `json:"apiServer,omitempty"`
	At        time.Time `json:"at,omitzero"`
	// age is how long ago that was.
	age string
}

// Node is one node of a finding.
type Node struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// explain judges each name that the pod asks for on its own, and leaves CPU, memory, volumes and
// the like to the scheduler's message.
func explain(in input) Report {
	pod := in.Pod
	r := Report{
		Pod:      pod.Namespace + "/" + pod.Name,
		Phase:    string(pod.Status.Phase),
		Node:     pod.Spec.NodeName,
		Asks:     []string{},
		Findings: []Finding{},
		deleted:  pod.DeletionTimestamp != nil,
	}
	known := in.Fleet.known
	asks, notes := asksOf(pod, in.Claims, known.offered())
	for _, a := range asks {
		r.Asks = append(r.Asks, a.String())
	}
	switch {
	case len(in.Absent) > 0:
		r.quoteComponents(in)
		r.explainAbsentClaims(in)
	case skippedScheduler(in):
		r.quoteComponents(in)
		r.explainSkippedScheduler()
	case in.Fleet.forbidden && waitsOnlyForQuota(pod):
		r.conclude(Ours, waitsForQuota)
	case in.Fleet.forbidden:
		r.quoteComponents(in)
		r.conclude(Unknown, "Only the Nodes would show whether the cause is share-proxy, and you may not list them.")
	case pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil:
		r.explainBound(in, asks, known)
	default:
		r.explainPending(in, asks, known, notes)
	}
	r.findGates(pod)
	r.nameOnlyNode()
	return r
}

// explainPending is for a pod that has no node. The notes are about claims that cannot be judged here.
func (r *Report) explainPending(in input, asks []ask, known catalog, notes []string) {
	r.Scheduler = schedulerMessage(in.Pod)
	r.Notes = notes
	if in.ClaimsUnread {
		r.Notes = append(r.Notes, "A claim of the pod could not be read, so what it asks for is not known.")
	}
	unreadable := in.Fleet.unreadable
	if unreadable > 0 && len(asks) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The summary is missing or damaged on %s, so names offered there through DRA are not seen.",
			term.Count(unreadable, "node")))
	}
	mistaken := r.findMistakes(asks, known)
	if unreadable > 0 && r.has(unknownName) {
		r.conclude(Unknown, "No Node shows what it asks for, but not every proxy's offers can be seen.")
		return
	}
	ours, others := known.split(asks)
	s := in.Fleet.survey(in.Pod, ours, others)
	r.findWithheld(s)
	switch {
	case r.has(withheld):
		r.conclude(Unknown, "No node offers the name now. It is misspelt, or a problem on a node keeps it from being offered.")
	case mistaken:
		r.conclude(Ours, "It cannot be scheduled as it is written.")
	case waitsOnlyForQuota(in.Pod):
		r.conclude(Ours, waitsForQuota)
	case len(in.Pod.Spec.SchedulingGates) > 0 || len(r.Findings) > 0:
		r.conclude(Other, notOurs)
	case len(ours) == 0 && len(s.causes) > 0:
		r.Findings = s.causes
		r.conclude(Unknown, "It asks for nothing that share-proxy offers, but share-proxy keeps it off a node that may have room for it.")
	default:
		r.Findings = append(r.Findings, s.causes...)
		unjudged := len(notes) > 0 || in.ClaimsUnread
		r.weigh(readSchedulerMessage(r.Scheduler, ours), s.lacking, unjudged)
	}
}

func (r *Report) quoteComponents(in input) {
	r.Scheduler = schedulerMessage(in.Pod)
	r.Kubelet = kubeletMessage(in)
}

func schedulerMessage(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled {
			return c.Message
		}
	}
	return ""
}

func (r *Report) conclude(verdict Verdict, conclusion string) {
	r.Verdict = verdict
	r.Conclusion = conclusion
}

func (r *Report) has(causes ...Cause) bool { return hasCause(r.Findings, causes...) }

// hasCause reports whether a finding has one of the causes.
func hasCause(findings []Finding, causes ...Cause) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return slices.Contains(causes, f.Cause) })
}

// findMistakes adds the mistakes in what the pod asks for. It reports whether one of them concerns share-proxy.
func (r *Report) findMistakes(asks []ask, known catalog) (mistaken bool) {
	for _, a := range asks {
		if f, ours := known.mistake(a); f != nil {
			r.Findings = append(r.Findings, *f)
			mistaken = mistaken || ours
		}
	}
	return mistaken
}

// findWithheld adds the nodes that withhold devices, if the pod asks for a name that no node offers: it may be theirs.
func (r *Report) findWithheld(s survey) {
	if s.withholding.Nodes != nil && r.has(unknownName) {
		// It comes first, since advice on another name is wrong if this is the cause.
		r.Findings = slices.Insert(r.Findings, 0, s.withholding)
	}
}

// nameOnlyNode puts the node into the fixes that are about just one.
func (r *Report) nameOnlyNode() {
	for i, f := range r.Findings {
		if len(f.Nodes) == 1 {
			r.Findings[i].Fix = strings.ReplaceAll(f.Fix, "NODE", f.Nodes[0].Name)
		}
	}
}
