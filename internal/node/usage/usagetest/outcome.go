package usagetest

import (
	"fmt"
	"strings"
)

// This file has what a test can see of the outcome.

// Shown puts the first card's pods and other users on one line.
func (n *Node) Shown() string {
	text := func(figure *int64) string {
		if figure == nil {
			return "?"
		}
		return fmt.Sprint(*figure)
	}
	var parts []string
	for _, c := range n.Monitor.Latest().Cards[:min(1, len(n.Monitor.Latest().Cards))] {
		for _, p := range c.Pods {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", p.Name, text(p.UsedMiB), text(p.BookedMiB), p.Spared)))
		}
		for _, u := range c.OnlyUnbooked() {
			parts = append(parts, fmt.Sprintf("unbooked(%s%s) %s", u.Pod, u.Command, text(u.UsedMiB)))
		}
	}
	return strings.Join(parts, "; ")
}

// ExpectShown waits for a reading, and compares [Node.Shown].
func (n *Node) ExpectShown(want string) {
	n.Helper()
	n.After(EveryHeld)
	if n.Shown() != want {
		n.Fatalf("the first card is\n%s\nwant\n%s", n.Shown(), want)
	}
}

// Problems returns the core's problems, one a line.
func (n *Node) Problems() string { return strings.Join(n.Snapshot().Problems, "\n") }

// OverusedCards returns those of the core's problems that are about an overused card.
func (n *Node) OverusedCards() (problems []string) {
	for _, problem := range n.Snapshot().Problems {
		if strings.HasPrefix(problem, "device ") {
			problems = append(problems, problem)
		}
	}
	return problems
}

// SetChangingProblem is the core's, and keeps the count in OveruseChanges.
func (n *Node) SetChangingProblem(subject string, err error) {
	updated := n.Snapshot().Updated
	n.Core.SetChangingProblem(subject, err)
	select {
	case <-updated:
		n.Change(func() { n.OveruseChanges++ })
	default:
	}
}
