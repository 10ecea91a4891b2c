package why

import "slices"

// This file weighs what the Nodes show against what the scheduler says.

// weigh blames the cards only if no node that the pod may use has room on them. Lacking is the number
// of those nodes that are not known to have room. Unjudged says that a claim has conditions, or was not read.
func (r *Report) weigh(short shortage, lacking int, unjudged bool) {
	blocked := slices.ContainsFunc(meanings, func(m meaning) bool { return m.ours && r.has(m.cause) })
	// The Nodes do not show whether these have room, unless the scheduler found none anywhere.
	unseenRoom := r.has(otherPlugin, noSummary) && short.nodes < lacking
	nowhere := len(r.Findings) > 0 && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause != notOffered })
	switch {
	case blocked && !r.has(hasRoom) && unseenRoom:
		r.conclude(Unknown, "The cards that share-proxy describes have no room. Other nodes may have, and be short of something else.")
	case blocked && !r.has(hasRoom):
		r.conclude(Ours, "No node has room for it on its cards.")
	case nowhere:
		r.conclude(Ours, "No node offers all that it asks for, in the way that it asks. "+
			"kubectl share-proxy status shows the names of each; a claim needs a rule with via: dra.")
	case r.has(noSummary) && !r.has(hasRoom) && !unseenRoom:
		r.conclude(Unknown, "The scheduler finds too few devices, and without a summary the Nodes do not show why.")
	case unjudged && short.claimsFailed:
		r.conclude(Unknown, "The scheduler cannot allocate its claims, for a reason that the Nodes do not show.")
	case r.has(hasRoom) && short.nodes > lacking:
		r.conclude(Unknown, "The scheduler found no room where the summaries show some. "+
			"They lag by up to 5 s and judge each request alone. "+
			"If it stays so, see kubectl share-proxy status NODE for a problem, such as a missing DeviceClass.")
	case len(r.Findings) == 0 && !unjudged:
		r.conclude(Other, notOurs+" It asks for nothing that share-proxy offers.")
	default:
		r.conclude(Other, notOurs)
	}
}
