package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

const (
	unknownCell = "?"
	noneCell    = "-"
)

// totalTitles head the cells of a [Total].
var totalTitles = []string{"SHARE", "BOOKED", "USED", "PEAK", "USED/BOOKED"}

// podTable has a row for each pod.
func (o Options) podTable(pods []Pod) string {
	rows := [][]string{slices.Concat(o.nameCells("NAMESPACE", "NAME"), totalTitles, []string{"LIMIT", "IDLE", "NOTE"})}
	for _, p := range pods {
		rows = append(rows, slices.Concat(o.nameCells(p.Namespace, p.Name), p.cells(), []string{limitCell(p.Cards...), p.idleCell(), p.note()}))
	}
	return table(rows)
}

// cardTable has a row for each card of each pod. It repeats the pod's name, so that grep finds whole rows.
func (o Options) cardTable(pods []Pod) string {
	titles := []string{"LIMIT", "IDLE", "WRITTEN", "NODE", "RESOURCE", "CARD", "PRODUCT", "NOTE"}
	rows := [][]string{slices.Concat(o.nameCells("NAMESPACE", "NAME"), totalTitles, titles)}
	for _, p := range pods {
		name := o.nameCells(p.Namespace, p.Name)
		node := cmp.Or(p.Node, noneCell)
		written := unknownCell
		if !p.WrittenAt.IsZero() {
			written = age(o.Now.Sub(p.WrittenAt)) + " ago"
		}
		if p.Unknown != nil {
			rest := []string{unknownCell, unknownCell, unknownCell, node, unknownCell, unknownCell, unknownCell, p.note()}
			rows = append(rows, slices.Concat(name, p.cells(), rest))
		}
		for _, c := range p.Cards {
			total := c.total()
			note := strings.Join(total.remarks(c.SharedBy), ", ")
			rest := []string{limitCell(c), c.idleCell(), written, node, c.Resource, c.ID, cmp.Or(c.Product, noneCell), note}
			rows = append(rows, slices.Concat(name, total.cells(), rest))
		}
	}
	return table(rows)
}

func namespaceTable(namespaces []Namespace) string {
	rows := [][]string{slices.Concat([]string{"NAMESPACE", "PODS"}, totalTitles, []string{"IDLE-PODS", "NOTE"})}
	for _, n := range namespaces {
		idlePods := unknownCell
		if n.IdlePods != nil {
			idlePods = n.atLeast(keyIdlePods) + strconv.FormatInt(*n.IdlePods, 10)
		}
		remarks := n.remarks(0)
		if n.sharingPods > 0 {
			remarks = append(remarks, term.Count(n.sharingPods, "pod")+" with a shared booking")
		}
		if n.UnknownPods > 0 {
			remarks = append(remarks, term.Count(n.UnknownPods, "pod")+" unknown")
		}
		rows = append(rows, slices.Concat([]string{n.Name, strconv.Itoa(n.Pods)}, n.cells(), []string{idlePods, strings.Join(remarks, ", ")}))
	}
	return table(rows)
}

// table is empty if the rows have only the titles. It leaves out the last column, the note, if no row has one.
func table(rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	last := len(rows[0]) - 1
	if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[last] != "" }) {
		rows[0][last] = ""
	}
	return term.Table(rows)
}

// nameCells has the namespace only if pods of several can be listed.
func (o Options) nameCells(namespace, name string) []string {
	if o.Namespace != "" {
		return []string{name}
	}
	return []string{namespace, name}
}

func (t Total) cells() []string {
	share := unknownCell
	if t.Share != nil {
		share = t.atLeast(keyShare) + strconv.FormatFloat(math.Round(*t.Share*1000)/1000, 'f', -1, 64)
	}
	return []string{share, t.sizeCell(keyBooked, t.BookedMiB), t.sizeCell(keyUsed, t.UsedMiB), t.sizeCell(keyPeak, t.PeakMiB), t.bar()}
}

func (t Total) sizeCell(key string, mib *int64) string {
	if mib == nil {
		return unknownCell
	}
	return t.atLeast(key) + term.Size(*mib)
}

// atLeast goes before a sum that is incomplete.
func (t Total) atLeast(key string) string {
	if slices.Contains(t.Incomplete, key) {
		return ">="
	}
	return ""
}

// limitCell adds up the cards' limits, and says what holds them.
func limitCell(cards ...Card) string {
	var mib int64
	var holders []string
	for _, c := range cards {
		if c.LimitMiB > 0 {
			mib += c.LimitMiB
			holders = append(holders, holder(c.LimitHeldBy))
		}
	}
	limited := len(holders)
	slices.Sort(holders)
	text := fmt.Sprintf("%s (%s)", term.Size(mib), strings.Join(slices.Compact(holders), ", "))
	switch {
	case len(cards) == 0:
		return unknownCell
	case limited == 0:
		return noneCell
	case limited < len(cards):
		return fmt.Sprintf("%s on %d of %d cards", text, limited, len(cards))
	}
	return text
}

func holder(h status.HeldBy) string {
	if h == status.HeldByNone {
		return "not held"
	}
	return cmp.Or(string(h), unknownCell)
}

func (i Idleness) idleCell() string {
	switch i.Activity {
	case idle:
		return age(time.Duration(*i.IdleSeconds) * time.Second)
	case active:
		return string(active)
	}
	return unknownCell
}

// age writes a time as kubectl does. It is 0s for a moment that the clock here has not reached.
func age(d time.Duration) string { return duration.HumanDuration(max(0, d)) }

func (p Pod) note() string {
	if p.Unknown != nil {
		return "unknown: " + p.Unknown.Message
	}
	remarks := p.remarks(p.SharedBy)
	if len(p.Cards) > 1 {
		remarks = append(remarks, fmt.Sprintf("sums of %d cards", len(p.Cards)))
	}
	return strings.Join(remarks, ", ")
}

func (t Total) remarks(sharedBy int) (remarks []string) {
	if t.LoanMiB > 0 {
		remarks = append(remarks, term.Size(t.LoanMiB)+" on loan")
	}
	if t.isOver() {
		remarks = append(remarks, t.sizeCell(keyOver, t.OverMiB)+" over the booking")
	}
	if sharedBy > 1 {
		remarks = append(remarks, fmt.Sprintf("booking shared by %d pods", sharedBy))
	}
	return remarks
}
