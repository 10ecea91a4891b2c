package why

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// examples is how many nodes of a finding, or further pods of a group, the text shows.
const examples = 5

const workloadHint = "If a workload's pods are missing, as when they are rejected, run: kubectl share-proxy why deploy/NAME (or another KIND/NAME)"

// Text lays the report out for a terminal.
func (r Report) Text() string { return r.text(nil) }

// text takes the other pods for which the report holds.
func (r Report) text(alike []string) string {
	var out strings.Builder
	state := r.Phase
	if r.Node != "" {
		state += " on " + r.Node
	}
	if len(r.Asks) > 0 {
		state += ", and asks for " + strings.Join(r.Asks, " and ")
	}
	term.Line(&out, "%s is %s.", r.Pod, state)
	if len(alike) > 0 {
		term.Line(&out, "The same explanation holds for %s.", term.Some(alike, examples))
	}
	term.Line(&out, "%s", r.Conclusion)
	for _, f := range r.Findings {
		out.WriteString("\n")
		f.write(&out, len(r.Asks) > 1)
	}
	r.writeRoom(&out, len(alike) > 0)
	quote(&out, "controller of share-proxy", r.Controller)
	quote(&out, "scheduler", r.Scheduler)
	quote(&out, "kubelet", r.Kubelet)
	return out.String() + term.Section("Notes", r.Notes)
}

// writeRoom names the pod if it stands for a group, since a plan is for one pod.
func (r Report) writeRoom(out *strings.Builder, inGroup bool) {
	if r.Room == nil {
		return
	}
	title := r.Room.Message
	if inGroup {
		title = r.Pod + ": " + title
	}
	out.WriteString("\n")
	term.Line(out, "%s [%s]", title, r.Room.State)
	if r.Room.Command != "" {
		term.Line(out, "  An admin can run: %s", r.Room.Command)
	}
}

// Text lays the report out for a terminal.
func (r PendingReport) Text() string {
	var out strings.Builder
	where := "the cluster"
	if r.Namespace != "" {
		where = "the namespace " + r.Namespace
	}
	switch {
	case r.Pods+r.WithoutDevice == 0:
		term.Line(&out, "No pod is Pending in %s.", where)
	case r.Pods == 0:
		term.Line(&out, "No pod with an extended resource or a ResourceClaim is Pending in %s.", where)
	default:
		term.Line(&out, "Found %s with an extended resource or a ResourceClaim in %s.", term.Count(r.Pods, "Pending pod"), where)
	}
	if r.WithoutDevice > 0 {
		term.Line(&out, "That leaves out %s with neither.", term.Count(r.WithoutDevice, "Pending pod"))
	}
	return out.String() + textOf(r.Groups) + "\n" + workloadHint + "\n"
}

// Text lays the report out for a terminal.
func (r WorkloadReport) Text() string {
	var out strings.Builder
	term.Line(&out, "The %s %s wants %s, and has %d running.", r.Kind, r.Workload, term.Count(r.Wanted, "pod"), r.Running)
	term.Line(&out, "%s", r.Conclusion)
	for _, f := range r.Findings {
		out.WriteString("\n")
		f.write(&out, false)
	}
	return out.String() + term.Section("Notes", r.Notes) + textOf(r.Groups)
}

func textOf(groups []Group) string {
	var out strings.Builder
	for _, g := range groups {
		fmt.Fprintf(&out, "\n== %s ==\n%s", term.Count(len(g.Pods), "pod"), g.Explanation.text(g.Pods[1:]))
	}
	return out.String()
}

func quote(out *strings.Builder, component, message string) {
	if message != "" {
		out.WriteString("\n")
		term.Line(out, "The %s says: %s", component, message)
	}
}

func (f Finding) write(out *strings.Builder, nameResource bool) {
	title := fmt.Sprintf("%s [%s]", f.Message, cmp.Or(f.Code, string(f.Cause)))
	if len(f.Nodes) > 0 && f.Cause != refused {
		if nameResource && f.Resource != "" {
			title += ", for " + f.Resource
		}
		title += ", on " + term.Count(len(f.Nodes)+f.OmittedNodes, "node")
	}
	term.Line(out, "%s", title)
	if f.Cause != refused && f.Cause != notOffered {
		for _, n := range f.Nodes[:min(len(f.Nodes), examples)] {
			term.Line(out, "  %s", strings.TrimSuffix(n.Name+": "+n.Detail, ": "))
		}
		if more := len(f.Nodes) - examples; more > 0 {
			term.Line(out, "  and %d more, which -o json lists", more)
		}
		if f.OmittedNodes > 0 {
			term.Line(out, "  and %d more, which why POD -o json lists", f.OmittedNodes)
		}
	}
	if f.APIServer != "" {
		term.Line(out, "  The API server said %s ago: %s", f.age, f.APIServer)
	}
	if f.Fix != "" {
		term.Line(out, "  Fix: %s", f.Fix)
	}
}
