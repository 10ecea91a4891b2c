package room

import (
	"cmp"
	"math"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
)

// cost is the harm of some evictions. Each field counts before all that follow it.
type cost struct {
	// These three count pods by their ground.
	preempted, reclaimed, moved int64
	memoryMiB                   int64
	// priorities adds up the pods', counted from the lowest that can be.
	priorities int64
}

// unaffordable is above any plan's cost.
var unaffordable = cost{preempted: math.MaxInt64}

func costOf(t *tenant, ground reservation.Ground) cost {
	c := cost{memoryMiB: t.bookedMiB(), priorities: int64(t.Priority) - math.MinInt32}
	switch ground {
	case reservation.Move:
		c.moved = 1
	case reservation.Idle:
		c.reclaimed = 1
	default:
		c.preempted = 1
	}
	return c
}

func (c cost) plus(other cost) cost {
	return cost{
		preempted:  c.preempted + other.preempted,
		reclaimed:  c.reclaimed + other.reclaimed,
		moved:      c.moved + other.moved,
		memoryMiB:  c.memoryMiB + other.memoryMiB,
		priorities: c.priorities + other.priorities,
	}
}

func (c cost) compare(other cost) int {
	return cmp.Or(c.compareGrounds(other), cmp.Compare(c.memoryMiB, other.memoryMiB), cmp.Compare(c.priorities, other.priorities))
}

func (c cost) compareGrounds(other cost) int {
	return cmp.Or(cmp.Compare(c.preempted, other.preempted), cmp.Compare(c.reclaimed, other.reclaimed), cmp.Compare(c.moved, other.moved))
}

func (c cost) below(other cost) bool { return c.compare(other) < 0 }
