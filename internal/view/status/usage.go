package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/usage"
)

// AddUsage puts each card's figures on the first of its devices.
func (r *Report) AddUsage(measured usage.Report) {
	byDevice := map[[2]string]*usage.Card{}
	for i, c := range measured.Cards {
		byDevice[[2]string{c.Resource, c.ID}] = &measured.Cards[i]
	}
	for i, d := range r.Devices {
		r.Devices[i].Usage = byDevice[[2]string{d.Resource, d.ID}]
	}
	r.Kills = measured.Kills
	r.AddProblems(measured.Problems()...)
}

func usageLine(c *usage.Card) string {
	var parts []string
	if c.UsedMiB != nil {
		parts = append(parts, fmt.Sprintf("%d MiB in use", *c.UsedMiB))
	}
	if c.BookedMiB != nil {
		parts = append(parts, fmt.Sprintf("%d MiB booked", *c.BookedMiB))
	}
	if c.Busy != nil {
		parts = append(parts, fmt.Sprintf("%d%% busy", *c.Busy))
	}
	return cmp.Or(strings.Join(parts, ", "), "no figures")
}

// usageRows gives a row for each pod and each other user of a card.
func usageRows(c *usage.Card, row func(cells ...string)) {
	for _, p := range c.Pods {
		memory := mibText(p.UsedMiB)
		if p.BookedMiB != nil {
			memory += fmt.Sprintf(" of %d", *p.BookedMiB)
		}
		if p.SharedBy > 0 {
			memory += fmt.Sprintf(" for %d pods", p.SharedBy)
		}
		var activity, remark string
		if p.Busy != nil && *p.Busy > 0 {
			activity = fmt.Sprintf("%d%% busy", *p.Busy)
		} else if p.IdleSeconds != nil {
			activity = fmt.Sprint("idle for ", time.Duration(*p.IdleSeconds)*time.Second)
		}
		if p.Over {
			remark = "over its booking"
		}
		if p.Spared != "" {
			remark += ", not killed: " + p.Spared
		}
		row("    "+p.Name, memory, activity, remark)
	}
	for _, u := range c.Unbooked {
		name := cmp.Or(u.Pod, "(ended processes)")
		if u.Command != "" {
			name = "(host) " + u.Command
		}
		row("    "+name, mibText(u.UsedMiB), "", "unbooked")
	}
	if c.UnattributedMiB != nil && *c.UnattributedMiB > 0 {
		row("    (no process)", mibText(c.UnattributedMiB), "", "not attributed")
	}
}

func mibText(mib *int64) string {
	if mib == nil {
		return "? MiB"
	}
	return fmt.Sprintf("%d MiB", *mib)
}

func killLines(kills []usage.Kill) (lines []string) {
	for _, k := range kills {
		lines = append(lines, fmt.Sprintf("%s %s: %q (PID %d), with %d MiB of %s in use and %d booked",
			k.Time.UTC().Format(time.RFC3339), k.Pod, k.Command, k.PID, k.UsedMiB, k.Device, k.BookedMiB))
	}
	return lines
}
