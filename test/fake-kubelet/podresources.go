package fakekubelet

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
)

type podResourcesState struct {
	outage, rateLimited bool
	justStarted         bool
	knownPods           []string // while justStarted
	calls, answers      int
}

// SetOutage makes PodResources List fail with Unavailable, or work again.
// Like the other two switches, it stays as set across restarts.
func (k *Kubelet) SetOutage(on bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.podResources.outage = on
}

// SetRateLimited makes PodResources List fail with ResourceExhausted, as when
// other clients have used up the shared limit, or work again.
func (k *Kubelet) SetRateLimited(on bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.podResources.rateLimited = on
}

// SetJustStarted enters or leaves the time in which a kubelet is still loading
// its pods. In it, PodResources List shows only the pods named in known, though
// others are running, and neither List nor an allocation frees dead pods' IDs.
func (k *Kubelet) SetJustStarted(on bool, known ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.podResources.justStarted, k.podResources.knownPods = on, slices.Clone(known)
}

type podResourcesServer struct {
	podresourcesapi.UnimplementedPodResourcesListerServer
	k *Kubelet
}

// List frees the IDs of dead pods and then reports the live ones.
func (s *podResourcesServer) List(context.Context, *podresourcesapi.ListPodResourcesRequest) (*podresourcesapi.ListPodResourcesResponse, error) {
	k := s.k
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.notify()
	state := &k.podResources
	state.calls++
	switch {
	case state.outage:
		return nil, status.Error(codes.Unavailable, "PodResources is out of service")
	case state.rateLimited:
		return nil, status.Error(codes.ResourceExhausted, "PodResources is over its rate limit")
	}
	state.answers++
	k.collect()

	response := &podresourcesapi.ListPodResourcesResponse{}
	listed := maps.Clone(k.pods)
	if k.opts.KeepsLastPod {
		maps.Copy(listed, k.finished)
	}
	for _, name := range shuffled(k.listRNG, slices.Sorted(maps.Keys(listed))) {
		if state.justStarted && !slices.Contains(state.knownPods, name) {
			continue
		}
		p := listed[name]
		entry := &podresourcesapi.PodResources{Name: p.name, Namespace: p.namespace}
		for _, c := range p.containers {
			if c.kind != Init {
				devices := shuffled(k.listRNG, containerDevices(k.books.of(p.uid, c.name)))
				entry.Containers = append(entry.Containers, &podresourcesapi.ContainerResources{Name: c.name, Devices: devices})
			}
		}
		response.PodResources = append(response.PodResources, entry)
	}
	return response, nil
}

// containerDevices returns one entry for each ID on each of its NUMA nodes.
func containerDevices(allocations []*allocation) (devices []*podresourcesapi.ContainerDevices) {
	for _, a := range allocations {
		for _, node := range slices.Sorted(maps.Keys(a.byNUMA)) {
			for _, id := range a.byNUMA[node] {
				d := &podresourcesapi.ContainerDevices{ResourceName: a.resource, DeviceIds: []string{id}}
				if node != noNUMA {
					d.Topology = &podresourcesapi.TopologyInfo{Nodes: []*podresourcesapi.NUMANode{{ID: node}}}
				}
				devices = append(devices, d)
			}
		}
	}
	return devices
}
