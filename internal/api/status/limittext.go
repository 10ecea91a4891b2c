package status

import (
	"fmt"
	"slices"
	"strings"
)

// phrase follows the size of a limit.
func (h HeldBy) phrase() string {
	switch h {
	case HeldByNone:
		return "not held"
	case HeldByPending:
		return "pending"
	}
	return "by " + string(h)
}

func (l PodLimit) text() string { return fmt.Sprintf("limit %d MiB %s", l.LimitMiB, l.HeldBy.phrase()) }

// limitReasons gives each reason once, after the offers and pods that have it. A reason is long, and mostly the same on all cards.
func limitReasons(devices []Device) (lines []string) {
	var reasons []string
	names := map[string][]string{} // by reason
	add := func(name, reason string) {
		if reason == "" || slices.Contains(names[reason], name) {
			return
		}
		if names[reason] == nil {
			reasons = append(reasons, reason)
		}
		names[reason] = append(names[reason], name)
	}
	for _, d := range devices {
		for _, o := range d.Offers {
			add(o.Name, o.LimitReason)
		}
		if d.Usage != nil {
			for _, l := range d.Usage.Limits {
				add(l.Name, l.Reason)
			}
		}
	}
	for _, reason := range reasons {
		lines = append(lines, strings.Join(names[reason], ", ")+": "+reason)
	}
	return lines
}
