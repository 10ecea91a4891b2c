// Package overview describes a fleet from its Nodes alone, so it names no pod.
package overview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/view/summary"
)

// Report is the output of status -o json. Its keys are part of the product's interface.
type Report struct {
	Nodes []Node `json:"nodes"`
	// Totals cover the nodes whose summary is current.
	Totals []Load `json:"totals"`
}

// Node is one node. Its figures describe the past if the summary is stale.
type Node struct {
	Name    string      `json:"name"`
	Summary nodes.State `json:"summary"`
	Proxy   string      `json:"proxy,omitempty"`
	// Cordon has the entries of the annotation.
	Cordon    []string       `json:"cordon,omitempty"`
	Resources []Load         `json:"resources"`
	Cards     []summary.Card `json:"cards"`
	// Attention has a sentence for each thing that an admin should know.
	Attention []string `json:"attention"`
	// Live is the proxy's own status -o json, if one node was asked for and its proxy could be reached.
	Live json.RawMessage `json:"live,omitempty"`
}

// Load is the use of one name.
type Load struct {
	Name  string `json:"name"`
	Slots int64  `json:"slots"`
	Used  int64  `json:"used"`
	Free  int64  `json:"free"`
	// LargestMiB is the most memory that a container can still book on one card. It is left out
	// for a name that books none.
	LargestMiB *int64 `json:"largestMiB,omitempty"`
}

// NewReport returns a report whose lists are empty rather than nil, for those who read the JSON.
func NewReport() *Report { return &Report{Nodes: []Node{}, Totals: []Load{}} }

// Add appends a node.
func (r *Report) Add(n nodes.Node) {
	node := Node{
		Name: n.Name, Summary: n.State, Proxy: n.Summary.Proxy, Cordon: n.Cordon,
		Resources: []Load{}, Cards: n.Summary.Cards, Attention: attention(n),
	}
	if node.Cards == nil {
		node.Cards = []summary.Card{}
	}
	for _, card := range node.Cards {
		for _, o := range card.Offers {
			node.Resources = add(node.Resources, loadOf(o))
		}
	}
	if n.State == nodes.Current {
		for _, load := range node.Resources {
			r.Totals = add(r.Totals, load)
		}
	}
	r.Nodes = append(r.Nodes, node)
}

func loadOf(o summary.Offer) Load {
	load := Load{Name: o.Name, Slots: int64(o.Slots), Used: int64(o.Used), Free: int64(o.Free)}
	if o.UnitMiB > 0 {
		load.LargestMiB = new(int64(min(o.Free, cmp.Or(o.MaxPerContainer, o.Free))) * o.UnitMiB)
	}
	return load
}

// add keeps the loads sorted by name.
func add(loads []Load, more Load) []Load {
	i, found := slices.BinarySearchFunc(loads, more.Name, func(l Load, name string) int { return cmp.Compare(l.Name, name) })
	if !found {
		return slices.Insert(loads, i, more)
	}
	l := &loads[i]
	l.Slots, l.Used, l.Free = l.Slots+more.Slots, l.Used+more.Used, l.Free+more.Free
	if l.LargestMiB == nil || more.LargestMiB != nil && *more.LargestMiB > *l.LargestMiB {
		l.LargestMiB = more.LargestMiB
	}
	return loads
}

func attention(n nodes.Node) []string {
	lines, s := []string{}, n.Summary
	note := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	if n.State != nodes.Current {
		note(true, "the summary is %s: %s", n.State, n.Reason)
		note(len(n.Cordon) > 0, "the cordon has %.200s", term.Some(n.Cordon, 4))
		return lines
	}
	for _, card := range s.Cards {
		if marks := marksOf(card); len(marks) > 0 {
			note(true, "card %s is %s", nodes.Label(card), strings.Join(marks, " and "))
		}
	}
	unseen := slices.DeleteFunc(slices.Clone(n.Cordon), func(entry string) bool { return slices.Contains(s.Cordon, entry) })
	note(len(unseen) > 0, "the cordon has %.200s, which the summary does not confirm yet", term.Some(unseen, 4))
	note(len(s.UnknownCordon) > 0, "the cordon has %.200s, which names no card; remove it with uncordon", term.Some(s.UnknownCordon, 4))
	note(s.HoldsUnknown, "nothing is on offer until the proxy has read from the kubelet which slots pods hold")
	note(s.Omitted > 0, "the summary and these figures leave out %s", term.Count(s.Omitted, "device"))
	note(s.Problems > 0, "the proxy reports %s; see kubectl share-proxy status %s", term.Count(s.Problems, "problem"), n.Name)
	return lines
}

func marksOf(card summary.Card) (marks []string) {
	if card.Fault != "" {
		marks = append(marks, "faulty ("+card.Fault+")")
	}
	if card.Cordoned {
		marks = append(marks, "cordoned")
	}
	if card.Withheld {
		marks = append(marks, "withheld")
	}
	if card.Overused {
		marks = append(marks, "overused")
	}
	return marks
}
