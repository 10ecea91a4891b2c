//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// client makes the two calls of an admission over the kubelet's own connection, without the
// kubelet's bookkeeping, which would add the same to every plugin and so flatter the ratios.
type client struct {
	plugin pluginapi.DevicePluginClient
	free   []string
	rng    *rand.Rand
}

// newClient first admits that many pods for good, which PodResources then shows.
func newClient(r *rig, pods int) (*client, error) {
	free := slices.Clone(r.kubelet.State().Resources[resource].Healthy)
	for i := range pods {
		pod, err := r.kubelet.Admit(r.ctx, fakekubelet.NewPod(fmt.Sprint("resident-", i), resource, 1))
		if err != nil {
			return nil, err
		}
		free = slices.DeleteFunc(free, func(id string) bool { return slices.Contains(pod.Containers[0].IDs[resource], id) })
	}
	plugin, err := r.kubelet.Client(resource)
	return &client{plugin: plugin, free: free, rng: rand.New(rand.NewPCG(1, 1))}, err
}

// admit times one admission. The pod of the one before has ended, so its ID is on offer again.
func (c *client) admit(ctx context.Context) (time.Duration, error) {
	// The kubelet takes the IDs from a map, so no plugin can count on their order.
	c.rng.Shuffle(len(c.free), func(i, j int) { c.free[i], c.free[j] = c.free[j], c.free[i] })
	begun := time.Now()
	preferred, err := c.plugin.GetPreferredAllocation(ctx, &pluginapi.PreferredAllocationRequest{
		ContainerRequests: []*pluginapi.ContainerPreferredAllocationRequest{{AvailableDeviceIDs: c.free, AllocationSize: 1}},
	})
	if err != nil {
		return 0, fmt.Errorf("ask for a preference: %w", err)
	}
	if len(preferred.ContainerResponses) != 1 || len(preferred.ContainerResponses[0].DeviceIDs) != 1 {
		return 0, fmt.Errorf("the preference is %v, want one ID", preferred)
	}
	id := preferred.ContainerResponses[0].DeviceIDs[0]
	granted, err := c.plugin.Allocate(ctx, &pluginapi.AllocateRequest{
		ContainerRequests: []*pluginapi.ContainerAllocateRequest{{DevicesIds: []string{id}}},
	})
	took := time.Since(begun)
	switch {
	case err != nil:
		return 0, fmt.Errorf("allocate %s: %w", id, err)
	case !slices.Contains(c.free, id):
		return 0, fmt.Errorf("the preferred ID %s was not on offer", id)
	}
	return took, checkGrant(id, granted)
}

func checkGrant(id string, granted *pluginapi.AllocateResponse) error {
	if len(granted.ContainerResponses) != 1 || granted.ContainerResponses[0].Envs["NVIDIA_VISIBLE_DEVICES"] != cardOf(id) {
		return fmt.Errorf("the reply for %s is %v, which does not name its card", id, granted)
	}
	return nil
}

// interleave times admissions on each rig in turn, so that the machine's moods fall on all alike.
func interleave(rigs []*rig, s settings) ([]samples, error) {
	clients, err := newClients(rigs, s.pods)
	if err != nil {
		return nil, err
	}
	// Long lists get fewer rounds, so that each size takes about as long.
	return timeAdmissions(rigs, clients, max(min(s.rounds, s.rounds*800/rigs[0].ids), 1), 0)
}

func newClients(rigs []*rig, pods int) (_ []*client, err error) {
	clients := make([]*client, len(rigs))
	for i, r := range rigs {
		if clients[i], err = newClient(r, pods); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// timeAdmissions goes on until both the rounds and the time are over.
// The order rotates, and reverses after each full turn, so that no rig always follows the same one.
func timeAdmissions(rigs []*rig, clients []*client, rounds int, atLeast time.Duration) ([]samples, error) {
	warmUp := rounds/10 + 3
	times := make([]samples, len(rigs))
	for round, begun := 0, time.Now(); round < warmUp+rounds || time.Since(begun) < atLeast; round++ {
		for step := range rigs {
			i := (round + step) % len(rigs)
			if round/len(rigs)%2 == 1 {
				i = len(rigs) - 1 - i
			}
			took, err := clients[i].admit(rigs[i].ctx)
			if err != nil {
				return nil, rigs[i].explain(err)
			}
			if round >= warmUp {
				times[i] = append(times[i], took)
			}
		}
	}
	return times, nil
}
