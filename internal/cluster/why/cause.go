package why

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// Cause is what keeps a pod from a node. Its text is part of the product's interface.
type Cause string

// The causes, in the order in which they are shown.
const (
	refused       Cause = "refused"
	killed        Cause = "killed"
	terminating   Cause = "terminating"
	notACount     Cause = "not_a_count"
	unknownName   Cause = "unknown_name"
	hasRoom       Cause = "has_room"
	makingRoom    Cause = "making_room"
	reserved      Cause = "reserved"
	leftTaint     Cause = "left_taint"
	cordoned      Cause = "cordoned"
	faulty        Cause = "faulty"
	heldOtherwise Cause = "held_otherwise"
	fragmented    Cause = "fragmented"
	notDistinct   Cause = "not_distinct"
	full          Cause = "full"
	tooMany       Cause = "too_many"
	tooLarge      Cause = "too_large"
	needsClaim    Cause = "needs_claim"
	moving        Cause = "moving"
	holdsUnknown  Cause = "holds_unknown"
	withheld      Cause = "withheld"
	notAdvertised Cause = "not_advertised"
	stale         Cause = "stale"
	noSummary     Cause = "no_summary"
	otherPlugin   Cause = "other_plugin"
	excluded      Cause = "excluded"
	notOffered    Cause = "not_offered"
)

// The causes that keep a pod from being tried by the scheduler, or from being created.
const (
	gated        Cause = "gated"
	quotaGate    Cause = "quota_gate"
	noClaim      Cause = "no_claim"
	noTemplate   Cause = "no_template"
	policy       Cause = "policy"
	quota        Cause = "quota"
	limitRange   Cause = "limit_range"
	notCreated   Cause = "not_created"
	scaledToZero Cause = "scaled_to_zero"
	noNodes      Cause = "no_nodes"
	paused       Cause = "paused"
	suspended    Cause = "suspended"
	inOrder      Cause = "in_order"
	backingOff   Cause = "backing_off"
	finished     Cause = "finished"
	jobFailed    Cause = "failed"
	notDue       Cause = "not_due"
)

// meaning explains a cause that nodes can have.
type meaning struct {
	cause Cause
	// ours is set if the cause lies with share-proxy's cards.
	ours         bool
	message, fix string
}

var meanings = []meaning{
	{
		cause:   hasRoom,
		message: "The cards have room for the pod",
	},
	{
		cause:   makingRoom,
		ours:    true,
		message: "The node is kept for this pod",
		fix:     "Wait. If nothing drives the plan, an admin can finish it with kubectl share-proxy make-room and the pod's name.",
	},
	{
		cause:   reserved,
		ours:    true,
		message: "The node is kept for another waiting pod",
		fix:     "Wait until that pod has its room. Do not tolerate the taint.",
	},
	{
		cause:   leftTaint,
		ours:    true,
		message: "The node has the taint " + reservation.TaintKey + " of a plan that is overdue or damaged",
		fix:     "An admin can remove it with kubectl share-proxy make-room. Do not tolerate the taint.",
	},
	{
		cause:   cordoned,
		ours:    true,
		message: "The pod needs a card that is cordoned",
		fix:     "When the card is back in service, run kubectl share-proxy uncordon NODE CARD.",
	},
	{
		cause:   faulty,
		ours:    true,
		message: "The pod needs a card that is faulty",
		fix:     "Repair the card or restart the vendor's plugin; kubectl share-proxy status NODE has the details.",
	},
	{
		cause:   heldOtherwise,
		ours:    true,
		message: "The card is held by another kind of use",
		fix:     "Ask for the name that the card is used as, if that has free slots, or wait until its pods have ended.",
	},
	{
		cause:   fragmented,
		ours:    true,
		message: "There is enough memory in total, but on no single card",
		fix:     "Ask for no more than one card has free, or end pods until one card has enough; kubectl share-proxy status NODE names them.",
	},
	{
		cause:   notDistinct,
		ours:    true,
		message: "There are enough free slots, but on too few cards (requireDistinct)",
		fix:     "Ask for fewer, or wait until more cards have a free slot.",
	},
	{
		cause:   full,
		ours:    true,
		message: "Too few slots are free",
		fix:     "Wait for a pod to end, ask for less, or add slots with more cards or more replicas.",
	},
	{
		cause:   tooMany,
		ours:    true,
		message: "A container asks for more than maxPerContainer allows",
		fix:     "Lower the request, or raise maxPerContainer in the proxy's config.",
	},
	{
		cause:   tooLarge,
		ours:    true,
		message: "The request would not fit even if the node were empty",
		fix:     "Ask for less, or add a node with more or larger cards.",
	},
	{
		cause:   needsClaim,
		ours:    true,
		message: "This memory is offered through DRA, where a resource limit cannot ask for it",
		fix: "Use a claim with capacity.requests.memory. With share-proxy's controller and its policies, on Kubernetes 1.36 or later, " +
			"a new pod may ask for memory by name, and its limit becomes such a claim.",
	},
	{
		cause:   moving,
		ours:    true,
		message: "The name is moving between the device plugin API and DRA",
		fix: "It opens once the pods that hold it through the previous API have ended; kubectl share-proxy status NODE names them. " +
			"Before you end one, check that the new API can serve its replacement.",
	},
	{
		cause:   holdsUnknown,
		ours:    true,
		message: "The proxy offers nothing until it has read from the kubelet which slots pods hold",
		fix:     "See kubectl share-proxy status NODE.",
	},
	{
		cause:   withheld,
		ours:    true,
		message: "A problem on the node keeps devices from being offered",
		fix:     "kubectl share-proxy status NODE has the cause and the fix, under Problems.",
	},
	{
		cause:   notAdvertised,
		ours:    true,
		message: "The cards have room, but the Node's allocatable count does not show it",
		fix:     "Wait a few seconds. If it stays so, see kubectl share-proxy status NODE.",
	},
	{
		cause:   stale,
		ours:    true,
		message: "The proxy seems to be down, since its summary is stale",
		fix:     "Check the node, and the proxy's pod on it.",
	},
	{
		cause:   noSummary,
		message: "There is no complete summary, so only the Node's own counts are known",
		fix:     "See kubectl share-proxy status NODE. The proxy writes a summary under the current manifests.",
	},
	{
		cause:   otherPlugin,
		message: "Another plugin has this name there, and its use is not known",
	},
	{
		cause:   excluded,
		message: "The pod may not run there",
		fix:     "If it should, change the pod's nodeSelector, affinity, tolerations or requests. If the node is cordoned or down, put it back into service.",
	},
	{
		cause:   notOffered,
		message: "The name is not on offer",
	},
}

func meaningOf(cause Cause) meaning {
	return meanings[slices.IndexFunc(meanings, func(m meaning) bool { return m.cause == cause })]
}

func (m meaning) finding(resource string) Finding {
	return Finding{Cause: m.cause, Resource: resource, Message: m.message, Fix: m.fix}
}
