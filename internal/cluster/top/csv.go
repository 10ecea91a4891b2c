package top

import (
	"bufio"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// The columns are named as the keys of the JSON are. A figure that is not known has an empty cell.
var (
	figureColumns = []string{keyShare, keyBooked, keyUsed, keyPeak, "loanMiB", keyOver}
	cardColumns   = slices.Concat([]string{"namespace", "pod", "node", "resource", "card", "product"}, figureColumns,
		[]string{"sharedBy", "limitMiB", "limitHeldBy", "activity", "idleSince", "idleSeconds", "writtenAt", "unknown"})
	namespaceColumns = slices.Concat([]string{"namespace", "pods", "unknownPods", keyIdlePods}, figureColumns, []string{"incomplete"})
)

// writeCardsCSV writes a row for each card of each pod, and one for each pod whose cards are unknown.
func writeCardsCSV(w io.Writer, pods []Pod) error {
	out := bufio.NewWriter(w)
	writeRow(out, cardColumns)
	for _, p := range pods {
		if p.Unknown != nil {
			writeRow(out, cardRow(p, Card{Idleness: p.Idleness}))
		}
		for _, c := range p.Cards {
			writeRow(out, cardRow(p, c))
		}
	}
	return out.Flush()
}

func cardRow(p Pod, c Card) []string {
	var sharedBy, limit, unknown string
	if p.Unknown != nil {
		unknown = p.Unknown.Message
	} else {
		sharedBy = strconv.Itoa(max(c.SharedBy, 1)) // a spreadsheet can divide by it
	}
	if c.LimitMiB > 0 {
		limit = number(&c.LimitMiB)
	}
	return slices.Concat(
		texts(p.Namespace, p.Name, p.Node, c.Resource, c.ID, c.Product),
		c.numbers(),
		[]string{sharedBy, limit},
		texts(string(c.LimitHeldBy), string(c.Activity)),
		[]string{moment(c.IdleSince), number(c.IdleSeconds), moment(p.WrittenAt)},
		texts(unknown),
	)
}

func writeNamespacesCSV(w io.Writer, namespaces []Namespace) error {
	out := bufio.NewWriter(w)
	writeRow(out, namespaceColumns)
	for _, n := range namespaces {
		counts := []string{strconv.Itoa(n.Pods), strconv.Itoa(n.UnknownPods), number(n.IdlePods)}
		writeRow(out, slices.Concat(texts(n.Name), counts, n.numbers(), texts(strings.Join(n.Incomplete, " "))))
	}
	return out.Flush()
}

// writeRow leaves any error to Flush.
func writeRow(out *bufio.Writer, cells []string) {
	_, _ = out.WriteString(strings.Join(cells, ",") + "\n")
}

// numbers fills the figureColumns.
func (f Figures) numbers() []string {
	var share, loan string
	if f.Share != nil {
		share = strconv.FormatFloat(*f.Share, 'f', -1, 64)
	}
	if f.UsedMiB != nil || f.LoanMiB > 0 {
		loan = number(&f.LoanMiB)
	}
	return []string{share, number(f.BookedMiB), number(f.UsedMiB), number(f.PeakMiB), loan, number(f.OverMiB)}
}

func texts(values ...string) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = term.CSVText(value)
	}
	return cells
}

func number(n *int64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(*n, 10)
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}
