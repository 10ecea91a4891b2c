package status

import (
	"cmp"
	"fmt"
	"slices"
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

// usageRows gives a row for each pod and each other user of a card. Without --usage it has only the pods with a limit.
func usageRows(c *CardUsage, row func(cells ...string)) {
	limits := slices.Clone(c.Limits) // those that no row has yet
	for _, p := range c.Pods {
		memory := p.memory()
		if i := slices.IndexFunc(limits, func(l PodLimit) bool { return l.Name == p.Name }); i >= 0 {
			memory += ", " + limits[i].text()
			limits = slices.Delete(limits, i, i+1)
		}
		row("    "+p.Name, memory, p.activity(), p.remark())
	}
	for _, l := range limits {
		row("    "+l.Name, l.text(), "", "")
	}
	for _, u := range c.OnlyUnbooked() {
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

func (p PodUsage) memory() string {
	text := mibText(p.UsedMiB)
	if p.BookedMiB != nil {
		text += fmt.Sprintf(" of %d", *p.BookedMiB)
	}
	if p.SharedBy > 0 {
		text += fmt.Sprintf(" for %d pods", p.SharedBy)
	}
	return text
}

func (p PodUsage) activity() string {
	switch {
	case p.Busy != nil && *p.Busy > 0:
		return fmt.Sprintf("%d%% busy", *p.Busy)
	case p.IdleSeconds != nil:
		return fmt.Sprint("idle for ", time.Duration(*p.IdleSeconds)*time.Second)
	}
	return ""
}

func (p PodUsage) remark() string {
	var parts []string
	if p.LoanMiB > 0 {
		parts = append(parts, fmt.Sprintf("%d MiB on loan", p.LoanMiB))
	} else if p.Over {
		parts = append(parts, "over its booking")
	}
	if p.Spared != "" {
		parts = append(parts, "not killed: "+p.Spared)
	}
	return strings.Join(parts, ", ")
}

func mibText(mib *int64) string {
	if mib == nil {
		return "? MiB"
	}
	return fmt.Sprintf("%d MiB", *mib)
}

// causeTexts end the line of a kill.
var causeTexts = map[KillCause]string{
	CauseBooking: ": it was over its booking",
	CauseLimit:   ": it was over its limit",
	CauseLoan:    ": another pod needed its loan",
	CauseNotHeld: ": it does not hold that card",
}

func killLines(kills []Kill) (lines []string) {
	for _, k := range kills {
		lines = append(lines, fmt.Sprintf("%s %s: %q (PID %d), with %d MiB of %s in use and %d booked%s",
			k.Time.UTC().Format(time.RFC3339), k.Pod, k.Command, k.PID, k.UsedMiB, k.Device, k.BookedMiB, causeTexts[k.Cause]))
	}
	return lines
}
