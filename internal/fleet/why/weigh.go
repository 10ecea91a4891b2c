package why

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file weighs what the Nodes show against what the scheduler says.

// shortage matches the parts of "0/9 nodes are available: 2 Insufficient cpu, 7 cannot allocate all claims.".
var shortage = regexp.MustCompile(`(\d+) (?:Insufficient (\S+?)|cannot allocate all claims)[,.](?: |$)`)

// shortNodes returns on how many nodes the scheduler has found too few of the devices that are asked
// for, and whether it failed on claims.
func shortNodes(message string, asks []ask) (count int, claimsFailed bool) {
	message, _, _ = strings.Cut(message, "preemption:")
	var byName, byClaims int
	for _, m := range shortage.FindAllStringSubmatch(message, -1) {
		if n, _ := strconv.Atoi(m[1]); m[2] == "" {
			byClaims = n
		} else if slices.ContainsFunc(asks, func(a ask) bool { return a.name == m[2] }) {
			byName = max(byName, n) // a node that lacks two names is counted for each
		}
	}
	return byName + byClaims, byClaims > 0
}

// weigh blames the cards only if no node that the pod may use has room on them. Lacking is the number
// of those nodes that are not known to have room. Unjudged says that a claim has conditions, or was not read.
func (r *Report) weigh(asks []ask, lacking int, unjudged bool) {
	has := func(causes ...Cause) bool {
		return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(causes, f.Cause) })
	}
	short, claimsFailed := shortNodes(r.Scheduler, asks)
	blocked := slices.ContainsFunc(meanings, func(m meaning) bool { return m.ours && has(m.cause) })
	// The Nodes do not show whether these have room, unless the scheduler found none anywhere.
	unseenRoom := has(otherPlugin, noSummary) && short < lacking
	nowhere := len(r.Findings) > 0 && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause != notOffered })
	switch {
	case blocked && !has(hasRoom) && unseenRoom:
		r.conclude(Unknown, "The cards that share-proxy describes have no room. Other nodes may have, and be short of something else.")
	case blocked && !has(hasRoom):
		r.conclude(Ours, "No node has room for it on its cards.")
	case nowhere:
		r.conclude(Ours, "No node offers all that it asks for, in the way that it asks. "+
			"kubectl share-proxy status shows the names of each; a claim needs a rule with via: dra.")
	case has(noSummary) && !has(hasRoom) && !unseenRoom:
		r.conclude(Unknown, "The scheduler finds too few devices, and without a summary the Nodes do not show why.")
	case unjudged && claimsFailed:
		r.conclude(Unknown, "The scheduler cannot allocate its claims, for a reason that the Nodes do not show.")
	case has(hasRoom) && short > lacking:
		r.conclude(Unknown, "The scheduler found no room where the summaries show some. They lag by up to 5 s and judge each request alone. "+
			"If it stays so, see kubectl share-proxy status NODE for a problem, such as a missing DeviceClass.")
	case len(r.Findings) == 0 && !unjudged:
		r.conclude(Other, notOurs+" It asks for nothing that share-proxy offers.")
	default:
		r.conclude(Other, notOurs)
	}
}
