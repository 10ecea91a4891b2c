package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// noGPU allows for a node that has a GPU of some other vendor.
const noGPU = "no GPU for this install's plugins"

const attentionTitle = "Needs attention"

// Text has a row for each name of each node. The nodes without a GPU share one line, unless they need attention.
func (r *Report) Text() string {
	rows := header("NODE", "SUMMARY", "CARDS", "RESOURCE")
	var idle []string
	for _, n := range r.Nodes {
		if n.NoGPU && len(n.Attention) == 0 {
			idle = append(idle, n.Name)
			continue
		}
		rows = appendLoads(rows, []string{n.Name, n.state(), n.products()}, n.Resources, n.Cards, n.noRoom())
	}
	if len(idle) == len(r.Nodes) {
		return strings.TrimPrefix(idleLine(idle), "\n") + r.attention()
	}
	return table(rows) + r.totals() + idleLine(idle) + r.attention()
}

func idleLine(names []string) string {
	if len(names) == 0 {
		return ""
	}
	verb := "have"
	if len(names) == 1 {
		verb = "has"
	}
	return term.Lines(fmt.Sprintf("\n%s %s %s: %s", term.Count(len(names), "node"), verb, noGPU, term.Some(names, 4)))
}

// Wide has a row for each name of each card.
func (r *Report) Wide() string {
	rows := header("NODE", "SUMMARY", "INDEX", "ID", "PRODUCT", "STATE", "RESOURCE")
	rows[0] = append(rows[0], configTitle)
	for _, n := range r.Nodes {
		for _, row := range n.cardRows() {
			rows = append(rows, append(row, cmp.Or(n.ConfigRevision, "-")))
		}
	}
	return table(rows) + r.totals() + r.attention()
}

func (n Node) cardRows() (rows [][]string) {
	if len(n.Cards) == 0 {
		return appendLoads(nil, []string{n.Name, n.state(), "-", "-", n.products(), "-"}, nil, nil, n.noRoom())
	}
	for _, card := range n.Cards {
		index := "-"
		if card.Index != nil {
			index = strconv.Itoa(*card.Index)
		}
		var loads []Load
		for _, o := range card.Offers {
			loads = add(loads, loadOf(o))
		}
		first := []string{n.Name, n.state(), index, card.ID, cmp.Or(card.Product, "-"), n.stateOf(card)}
		rows = appendLoads(rows, first, loads, []summary.Card{card}, n.noRoom())
	}
	return rows
}

// header starts a table that appendLoads fills.
func header(first ...string) [][]string {
	return [][]string{slices.Concat(first, []string{"USED", "FREE", "LARGEST"}, termTitles)}
}

func table(rows [][]string) string { return term.Table(dropUnusedColumns(rows)) }

func (r *Report) totals() string {
	if len(r.Nodes) < 2 || len(r.Totals) == 0 {
		return ""
	}
	return "\n" + table(appendLoads(header("TOTAL"), nil, r.Totals, nil, ""))
}

func (r *Report) attention() string {
	lines := slices.Clone(r.Attention)
	for _, n := range r.Nodes {
		for _, line := range n.Attention {
			lines = append(lines, n.Name+": "+line)
		}
	}
	return term.Section(attentionTitle, lines)
}

// state is that of the summary, and what else sets the node apart.
func (n Node) state() string {
	words := []string{string(n.Summary)}
	if n.Unschedulable {
		words = append(words, "unschedulable")
	}
	if n.Summary == nodes.Current && slices.ContainsFunc(n.Resources, func(l Load) bool { return l.Via == summary.ViaMoving }) {
		words = append(words, "moving")
	}
	if n.OlderConfig {
		words = append(words, "older-config")
	}
	return strings.Join(words, ",")
}

func (n Node) stateOf(card summary.Card) string {
	marks := marksOf(card)
	if card.Overused {
		marks = append(marks, "overused")
	}
	if card.LimitNotHeld {
		marks = append(marks, "limit not held")
	}
	if n.Summary != nodes.Current {
		return cmp.Or(strings.Join(marks, ","), "?")
	}
	return cmp.Or(strings.Join(marks, ","), "ok")
}

// noRoom returns what to show in place of the free slots, if the node promises none.
func (n Node) noRoom() string {
	switch {
	case n.Summary != nodes.Current:
		return "?"
	case n.Unschedulable:
		return "-"
	}
	return ""
}

// appendLoads repeats the first cells on every row, so that grep finds whole rows.
func appendLoads(rows [][]string, first []string, loads []Load, cards []summary.Card, noRoom string) [][]string {
	if len(loads) == 0 {
		return append(rows, slices.Concat(first, []string{"-", "-", "-", "-"}, termCells(nil, "")))
	}
	for _, l := range loads {
		free := cmp.Or(noRoom, strconv.FormatInt(l.Free, 10))
		largest := "-"
		if noRoom == "" && l.LargestMiB != nil {
			largest = term.Size(*l.LargestMiB)
		}
		figures := []string{l.title(), fmt.Sprintf("%d/%d", l.Used, l.Slots), free, largest}
		rows = append(rows, slices.Concat(first, figures, termCells(cards, l.Name)))
	}
	return rows
}

func (l Load) title() string {
	switch {
	case l.Retired:
		return l.Name + " (retired)"
	case l.Via == summary.ViaMoving:
		return l.Name + " (moving)"
	case l.Via == summary.ViaDRA:
		return l.Name + " (DRA)"
	}
	return l.Name
}

func (n Node) products() string {
	if n.NoGPU {
		return noGPU
	}
	var kinds []string
	counts := map[string]int{}
	for _, card := range n.Cards {
		product := cmp.Or(card.Product, "device")
		counts[product]++
		if counts[product] == 1 {
			kinds = append(kinds, product)
		}
	}
	for i, product := range kinds {
		kinds[i] = fmt.Sprintf("%d x %s", counts[product], product)
	}
	return cmp.Or(term.Some(kinds, 2), "-")
}
