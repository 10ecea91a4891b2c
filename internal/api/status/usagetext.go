package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

func usageLine(c *CardUsage) string {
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
func usageRows(c *CardUsage, row func(cells ...string)) {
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

func killLines(kills []Kill) (lines []string) {
	for _, k := range kills {
		lines = append(lines, fmt.Sprintf("%s %s: %q (PID %d), with %d MiB of %s in use and %d booked",
			k.Time.UTC().Format(time.RFC3339), k.Pod, k.Command, k.PID, k.UsedMiB, k.Device, k.BookedMiB))
	}
	return lines
}
