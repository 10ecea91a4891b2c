package why

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// examples is how many nodes of a finding the text shows.
const examples = 5

// Text lays the report out for a terminal.
func (r Report) Text() string {
	var out strings.Builder
	state := r.Phase
	if r.Node != "" {
		state += " on " + r.Node
	}
	if len(r.Asks) > 0 {
		state += ", and asks for " + strings.Join(r.Asks, " and ")
	}
	term.Line(&out, "%s is %s.", r.Pod, state)
	term.Line(&out, "%s", r.Conclusion)
	for _, f := range r.Findings {
		out.WriteString("\n")
		f.write(&out, len(r.Asks) > 1)
	}
	quote(&out, "scheduler", r.Scheduler)
	quote(&out, "kubelet", r.Kubelet)
	return out.String() + term.Section("Notes", r.Notes)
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
		title += ", on " + term.Count(len(f.Nodes), "node")
	}
	term.Line(out, "%s", title)
	if f.Cause != refused && f.Cause != notOffered {
		for _, n := range f.Nodes[:min(len(f.Nodes), examples)] {
			term.Line(out, "  %s", strings.TrimSuffix(n.Name+": "+n.Detail, ": "))
		}
		if more := len(f.Nodes) - examples; more > 0 {
			term.Line(out, "  and %d more, which -o json lists", more)
		}
	}
	if f.Fix != "" {
		term.Line(out, "  Fix: %s", f.Fix)
	}
}
