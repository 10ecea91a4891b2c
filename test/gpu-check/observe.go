//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
)

// observation is one read by the proxy's code, between two by nvidia-smi.
type observation struct {
	ours   facts.Inventory
	ourErr error

	before, after []smiCard
	migs          []migDevice
	smiErr        error
}

// observe tries again if the memory figures differ, because a busy card's use can rise and fall
// again between nvidia-smi's two reads. A real difference shows every time.
func observe(ctx context.Context, patience time.Duration, tree cgroup.Tree) (seen observation) {
	const tries = 3
	tool := smi{patience: patience, fields: queryFields}
	for range tries {
		seen = observation{}
		seen.before, seen.smiErr = tool.cards(ctx)
		seen.ours, seen.ourErr = readOurs(ctx, patience, tree)
		if seen.smiErr == nil {
			seen.after, seen.smiErr = tool.cards(ctx)
		}
		if seen.ourErr != nil || seen.smiErr != nil {
			return seen
		}
		if judgeMemory(seen).verdict != fail {
			break
		}
	}
	seen.migs, seen.smiErr = tool.migDevices(ctx)
	return seen
}

func readOurs(ctx context.Context, patience time.Duration, tree cgroup.Tree) (facts.Inventory, error) {
	inventory, err := readNVML(ctx, patience, tree)
	switch {
	case errors.Is(err, facts.ErrNoLibrary):
		err = fmt.Errorf("%w; install NVIDIA's driver, or add the library's directory to LD_LIBRARY_PATH", err)
	case err != nil:
		err = fmt.Errorf("%w; check with nvidia-smi that the driver is loaded and works", err)
	case len(inventory.Cards) == 0:
		err = errors.New("the driver shows no GPU that answers; in a container, pass one in")
	}
	return inventory, err
}

func readNVML(ctx context.Context, patience time.Duration, tree cgroup.Tree) (facts.Inventory, error) {
	inventory, err := within(ctx, patience, func() (facts.Inventory, error) { return facts.ReadNVML(tree) })
	if err != nil {
		err = fmt.Errorf("read NVML: %w", err)
	}
	return inventory, err
}
