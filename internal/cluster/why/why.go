// Package why is the command why, which explains why a pod is Pending, was refused or killed, or does not end.
// It works from the pod and the Nodes, so it cannot name another pod.
package why

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Input is what the user could read. Only the pod and the nodes are needed.
type Input struct {
	Pod                        *corev1.Pod
	Nodes                      []Candidate
	Events                     []corev1.Event
	Claims                     []resourcev1.ResourceClaim
	EventsUnread, ClaimsUnread bool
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
	Nothing Verdict = "none" // the pod runs, or has succeeded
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
	// Scheduler and Kubelet are their own latest messages about the pod.
	Scheduler string   `json:"scheduler,omitempty"`
	Kubelet   string   `json:"kubelet,omitempty"`
	Notes     []string `json:"notes,omitempty"`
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
}

// Node is one node of a finding.
type Node struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Explain judges each name that the pod asks for on its own, and leaves CPU, memory, volumes and
// the like to the scheduler's message.
func Explain(in Input) Report {
	pod := in.Pod
	r := Report{
		Pod:      pod.Namespace + "/" + pod.Name,
		Phase:    string(pod.Status.Phase),
		Node:     pod.Spec.NodeName,
		Asks:     []string{},
		Findings: []Finding{},
	}
	known := catalogOf(in.Nodes)
	asks, notes := asksOf(pod, in.Claims, known.offered())
	for _, a := range asks {
		r.Asks = append(r.Asks, a.String())
	}
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		r.explainBound(in, asks, known)
	} else {
		r.explainPending(in, asks, known, notes)
	}
	r.nameOnlyNode()
	return r
}

// explainPending is for a pod that has no node. The notes are about claims that cannot be judged here.
func (r *Report) explainPending(in Input, asks []ask, known catalog, notes []string) {
	for _, c := range in.Pod.Status.Conditions {
		if c.Type == corev1.PodScheduled {
			r.Scheduler = c.Message
		}
	}
	r.Notes = notes
	if in.ClaimsUnread {
		r.Notes = append(r.Notes, "A claim of the pod could not be read, so what it asks for is not known.")
	}
	unreadable := countUnreadable(in.Nodes)
	if unreadable > 0 && len(asks) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The summary is missing or damaged on %s, so names offered there through DRA are not seen.",
			term.Count(unreadable, "node")))
	}
	mistaken := r.findMistakes(asks, known)
	if unreadable > 0 && r.has(unknownName) {
		r.conclude(Unknown, "No Node shows what it asks for, but not every proxy's offers can be seen.")
		return
	}
	r.findWithheld(in.Nodes)
	switch {
	case r.has(withheld):
		r.conclude(Unknown, "No node offers the name now. It is misspelt, or a problem on a node keeps it from being offered.")
	case mistaken:
		r.conclude(Ours, "It cannot be scheduled as it is written.")
	case len(in.Pod.Spec.SchedulingGates) > 0 || len(r.Findings) > 0:
		r.conclude(Other, notOurs)
	default:
		ours, others := known.split(asks)
		lacking := r.findCauses(in.Nodes, ours, others)
		unjudged := len(notes) > 0 || in.ClaimsUnread
		r.weigh(readSchedulerMessage(r.Scheduler, ours), lacking, unjudged)
	}
}

// countUnreadable counts the nodes that may have a proxy, and have no summary that can be read.
func countUnreadable(candidates []Candidate) (count int) {
	for _, c := range candidates {
		if c.State == nodes.Missing || c.State == nodes.Damaged {
			count++
		}
	}
	return count
}

func (r *Report) conclude(verdict Verdict, conclusion string) {
	r.Verdict = verdict
	r.Conclusion = conclusion
}

// has reports whether a finding has one of the causes.
func (r *Report) has(causes ...Cause) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(causes, f.Cause) })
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
func (r *Report) findWithheld(candidates []Candidate) {
	f := meaningOf(withheld).finding("")
	for _, c := range candidates {
		if detail := c.withholds(); detail != "" && c.barred == "" {
			f.Nodes = append(f.Nodes, Node{Name: c.Name, Detail: detail})
		}
	}
	if f.Nodes != nil && r.has(unknownName) {
		// It comes first, since advice on another name is wrong if this is the cause.
		r.Findings = slices.Insert(r.Findings, 0, f)
	}
}

// findCauses groups the nodes by their answer. It returns how many that the pod may use are not known to have room.
func (r *Report) findCauses(candidates []Candidate, asks, others []ask) (lacking int) {
	if len(asks) == 0 {
		return 0
	}
	groups := map[Cause]map[string][]Node{}
	for _, c := range candidates {
		o := c.judge(asks, others)
		if c.barred == "" && o.cause != hasRoom {
			lacking++
		}
		if groups[o.cause] == nil {
			groups[o.cause] = map[string][]Node{}
		}
		groups[o.cause][o.resource] = append(groups[o.cause][o.resource], Node{Name: c.Name, Detail: o.detail})
	}
	for _, m := range meanings {
		for _, resource := range slices.Sorted(maps.Keys(groups[m.cause])) {
			f := m.finding(resource)
			f.Nodes = groups[m.cause][resource]
			r.Findings = append(r.Findings, f)
		}
	}
	return lacking
}

// nameOnlyNode puts the node into the fixes that are about just one.
func (r *Report) nameOnlyNode() {
	for i, f := range r.Findings {
		if len(f.Nodes) == 1 {
			r.Findings[i].Fix = strings.ReplaceAll(f.Fix, "NODE", f.Nodes[0].Name)
		}
	}
}
