package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/cluster/nodes"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// attention returns a sentence for each thing that an admin should know about a node.
func attention(n nodes.Node) []string {
	s := n.Summary
	lines := []string{}
	note := func(applies bool, format string, args ...any) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	if n.State != nodes.Current {
		note(true, "the summary is %s: %s", n.State, n.Reason)
		note(len(n.Cordon) > 0, "the cordon has %.200s", term.Some(n.Cordon, 4))
		return lines
	}
	see := "see kubectl share-proxy status " + n.Name
	if n.NoGPU() {
		note(n.FailingContainer != "", "it has %s, and the container %s keeps failing there, which stops a rolling update; "+
			"give the install a node selector", noGPU, n.FailingContainer)
	} else {
		note(n.Unschedulable != "", "it takes no new pod, and is left out of the totals: %s", n.Unschedulable)
		note(n.RunsOlderConfig(), "%s", olderConfig(n))
	}
	for _, move := range moves(s) {
		note(true, "%s, and is left out of the totals until its old pods have ended; %s", move, see)
	}
	for _, card := range s.Cards {
		marks := marksOf(card)
		note(len(marks) > 0, "card %s is %s", nodes.Label(card), strings.Join(marks, " and "))
		note(card.Overused, "card %s is overused, so its pods can run out of memory; %s", nodes.Label(card), see)
		note(card.LimitNotHeld, "card %s has a pod whose memory limit nothing holds; %s", nodes.Label(card), see)
	}
	unseen := slices.DeleteFunc(slices.Clone(n.Cordon), func(entry string) bool { return slices.Contains(s.Cordon, entry) })
	note(len(unseen) > 0, "the cordon has %.200s, which the summary does not confirm yet", term.Some(unseen, 4))
	note(len(s.UnknownCordon) > 0, "the cordon has %.200s, which names no card; remove it with uncordon", term.Some(s.UnknownCordon, 4))
	note(s.HoldsUnknown, "nothing is on offer until the proxy has read from the kubelet which slots pods hold")
	note(s.Omitted > 0, "the summary and these figures leave out %s", term.Count(s.Omitted, "device"))
	note(s.Problems > 0, "the proxy reports %s; %s", term.Count(s.Problems, "problem"), see)
	return lines
}

// olderConfig says what to expect of a node that runs one. A refused config is among the proxy's problems.
func olderConfig(n nodes.Node) string {
	source := n.ConfigSource
	text := fmt.Sprintf("it runs the config %s, and the ConfigMap %s/%s has %s; the kubelet takes about a minute to deliver it",
		n.Summary.ConfigRevision, source.Namespace, source.Name, n.ConfigMapRevision)
	if n.Summary.Problems > 0 {
		return text + ", or the proxy has refused it"
	}
	return text
}

// moves has a phrase for each name that is moving.
func moves(s summary.Node) (phrases []string) {
	frontEnds := map[string]string{summary.ViaDRA: "DRA", summary.DevicePlugin: "the device plugin API"}
	for _, card := range s.Cards {
		for _, o := range card.Offers {
			if o.Via == summary.ViaMoving {
				phrases = append(phrases, o.Name+" is moving to "+cmp.Or(frontEnds[o.MovingTo], "the other front end"))
			}
		}
	}
	slices.Sort(phrases)
	return slices.Compact(phrases)
}

// marksOf says what keeps new pods off a card.
func marksOf(card summary.Card) (marks []string) {
	switch card.Fault {
	case "":
	case summary.VendorAway:
		marks = append(marks, "waiting for the vendor's plugin")
	default:
		marks = append(marks, "faulty ("+card.Fault+")")
	}
	if card.Cordoned {
		marks = append(marks, "cordoned")
	}
	if card.Withheld {
		marks = append(marks, "withheld")
	}
	return marks
}
