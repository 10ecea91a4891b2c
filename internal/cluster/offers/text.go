package offers

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
	"github.com/share-proxy/share-proxy/internal/device"
)

// text has a table of all names, and then each name's pod.
func (o Options) text(r Report) string {
	var out strings.Builder
	out.WriteString(r.overview())
	for _, resource := range r.Resources {
		out.WriteString("\n---\n" + o.commentedManifest(resource))
	}
	return out.String()
}

// textOfOne is valid YAML as a whole.
func (o Options) textOfOne(r Report) string {
	return comment(r.overview()+"\n") + o.commentedManifest(r.Resources[0])
}

func (r Report) overview() string {
	notes := term.Section("Notes", r.Notes)
	if len(r.Resources) == 0 {
		return notes
	}
	rows := [][]string{{"RESOURCE", "ONE GIVES", "CARD", "NODES", "FREE", "LARGEST", "MAX", "LIMIT", "ABOVE THE BOOKING"}}
	for _, resource := range r.Resources {
		for _, o := range resource.Offers {
			rows = append(rows, o.row(resource.Name))
		}
	}
	return term.Table(rows) + notes
}

func (o Options) commentedManifest(r Resource) string {
	flags := "--image " + o.Image
	if o.Namespace != "" {
		flags += " -n " + o.Namespace
	}
	var about strings.Builder
	term.Line(&about, "A pod with one %s. To start it: kubectl share-proxy offers %[1]s %s | kubectl apply -f -", r.Name, flags)
	for _, note := range r.Notes {
		term.Line(&about, "%s", note)
	}
	return comment(about.String()) + term.Lines(r.Manifest)
}

// comment takes escaped lines, so that none can end early.
func comment(lines string) string {
	var out strings.Builder
	for line := range strings.Lines(lines) {
		out.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	return out.String()
}

func (o Offer) row(name string) []string {
	if o.Via == summary.ViaDRA {
		name += " (DRA)"
	}
	most := "-"
	if o.MaxPerContainer > 0 {
		most = o.amount(int64(o.MaxPerContainer))
	}
	free := fmt.Sprintf("%d of %d", o.Free, o.Slots)
	return []string{name, o.gives(), cmp.Or(o.Product, "-"), strconv.Itoa(o.Nodes), free, o.amount(o.Largest), most, o.limit(), o.aboveBooking()}
}

// amount writes a count of slots, and for memory also its size.
func (t Terms) amount(slots int64) string {
	if t.byMemory() && slots > 0 {
		return fmt.Sprintf("%d (%s)", slots, term.Size(slots*t.BookedMiB))
	}
	return strconv.FormatInt(slots, 10)
}

func (t Terms) gives() string {
	card := "card"
	if t.MIG {
		card = "MIG device"
	}
	var size string
	if t.BookedMiB > 0 {
		size = ", " + term.Size(t.BookedMiB)
	}
	switch {
	case t.byMemory() || device.Kind(t.Kind) == device.Slices:
		return fmt.Sprintf("%s of a %s", term.Size(t.BookedMiB), card)
	case t.SlotsPerCard > 1:
		return fmt.Sprintf("1/%d of a %s%s", t.SlotsPerCard, card, size)
	}
	return "a whole " + card + size
}

func (t Terms) limit() string {
	switch {
	case t.LimitPercent == 0:
		return "-"
	case t.LimitMiB == 0:
		return fmt.Sprintf("%d%%", t.LimitPercent)
	}
	return fmt.Sprintf("%d%% (%s)", t.LimitPercent, term.Size(t.LimitMiB))
}

// aboveBooking says what happens to a pod that takes more memory than it has booked.
func (t Terms) aboveBooking() string {
	const killed = "a process is killed"
	atLimit := killed
	if t.LimitHeldBy == status.HeldByDriver {
		atLimit = "allocations fail"
	}
	switch {
	case t.LimitPercent == 100:
		return atLimit
	case t.Overuse == "kill":
		return killed
	case t.Overuse == "reclaim" && t.LimitPercent > 0:
		return "a loan, ended by a kill if needed; above the limit " + atLimit
	case t.Overuse == "reclaim":
		return "a loan, ended by a kill if needed"
	case t.LimitPercent > 0:
		return "allowed; above the limit " + atLimit
	case device.Kind(t.Kind) == device.Exclusive && t.SlotsPerCard == 1:
		return "-"
	}
	return "nothing stops it"
}
