package holds

import (
	"context"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/internal/node/core"
)

// FindContainer returns the pod of the container that has exactly these IDs, and what it was granted.
// There are several grants if an init container passed the IDs on, and those of packed IDs can differ in their card.
// The kubelet names no pod in PreStartContainer, but by then its checkpoint does. Afterwards the core
// has all that the checkpoint shows of that pod.
func (t *Tracker) FindContainer(ctx context.Context, name string, ids []string) (podUID string, _ []core.Allocation, _ error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	file, _, err := t.readCheckpoint()
	if err != nil {
		return "", nil, err
	}
	return file.findContainer(name, slices.Sorted(slices.Values(ids)))
}

// findContainer takes sorted IDs.
func (c checkpoint) findContainer(name string, ids []string) (podUID string, found []core.Allocation, _ error) {
	for uid, allocations := range c {
		for _, a := range allocations {
			if a.Name != name || !slices.Equal(a.IDs, ids) {
				continue
			}
			if podUID != "" && podUID != uid {
				return "", nil, fmt.Errorf("the kubelet's checkpoint has its slots for two pods, %s and %s", podUID, uid)
			}
			podUID = uid
			found = append(found, a.Allocation)
		}
	}
	if podUID == "" {
		return "", nil, fmt.Errorf("the kubelet's checkpoint has no container with its slots of %s", name)
	}
	return podUID, found, nil
}
