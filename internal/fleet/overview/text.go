package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/fleet/nodes"
	"github.com/share-proxy/share-proxy/internal/fleet/term"
	"github.com/share-proxy/share-proxy/internal/view/summary"
)

// Text has a row for each name of each node.
func (r *Report) Text() string {
	rows := [][]string{{"NODE", "SUMMARY", "CARDS", "RESOURCE", "USED", "FREE", "LARGEST"}}
	for _, n := range r.Nodes {
		rows = appendLoads(rows, []string{n.Name, string(n.Summary), products(n.Cards)}, n.Resources, n.Summary)
	}
	return term.Table(rows) + r.footer()
}

// Wide has a row for each name of each card.
func (r *Report) Wide() string {
	rows := [][]string{{"NODE", "SUMMARY", "INDEX", "ID", "PRODUCT", "STATE", "RESOURCE", "USED", "FREE", "LARGEST"}}
	for _, n := range r.Nodes {
		if len(n.Cards) == 0 {
			rows = appendLoads(rows, []string{n.Name, string(n.Summary), "-", "-", "-", "-"}, nil, n.Summary)
		}
		for _, card := range n.Cards {
			index, loads := "-", []Load{}
			if card.Index != nil {
				index = strconv.Itoa(*card.Index)
			}
			for _, o := range card.Offers {
				loads = add(loads, loadOf(o))
			}
			state := cmp.Or(strings.Join(marksOf(card), ","), "ok")
			rows = appendLoads(rows, []string{n.Name, string(n.Summary), index, card.ID, cmp.Or(card.Product, "-"), state}, loads, n.Summary)
		}
	}
	return term.Table(rows) + r.footer()
}

func (r *Report) footer() (text string) {
	if len(r.Nodes) > 1 && len(r.Totals) > 0 {
		text = "\n" + term.Table(appendLoads([][]string{{"TOTAL", "USED", "FREE", "LARGEST"}}, nil, r.Totals, nodes.Current))
	}
	var lines []string
	for _, n := range r.Nodes {
		for _, line := range n.Attention {
			lines = append(lines, n.Name+": "+line)
		}
	}
	return text + term.Section("Needs attention", lines)
}

// appendLoads repeats the first cells on every row, so that grep finds whole rows. A stale summary promises no room.
func appendLoads(rows [][]string, first []string, loads []Load, state nodes.State) [][]string {
	if len(loads) == 0 {
		return append(rows, slices.Concat(first, []string{"-", "-", "-", "-"}))
	}
	for _, l := range loads {
		free, largest := strconv.FormatInt(l.Free, 10), "-"
		if state != nodes.Current {
			free = "?"
		} else if l.LargestMiB != nil {
			largest = term.Size(*l.LargestMiB)
		}
		rows = append(rows, slices.Concat(first, []string{l.Name, fmt.Sprintf("%d/%d", l.Used, l.Slots), free, largest}))
	}
	return rows
}

func products(cards []summary.Card) string {
	var kinds []string
	counts := map[string]int{}
	for _, card := range cards {
		product := cmp.Or(card.Product, "device")
		if counts[product]++; counts[product] == 1 {
			kinds = append(kinds, product)
		}
	}
	for i, product := range kinds {
		kinds[i] = fmt.Sprintf("%d x %s", counts[product], product)
	}
	return cmp.Or(term.Some(kinds, 2), "-")
}
