package enforce

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file decides which borrower of a card, if any, loses a process under overuse: reclaim.

// recall is the decision to take one loan back.
type recall struct {
	loan *overuse
	// shortage is that of the pod which needs the memory.
	shortage shortage
	// unordered is set if there was a choice of borrowers, and not all their priorities were known.
	unordered bool
}

// chooseRecall takes a card's loans and the verdicts on its holders, as of the reading that began at that time.
// Freeing is set while a process that was killed is still on the card.
//
// Without a recall it may give a reason. That is so if a pod seems short, and yet every borrower is spared.
func chooseRecall(loans []*overuse, shortages []shortage, at time.Time, freeing bool) (_ *recall, spared string) {
	certain := slices.DeleteFunc(slices.Clone(loans), func(o *overuse) bool { return o.victim == nil })
	for _, s := range shortages {
		switch {
		case s.lackMiB() == 0:
		case freeing:
			return nil, "a process that was killed still has its memory"
		case s.doubt != "":
			spared = cmp.Or(spared, s.doubt)
		case !s.isConfirmed(at) || len(certain) == 0:
		case !wouldHelp(certain, s):
			spared = cmp.Or(spared, "that would not give the pod that is short its memory, most of which is not on loan")
		default:
			unknown := slices.ContainsFunc(certain, func(o *overuse) bool { return o.priority() == nil })
			return &recall{loan: firstToGo(certain), shortage: s, unordered: unknown && len(certain) > 1}, ""
		}
	}
	return nil, spared
}

// wouldHelp reports whether taking all the loans back would end a shortage. For a pod that is at work it is
// enough that they are most of what it lacks, or a display on the card would shield every borrower.
func wouldHelp(loans []*overuse, s shortage) bool {
	var lentMiB, freedMiB int64
	for _, o := range loans {
		lentMiB += o.loanMiB()
		freedMiB += o.recallableMiB()
	}
	return freedMiB >= s.lackMiB() || (s.working && 2*lentMiB > s.lackMiB())
}

// firstToGo returns the borrower with the lowest priority, then an idle one, then the one furthest above its booking.
// A priority that is not known is neither above nor below any other.
func firstToGo(loans []*overuse) *overuse {
	lowest := slices.DeleteFunc(slices.Clone(loans), func(o *overuse) bool { return slices.ContainsFunc(loans, o.outranks) })
	idle := slices.DeleteFunc(slices.Clone(lowest), func(o *overuse) bool { return !o.card.IsIdle(o.victim.Pod) })
	if len(idle) > 0 {
		lowest = idle
	}
	return slices.MaxFunc(lowest, func(a, b *overuse) int {
		return cmp.Or(
			cmp.Compare(a.loanMiB(), b.loanMiB()),
			cmp.Compare(a.victim.Process.Start, b.victim.Process.Start),
			cmp.Compare(a.victim.PID, b.victim.PID),
		)
	})
}

// priority is that of the pod which would lose a process, or nil if it is not known.
func (o *overuse) priority() *int32 { return o.account.Member(o.victim.Pod).Priority }

func (o *overuse) outranks(other *overuse) bool {
	return o.priority() != nil && other.priority() != nil && *o.priority() > *other.priority()
}

func (o *overuse) loanMiB() int64 { return o.usedMiB - o.account.Booked.MiB() }

// recallableMiB is what a borrower frees if it loses its largest processes until it is within its booking.
func (o *overuse) recallableMiB() int64 {
	left := slices.Clone(o.confirmed)
	slices.SortFunc(left, func(a, b usage.User) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for left.LeastMiB() > o.account.Booked.MiB() {
		left = left[1:]
	}
	return o.confirmed.LeastMiB() - left.LeastMiB()
}
