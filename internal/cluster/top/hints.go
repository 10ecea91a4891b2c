package top

import (
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// This file says why a result is empty, or has gaps.

// census counts the GPU pods, and those of which something is not known.
type census struct{ pods, unannotated, unmeasured, unknownActivity int }

func takeCensus(pods []Pod) census {
	c := census{pods: len(pods)}
	for _, p := range pods {
		if p.Unknown != nil && p.Unknown.Cause == missing {
			c.unannotated++
		}
		if slices.ContainsFunc(p.Cards, func(card Card) bool { return card.UsedMiB == nil }) {
			c.unmeasured++
		}
		if p.Activity == unknownActivity {
			c.unknownActivity++
		}
	}
	return c
}

func (o Options) hints(c census) (lines []string) {
	if o.Idle != nil && c.unknownActivity > 0 {
		lines = append(lines, fmt.Sprintf("Left out %s whose activity is unknown.", term.Count(c.unknownActivity, "pod")))
	}
	if c.unannotated > 0 {
		lines = append(lines, fmt.Sprintf("The annotation %s is missing on %s with a GPU or a claim. "+
			"The component pod-status (chart: podStatus.enabled) may be off, or the claim may be another driver's.",
			podstatus.Annotation, term.Count(c.unannotated, "running pod")))
	}
	if c.unmeasured > 0 {
		lines = append(lines, fmt.Sprintf("The use of %s is unknown. "+
			"It shows about a minute after a pod or its node's proxy has started, if the component usage (chart: usage.enabled) is on.",
			term.Count(c.unmeasured, "pod")))
	}
	return lines
}

func (o Options) whyEmpty(l *listing, found census) string {
	switch {
	case found.pods > 0:
		return fmt.Sprintf("Found %s %s, and none that is reported idle for %s.", term.Count(found.pods, "GPU pod"), o.scope(), age(*o.Idle))
	case l.seen == 0:
		return fmt.Sprintf("Found no pod %s.", o.scope())
	}
	text := fmt.Sprintf("Found %s %s, and none that is known to hold a GPU.", term.Count(l.seen, "pod"), o.scope())
	if l.finished > 0 {
		text += fmt.Sprintf(" Finished pods (%d) are left out.", l.finished)
	}
	if l.waiting > 0 {
		text += fmt.Sprintf(" For those that ask for one and do not run yet (%d), see kubectl share-proxy why.", l.waiting)
	}
	if len(l.undecided) > 0 {
		text += fmt.Sprintf(" If %s is a GPU, the component pod-status (chart: podStatus.enabled) may be off.", slices.Min(l.undecided[0].names))
	}
	return text
}

func (o Options) scope() string {
	text := "in any namespace"
	if o.Namespace != "" {
		text = "in the namespace " + o.Namespace
	}
	if o.Selector != "" {
		text += " with the labels " + o.Selector
	}
	return text
}

func (o Options) neededRight() string {
	if o.Namespace == "" {
		return "top -A needs the right to list pods in all namespaces; name one of yours with -n"
	}
	return fmt.Sprintf("top needs the right to list pods in the namespace %s, which the role view gives; ask for that, or name another with -n", o.Namespace)
}
