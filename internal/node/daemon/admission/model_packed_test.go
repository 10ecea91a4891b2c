package admission

import (
	"fmt"
	"math"
	"slices"
	"strings"

	pluginapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

func modelIsPacked(id string) bool { return strings.HasPrefix(id, "share-proxy::") }

// cardBehind returns the card of one of a container's IDs. For a packed ID, that is the one which the vendor's reply gives.
func (m *modelNode) cardBehind(id string, reply *pluginapi.ContainerAllocateResponse) (modelCard, bool) {
	if !modelIsPacked(id) {
		return modelCardOf(id)
	}
	for _, c := range modelCards {
		if m.wrongCards([]modelCard{c}, reply.Envs, modelDeviceNodes(reply)) == nil {
			return c, true
		}
	}
	return modelCard{}, false
}

func modelDeviceNodes(reply *pluginapi.ContainerAllocateResponse) (nodes []string) {
	for _, d := range reply.Devices {
		nodes = append(nodes, d.HostPath)
	}
	return nodes
}

// mixPolicies gives out a unit of memory under each policy. By chance alone, the two would seldom meet on a card.
func (m *modelNode) mixPolicies(a modelArgs) {
	for range 2 {
		next := m.setting
		next.rules[0].memory, next.packed = modelMemory, !next.packed
		m.change(next)
		m.catchUp()
		if free := modelFree(m.kubelet.State())[modelMemory]; free > 0 {
			pod := fakekubelet.NewPod(m.podName(), modelMemory, 1)
			m.enqueue(func() { _ = m.admit(pod) })
			m.drain()
		}
	}
	m.calm(a.index)
}

// outgrowInit admits a small pod, and then one whose main container needs all that is free, unseen by the Pod watch.
// By chance alone, a container would seldom be too large for the card of its init container.
func (m *modelNode) outgrowInit(modelArgs) {
	next := m.setting
	next.rules[0].memory, next.rules[1].memory, next.packed = modelMemory, modelMemory, true
	m.change(next)
	m.spoilWatch(0, watchDown)
	for _, withInit := range []bool{false, true} {
		m.catchUp()
		pod := fakekubelet.NewPod(m.podName(), modelMemory, 1)
		if withInit {
			pod = modelPodWithInit(pod.Name, modelMemory, max(1, modelFree(m.kubelet.State())[modelMemory]))
		}
		if modelFree(m.kubelet.State())[modelMemory] > 0 {
			m.enqueue(func() { _ = m.admit(pod) })
		}
	}
	m.drain()
}

// modelPodWithInit has an init container of one unit.
func modelPodWithInit(podName, name string, units int) fakekubelet.Pod {
	pod := fakekubelet.NewPod(podName, name, units)
	pod.InitContainers = []fakekubelet.Container{{Limits: map[string]int{name: 1}}}
	return pod
}

// wrongPackedList is wrongList for a name that lists its free units as packed IDs.
func (m *modelNode) wrongPackedList(r fakekubelet.Resource, held []modelHold, free map[string]modelFreeSlots) error {
	freeIDs, err := m.withoutHeld(r, held)
	if err != nil {
		return err
	}
	var total, emptiest, healthy int
	for _, slots := range free {
		if total += slots.count; slots.open {
			emptiest = max(emptiest, slots.count)
		}
	}
	for _, id := range freeIDs {
		if !modelIsPacked(id) {
			return fmt.Errorf("%s is free, but names a card", id)
		} else if slices.Contains(r.Healthy, id) {
			healthy++
		}
	}
	for id, nodes := range r.Topology {
		if len(nodes) > 0 {
			return fmt.Errorf("%s is on the NUMA nodes %v", id, nodes)
		}
	}
	if len(freeIDs) != total || healthy != emptiest {
		return fmt.Errorf("%d units are free and %d of them healthy, not %d and %d", len(freeIDs), healthy, total, emptiest)
	}
	return nil
}

// probePacking admits a pod whose later container needs all that the scheduler sees, or else a pod of one unit,
// which must get the fullest card. The node must be calm.
func (m *modelNode) probePacking(name string, units int, withInit bool) (refused error) {
	before, _ := m.livePods()
	free := m.expectFree(modelHoldsOf(before))[name]
	pod := fakekubelet.NewPod(m.podName(), name, 1)
	if withInit {
		pod = modelPodWithInit(pod.Name, name, units)
	}
	m.enqueue(func() { refused = m.admit(pod) })
	if m.drain(); refused != nil {
		return refused
	}
	after, _ := m.livePods()
	got := after[pod.Name].holds
	m.must(m.kubelet.Delete(pod.Name))
	if m.err() != nil {
		return nil
	}
	if withInit {
		if m.watch != nil && len(got) > units {
			return fmt.Errorf("the Pod watch shows the pod, but its containers are on different cards: %v", got)
		}
		m.tally.add("probed packing with an init container")
		return nil
	}
	// Any card that is in use is fuller than an empty one.
	emptiness := func(slots modelFreeSlots) int {
		switch {
		case !slots.open || slots.count == 0:
			return math.MaxInt
		case slots.count == slots.offer.slots:
			return 1000 + slots.count
		}
		return slots.count
	}
	for _, slots := range free {
		if emptiness(slots) < emptiness(free[got[0].card]) {
			return fmt.Errorf("it got %s, which is not the fullest of %v", got[0].card, free)
		}
	}
	m.tally.add("probed packing")
	return nil
}
