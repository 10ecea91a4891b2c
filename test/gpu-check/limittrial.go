//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

const (
	// limitMiB has room for any card's context and for allocatedMiB.
	limitMiB = 2048
	// roomMiB is what the child would have in all if the limit did not hold. On a fuller card a refusal proves nothing.
	roomMiB = 2 * limitMiB
)

// tryLimits has a child allocate below and above a limit, on one card of each model that the proxy would limit.
func tryLimits(ctx context.Context, seen observation, n node, s settings) result {
	const name = "limit trial"
	kinds := kindsOf(seen, n)
	maps.DeleteFunc(kinds, func(uuid, _ string) bool { return !seen.ours.ByID[uuid].DriverLimits })
	if len(kinds) == 0 {
		return result{verdict: skip, name: name, summary: "no card could be limited"}
	}
	if err := checkController(s.cgroupDir); err != nil {
		return result{verdict: skip, name: name, summary: err.Error()}
	}
	uuids, err := devicesToTry(ctx, kinds, s.patience)
	if err != nil {
		return failed(name, err)
	}
	var outcomes []outcome
	for _, uuid := range uuids {
		t := limitTrial{uuid: uuid}
		t.err = t.run(ctx, s)
		outcomes = append(outcomes, judgeLimitTrial(t))
	}
	confirmed := fmt.Sprintf("a limit of %d MiB reads back, a child is charged what it takes, and CUDA refuses it more", limitMiB)
	return judgeDevices(name, confirmed, outcomes)
}

// limitTrial is what was seen of one child under a limit.
type limitTrial struct {
	uuid string
	// opened is from the child with its context, and filled from after its allocation below the limit.
	opened, filled charge
	// totalMiB is the card's size as the child saw it, or 0.
	totalMiB int64
	// refusal is CUDA's answer to the allocation above the limit, and freeMiB is what the card had free after that.
	refusal *cudaFailure
	freeMiB int64
	// err ended the trial early.
	err error
	// leftover says why its cgroup is still there.
	leftover error
}

// charge is the child's memory, by the driver's two accounts.
type charge struct {
	limit driverLimit
	// listed is nil if the list of processes does not have the child.
	listed *meter.Use
}

// driverLimit is what NVML says of one cgroup on one card.
type driverLimit struct {
	hardBytes    uint64
	chargedBytes int64
}

var errNoRoom = fmt.Errorf("the card has less than %d MiB free, so a refusal would prove nothing; come back when it has room", roomMiB)

func (t *limitTrial) run(ctx context.Context, s settings) error {
	w := watcher{uuid: t.uuid, since: time.Now(), patience: s.patience}
	defer w.close(ctx)
	free, err := w.freeMiB(ctx)
	if err != nil {
		return err
	}
	if free < roomMiB {
		return errNoRoom
	}

	group, err := makeCgroup(s.cgroupDir)
	if err != nil {
		return err
	}
	// An interrupt too must wait for the child's end, since a cgroup with a process cannot be removed.
	cleanUp := context.WithoutCancel(ctx)
	defer func() { t.leftover = group.remove(cleanUp) }()
	_, err = within(ctx, s.patience, func() (struct{}, error) { return struct{}{}, setLimit(t.uuid, group.dir, limitMiB) })
	if err != nil {
		return fmt.Errorf("set a limit: %w", err)
	}
	child, err := startAllocator(t.uuid, s.patience)
	if err != nil {
		return fmt.Errorf("start a child: %w", err)
	}
	defer child.close(cleanUp)
	if err := group.add(child.pid()); err != nil {
		return err
	}
	return t.allocate(ctx, w, group, child)
}

// allocate has the child make its context, and then allocate below the limit and above it.
func (t *limitTrial) allocate(ctx context.Context, w watcher, group ownCgroup, child *allocator) (err error) {
	// The list can lag, so the charge is read after it. It serves only for comparison, so it may fail.
	measure := func(settled func(*meter.Use) bool) (c charge, err error) {
		r, _ := w.readUntil(ctx, lag, func(r meter.Reading) bool { return settled(useOf(r, child.pid())) })
		c.listed = useOf(r, child.pid())
		c.limit, err = within(ctx, w.patience, func() (driverLimit, error) { return readLimit(t.uuid, group.dir) })
		if err != nil {
			err = fmt.Errorf("the limit does not read back: %w", err)
		}
		return c, err
	}

	t.totalMiB, err = child.allocate(ctx, order{MiB: warmUpMiB})
	if err != nil {
		return belowLimit(err, "a context")
	}
	t.opened, err = measure(func(use *meter.Use) bool { return use != nil })
	if err != nil {
		return err
	}
	if _, err := child.allocate(ctx, order{MiB: allocatedMiB}); err != nil {
		return belowLimit(err, fmt.Sprint(allocatedMiB, " MiB"))
	}
	t.filled, err = measure(func(use *meter.Use) bool { return use == nil || use.NoFigure || grewByAllocation(t.opened.listed, use) })
	if err != nil {
		return err
	}
	// Alone this would just fit, so a refusal also shows that allocations add up.
	_, err = child.allocate(ctx, order{MiB: limitMiB})
	if err != nil && !errors.As(err, &t.refusal) {
		return fmt.Errorf("above the limit, %w", err)
	}
	t.freeMiB, err = w.freeMiB(ctx)
	return err
}

// belowLimit replaces the usual advice on running out of memory, since the card is known to have had room.
func belowLimit(err error, what string) error {
	if f, ok := errors.AsType[*cudaFailure](err); ok && f.Code == outOfMemory {
		return fmt.Errorf("CUDA refuses %s below the limit of %d MiB; unless the card has just filled up, report this output", what, limitMiB)
	}
	return err
}
