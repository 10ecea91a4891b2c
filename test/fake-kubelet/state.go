package fakekubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// State is the kubelet at one moment, and later events do not change it. Treat
// its ID slices and topology as read-only: snapshots share them, so that taking
// one costs the same with 8 IDs as with 50,000. Counters run across restarts.
type State struct {
	Running bool
	// Resources has every name that ever registered.
	Resources map[string]Resource
	// Pods has the live pods by name, one that is being admitted included.
	Pods map[string]PodState
	// Finished has the pods that have ended but still exist.
	Finished map[string]PodState
	// Checkpoints counts the writes of the checkpoint.
	Checkpoints int
	// ListCalls counts PodResources List calls, and ListAnswers those that succeeded.
	ListCalls, ListAnswers int
	// CheckpointErr is why the latest write of the checkpoint failed, if it did.
	CheckpointErr error
}

// Resource is the kubelet's view of one name.
type Resource struct {
	// Connected reports whether a plugin would get this name's Allocate calls.
	// Its first list comes later.
	Connected bool
	// Endpoint is the socket name in the latest registration with this run of the kubelet.
	Endpoint string
	// PreStartRequired and PreferenceAvailable are the options that the plugin answered with.
	PreStartRequired, PreferenceAvailable bool
	// Healthy and Unhealthy are sorted. Allocatable is the first, capacity is both.
	Healthy, Unhealthy []string
	// Topology gives the NUMA nodes of each ID that has any.
	Topology map[string][]int64
	// Registrations counts successful Register calls, and Lists the messages received.
	Registrations, Lists int
	// Streams is the number of open ListAndWatch streams.
	Streams int
	// StreamErr is why a stream last ended, unless the kubelet's own stop ended it.
	StreamErr error
}

// PodState is a live pod.
type PodState struct {
	Namespace, UID string
	Admitting      bool
	// Containers starts with the init containers.
	Containers []ContainerState
}

// ContainerState is a container of a live pod.
type ContainerState struct {
	Name string
	Kind Kind
	// Limits is its request.
	Limits map[string]int
	// IDs holds the container's sorted IDs, by resource.
	IDs map[string][]string
}

// IDs returns the sorted IDs of a resource that any container of the pod has.
func (p PodState) IDs(resource string) []string {
	var ids []string
	for _, c := range p.Containers {
		ids = append(ids, c.IDs[resource]...)
	}
	return sortedSet(ids)
}

// State returns a snapshot.
func (k *Kubelet) State() State {
	state, _ := k.snapshot()
	return state
}

// Wait returns once done is true of the state. It asks at once and after each
// change, though it can miss a state that does not last. When ctx ends first,
// the error shows the last state. done may call the kubelet's methods.
func (k *Kubelet) Wait(ctx context.Context, done func(State) bool) error {
	for {
		state, changed := k.snapshot()
		if done(state) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("wait for the kubelet: %w; last state:\n%s", ctx.Err(), state)
		}
	}
}

func (k *Kubelet) notify() {
	close(k.changed)
	k.changed = make(chan struct{})
}

func (k *Kubelet) snapshot() (State, <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := State{
		Running:       k.run != nil,
		Resources:     make(map[string]Resource, len(k.resources)),
		Pods:          make(map[string]PodState, len(k.pods)),
		Finished:      make(map[string]PodState, len(k.finished)),
		Checkpoints:   k.checkpoints,
		ListCalls:     k.podResources.calls,
		ListAnswers:   k.podResources.answers,
		CheckpointErr: k.checkpointErr,
	}
	for name, res := range k.resources {
		r := Resource{
			Connected:     res.connected(),
			Registrations: res.registrations,
			Lists:         res.lists,
			Streams:       res.streams,
			StreamErr:     res.streamErr,
		}
		if c := res.plugin; c != nil {
			r.Endpoint = c.endpoint
			r.PreStartRequired = c.options.GetPreStartRequired()
			r.PreferenceAvailable = c.options.GetGetPreferredAllocationAvailable()
		}
		if l := res.list; l != nil {
			r.Healthy, r.Unhealthy, r.Topology = l.healthy, l.unhealthy, l.numa
		}
		s.Resources[name] = r
	}
	for name, p := range k.pods {
		s.Pods[name] = k.stateOf(p)
	}
	for name, p := range k.finished {
		s.Finished[name] = k.stateOf(p)
	}
	return s, k.changed
}

func (k *Kubelet) stateOf(p *pod) PodState {
	state := PodState{Namespace: p.namespace, UID: p.uid, Admitting: p.admitting}
	for _, c := range p.containers {
		ids := map[string][]string{}
		for _, a := range k.books.of(p.uid, c.name) {
			ids[a.resource] = a.ids
		}
		state.Containers = append(state.Containers, ContainerState{Name: c.name, Kind: c.kind, Limits: c.limits, IDs: ids})
	}
	return state
}

// String gives a line to each resource and container, and cuts long lists short.
func (s State) String() string {
	const maxPods = 20
	lines := []string{fmt.Sprintf("running=%t, %d pods, %d List calls", s.Running, len(s.Pods), s.ListCalls)}
	if s.CheckpointErr != nil {
		lines = append(lines, s.CheckpointErr.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(s.Resources)) {
		r := s.Resources[name]
		line := fmt.Sprintf("%s: %s, %d registrations, %d lists", name, r, r.Registrations, r.Lists)
		if r.StreamErr != nil {
			line += fmt.Sprintf(", last stream ended with %q", r.StreamErr)
		}
		lines = append(lines, line)
	}
	for i, name := range slices.Sorted(maps.Keys(s.Pods)) {
		if i == maxPods {
			lines = append(lines, fmt.Sprintf("and %d more pods", len(s.Pods)-i))
			break
		}
		for _, c := range s.Pods[name].Containers {
			line := fmt.Sprintf("pod %s, container %s:", name, c.Name)
			for _, resource := range slices.Sorted(maps.Keys(c.IDs)) {
				line += fmt.Sprintf(" %s=%s", resource, brief(c.IDs[resource]))
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// String gives the connection and the devices on one line.
func (r Resource) String() string {
	connection := "disconnected"
	if r.Connected {
		connection = "connected at " + r.Endpoint
	}
	return fmt.Sprintf("%s, %d healthy %s, %d unhealthy %s",
		connection, len(r.Healthy), brief(r.Healthy), len(r.Unhealthy), brief(r.Unhealthy))
}

func brief(ids []string) string {
	const maxIDs = 8
	if len(ids) > maxIDs {
		return fmt.Sprintf("[%s and %d more]", strings.Join(ids[:maxIDs], " "), len(ids)-maxIDs)
	}
	return fmt.Sprint(ids)
}
