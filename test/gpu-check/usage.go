//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// lag is how long NVML may take to show a change, if the proxy is to act on it within seconds.
const lag = 3 * time.Second

// checkUsage has a child take memory on one device of each kind, and watches it with the proxy's meter.
func checkUsage(ctx context.Context, seen observation, n node, s settings) result {
	if s.skipUsage {
		return result{skip, "usage", "-skip-usage is set", nil}
	}
	uuids, err := devicesToTry(ctx, kindsOf(seen, n), s.patience)
	if err != nil {
		return failed("usage", err)
	}
	var outcomes []outcome
	for _, uuid := range uuids {
		t := trial{uuid: uuid}
		t.err = t.run(ctx, s.patience)
		outcomes = append(outcomes, judgeTrial(t))
	}
	return judgeUsage(outcomes)
}

func devicesToTry(ctx context.Context, kinds map[string]string, patience time.Duration) ([]string, error) {
	var query meter.Query
	for uuid := range kinds {
		query.UUIDs = append(query.UUIDs, device.DriverID(uuid))
	}
	readings, err := readUsage(ctx, patience, query)
	return emptiestOfEachKind(kinds, readings), err
}

// kindsOf gives each device its card's product name, and its MIG profile if it has one.
func kindsOf(seen observation, n node) map[string]string {
	kinds := map[string]string{}
	for _, card := range seen.ours.Cards {
		for _, uuid := range n.uuids() {
			if f := seen.ours.ByID[uuid]; uuid == card.UUID || f.Parent == card.UUID {
				kinds[uuid] = strings.TrimSpace(card.Name + " " + f.MIGProfile)
			}
		}
	}
	return kinds
}

// emptiestOfEachKind picks the devices on which the check is least in the way.
func emptiestOfEachKind(kinds map[string]string, readings meter.Readings) []string {
	free := func(uuid string) int64 { return freeMiB(readings[device.DriverID(uuid)]) }
	best := map[string]string{}
	for _, uuid := range slices.Sorted(maps.Keys(kinds)) {
		if other, has := best[kinds[uuid]]; !has || free(uuid) > free(other) {
			best[kinds[uuid]] = uuid
		}
	}
	return slices.Sorted(maps.Values(best))
}

// trial is what the meter read of one device over the life of one child.
type trial struct {
	uuid string
	pid  int
	// These are from before the child, with its context, with its allocation, and after its end.
	before, opened, filled, after meter.Reading
	// err ended the trial early. A kill that fails does not, so that the figures are still judged.
	err, killErr error
	// leftAfter counts from the kill to the reading after.
	leftAfter time.Duration
}

// run goes on if the child is not listed, since the later readings help to tell why.
func (t *trial) run(ctx context.Context, patience time.Duration) (err error) {
	w := watcher{uuid: t.uuid, since: time.Now(), patience: patience}
	defer w.close(ctx)
	listed := func(r meter.Reading) bool { return useOf(r, t.pid) != nil }

	if t.before, err = w.readUntil(ctx, 0, listed); err != nil {
		return err
	}
	child, err := startAllocator(t.uuid, patience)
	if err != nil {
		return fmt.Errorf("start a child: %w", err)
	}
	defer child.close(ctx)
	t.pid = child.pid()
	if _, err := child.allocate(ctx, order{MiB: warmUpMiB}); err != nil {
		return err
	}
	if t.opened, err = w.readUntil(ctx, lag, listed); err != nil {
		return err
	}
	w.since = time.Now()
	if _, err := child.allocate(ctx, order{MiB: allocatedMiB, Work: workTime}); err != nil {
		return err
	}
	t.filled, err = w.readUntil(ctx, lag, func(r meter.Reading) bool {
		use := useOf(r, t.pid)
		return use == nil || use.NoFigure || grewByAllocation(useOf(t.opened, t.pid), use)
	})
	if err != nil {
		return err
	}
	killedAt := time.Now()
	if t.killErr = child.kill(ctx); t.killErr != nil {
		return nil
	}
	t.after, err = w.readUntil(ctx, patience, func(r meter.Reading) bool { return !listed(r) })
	t.leftAfter = time.Since(killedAt)
	return err
}
