package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/escape"
)

// Text lays a report out for a terminal.
func (r Report) Text() string {
	var out strings.Builder
	if r.Version != "" {
		fmt.Fprintf(&out, "share-proxy %s on %s\n\n", r.Version, escape.Plain(cmp.Or(r.Node, "this node")))
	}
	table := func(write func(row func(cells ...string))) {
		var text strings.Builder
		w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		write(func(cells ...string) {
			for i, cell := range cells {
				cells[i] = escape.Plain(cell)
			}
			_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // a Builder takes everything
		})
		_ = w.Flush()
		for line := range strings.Lines(text.String()) {
			out.WriteString(strings.TrimRight(line, " \n") + "\n")
		}
	}
	if len(r.Resources) == 0 {
		out.WriteString("Nothing is on offer.\n")
	} else {
		table(func(row func(...string)) {
			row("RESOURCE", "CAPACITY", "ALLOCATABLE", "USED")
			for _, res := range r.Resources {
				name := res.Name
				if res.Via == ViaDRA {
					name += " (DRA)"
				}
				row(name, strconv.Itoa(res.Capacity), strconv.Itoa(res.Allocatable), strconv.Itoa(res.Used))
			}
		})
	}
	for _, d := range r.Devices {
		fmt.Fprintf(&out, "\n%s\n  %s\n", escape.Plain(d.title()), escape.Plain(d.summary()))
		table(func(row func(...string)) {
			for _, o := range d.Offers {
				row("  "+o.Name, bar(o.Used, o.Slots), o.usage(), o.holders())
			}
		})
		if d.Usage != nil {
			fmt.Fprintf(&out, "  %s\n", usageLine(d.Usage))
			table(func(row func(...string)) { usageRows(d.Usage, row) })
		}
	}
	var refusals []string
	for _, f := range r.Refusals {
		refusals = append(refusals, f.Time.UTC().Format(time.RFC3339)+" "+f.Message)
	}
	return out.String() + Section("Problems", r.Problems) + Section("Notes", r.Notes) +
		Section("Limits that no driver holds", limitReasons(r.Devices)) +
		Section("Latest refusals", refusals) + Section("Latest kills", killLines(r.Kills))
}

// Section lays out a titled list, or nothing if it is empty.
func Section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s:\n", title)
	for _, item := range items {
		indent := "  - "
		for line := range strings.SplitSeq(item, "\n") {
			out.WriteString(indent + escape.Plain(line) + "\n")
			indent = "    "
		}
	}
	return out.String()
}

func (d Device) title() string {
	parts := []string{d.ID}
	if d.Index != nil {
		parts[0] = fmt.Sprintf("[%d] %s", *d.Index, d.ID)
	}
	for _, fact := range []string{d.Product, d.MIGProfile, d.PCIModel, d.PCIAddress} {
		if fact != "" && fact != d.ID {
			parts = append(parts, fact)
		}
	}
	if d.MemoryMiB > 0 {
		parts = append(parts, fmt.Sprintf("%d MiB", d.MemoryMiB))
	}
	return strings.Join(parts, "  ")
}

func (d Device) summary() string {
	fate := "passes through"
	switch {
	case d.Health == Gone:
		fate = "still listed until its pods end"
	case d.ShareOf != "":
		fate = "the same card as " + d.ShareOf
	case d.Withheld && d.Rule != nil:
		fate = fmt.Sprintf("rules[%d], withheld (see Problems)", *d.Rule)
	case d.Withheld:
		fate = "withheld (see Problems)"
	case d.Rule != nil && (len(d.Offers) == 0 || d.Offers[0].Kind == Retired):
		fate = fmt.Sprintf("hidden by rules[%d]", *d.Rule)
	case d.Rule != nil:
		fate = fmt.Sprintf("rules[%d]", *d.Rule)
	}
	state := d.Health
	if d.Cordoned {
		state += ", cordoned"
	}
	return fmt.Sprintf("%s, from %s, %s", state, d.Resource, fate)
}

// bar shows as empty or full only what is exactly so.
func bar(used, total int) string {
	const width = 12
	filled := width
	if used < total {
		filled = min((used*width+total-1)/total, width-1)
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}

func (o Offer) usage() string {
	text := fmt.Sprintf("%d/%d", o.Used, o.Slots)
	if o.UnitMiB > 0 {
		text += fmt.Sprintf(" x %d MiB", o.UnitMiB)
	}
	if o.Kind == Retired {
		text += ", retired"
	} else if o.Used+o.Free < o.Slots {
		text += fmt.Sprintf(", %d free", o.Free)
	}
	if terms := o.Terms(); terms != "" {
		text += ", " + terms
	}
	return text
}

// Terms gives an offer's limit, overuse and policy in a few words, and leaves out the defaults.
func (o Offer) Terms() string {
	var terms []string
	if o.LimitPercent > 0 {
		terms = append(terms, fmt.Sprintf("limit %d%% %s", o.LimitPercent, o.LimitHeldBy.phrase()))
	}
	if o.Overuse != "" {
		terms = append(terms, "overuse: "+o.Overuse)
	}
	if o.Policy != "" {
		terms = append(terms, o.Policy)
	}
	return strings.Join(terms, ", ")
}

func (o Offer) holders() string {
	var pods []string
	for _, p := range o.Pods {
		text := cmp.Or(p.Name, "(starting)")
		if p.Slots > 1 {
			text += fmt.Sprintf(" (%d)", p.Slots)
		}
		pods = append(pods, text)
	}
	return strings.Join(pods, ", ")
}
