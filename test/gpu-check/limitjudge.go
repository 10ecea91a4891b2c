//go:build linux

package main

import (
	"errors"
	"fmt"

	nodeusage "github.com/share-proxy/share-proxy/internal/node/usage"
)

// judgeLimitTrial fails a trial that has left its cgroup behind, whatever it showed.
func judgeLimitTrial(t limitTrial) outcome {
	o := outcome{uuid: t.uuid}
	switch {
	case errors.Is(t.err, errNoRoom):
		o.verdict = skip
		o.reason = t.err.Error()
	case t.err != nil:
		o.verdict, o.reason = judgeEarlyEnd(t.err)
	default:
		o.verdict, o.reason = judgeLimit(t)
		o.details = describeLimit(t)
	}
	if t.leftover != nil {
		o.verdict = fail
		o.reason = t.leftover.Error() + "\n" + o.reason
	}
	return o
}

func judgeLimit(t limitTrial) (_ verdict, reason string) {
	const advice = "do not rely on memoryLimit alone with this driver, and report this output"
	grown := t.filled.limit.chargedBytes - t.opened.limit.chargedBytes
	switch {
	case t.filled.limit.hardBytes != limitMiB<<20:
		return fail, fmt.Sprintf("a limit of %d bytes reads back as %d; %s", int64(limitMiB<<20), t.filled.limit.hardBytes, advice)
	case t.refusal == nil:
		return fail, fmt.Sprintf("the child got %d MiB under a limit of %d; %s", warmUpMiB+allocatedMiB+limitMiB, limitMiB, advice)
	case t.refusal.Code != outOfMemory:
		return fail, fmt.Sprintf("above the limit, %s in place of out of memory; %s", t.refusal.Text, advice)
	case !isAllocation(grown):
		return fail, fmt.Sprintf("the child took %d MiB, but its charge changed by %+d; %s", allocatedMiB, grown>>20, advice)
	case t.unchargedMiB() > nodeusage.UnchargedMiB:
		return fail, fmt.Sprintf("%d MiB of one process are not charged, and above %d for a pod the proxy says that the driver "+
			"does not hold its limit; %s", t.unchargedMiB(), nodeusage.UnchargedMiB, advice)
	case t.freeMiB < limitMiB+slackMiB:
		return skip, fmt.Sprintf("the card had only %d MiB free after the refusal, so that proves nothing; try again", t.freeMiB)
	}
	return pass, ""
}

func describeLimit(t limitTrial) []string {
	total := "CUDA does not tell the child the card's size"
	switch {
	case t.totalMiB == limitMiB:
		total = "the child sees the limit as the card's size"
	case t.totalMiB > 0:
		total = fmt.Sprintf("the child sees a card of %d MiB, which is not the limit", t.totalMiB)
	}
	return []string{
		fmt.Sprintf("the limit reads back as %d MiB", t.filled.limit.hardBytes>>20),
		fmt.Sprintf("with a context and %d MiB: %s", warmUpMiB, t.opened),
		fmt.Sprintf("with %d MiB more: %s", allocatedMiB, t.filled),
		describeContext(t.opened),
		describeProcesses(t),
		total,
	}
}

func (c charge) hasFigure() bool { return c.listed != nil && !c.listed.NoFigure }

// unchargedMiB is worked out as the proxy does it, which takes a missing figure for 0.
func (c charge) unchargedMiB() int64 {
	if !c.hasFigure() {
		return 0
	}
	return max(c.listed.Bytes>>20-c.limit.chargedBytes>>20, 0)
}

func (t limitTrial) unchargedMiB() int64 {
	return max(t.opened.unchargedMiB(), t.filled.unchargedMiB())
}

// describeProcesses says how many processes like the child fit into what the proxy lets a pod have uncharged.
func describeProcesses(t limitTrial) string {
	uncharged := t.unchargedMiB()
	switch {
	case !t.opened.hasFigure() && !t.filled.hasFigure():
		return "without a figure in the list, the proxy believes the limit of a pod with any number of such processes"
	case uncharged == 0:
		return "all is charged, so the proxy believes the limit of a pod with any number of such processes"
	}
	return fmt.Sprintf("such processes that a pod can have before the proxy stops believing its limit: %d (%d MiB uncharged each, of %d allowed)",
		nodeusage.UnchargedMiB/uncharged, uncharged, nodeusage.UnchargedMiB)
}

func (c charge) String() string {
	listed := "no figure"
	if c.hasFigure() {
		listed = fmt.Sprint(c.listed.Bytes>>20, " MiB")
	}
	return fmt.Sprintf("%d MiB charged, %s in the list of processes", c.limit.chargedBytes>>20, listed)
}

// describeContext says how much of the CUDA context counts against the limit.
func describeContext(opened charge) string {
	charged := max(opened.limit.chargedBytes>>20-warmUpMiB, 0)
	if !opened.hasFigure() {
		return fmt.Sprintf("%d MiB are charged for the context, whose size is unknown", charged)
	}
	size := max(opened.listed.Bytes>>20-warmUpMiB, 0)
	extent := "partly charged"
	switch {
	case charged >= size-slackMiB:
		extent = "charged"
	case charged <= slackMiB:
		extent = "not charged"
	}
	return fmt.Sprintf("the context is %s: %d of its %d MiB", extent, charged, size)
}
