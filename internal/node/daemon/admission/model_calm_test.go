package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/node/core"
	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// modelFreeSlots is what a name lists of one card, apart from the held IDs.
type modelFreeSlots struct {
	offer modelOffer
	count int
	open  bool
}

// calm ends the faults of all three parties, waits for the lists to be what the model expects, and asks for what fits.
func (m *modelNode) calm(index int) {
	m.endFaults()
	p := m.proxy.Load()
	if p == nil {
		return
	}
	// Lists can look right while the last echo of a fault is still on its way, such as a
	// registration that is about to be replaced. That can cost a pod, but not three in a row.
	var refused error
	for range 3 {
		if m.watch == nil {
			m.passPodThrough()
		}
		var free map[string]int
		m.await("the lists do not come right", func(fakekubelet.State) error {
			pods, s := m.livePods()
			snap := p.Snapshot()
			free = modelFree(s)
			for _, err := range []error{m.unconnected(snap, s), m.wrongHolds(snap, pods), m.wrongLists(s, pods)} {
				if err != nil {
					return err
				}
			}
			for name, n := range snap.Admittable {
				if healthy := len(s.Resources[name].Healthy); n != healthy {
					return fmt.Errorf("the scheduler is told of %d of %s, not %d", n, name, healthy)
				}
			}
			return nil
		})
		for name := range free {
			if free[name] -= m.kubelet.Stranded(name); free[name] <= 0 {
				delete(free, name)
			}
		}
		if len(free) == 0 || m.err() != nil {
			return
		}
		name := slices.Sorted(maps.Keys(free))[index%len(free)]
		if modelIsStrict(name) {
			free[name] = 1
		}
		if m.setting.packed && free[modelMemory] > 0 && index%3 > 0 {
			if refused = m.probePacking(modelMemory, free[modelMemory], index%3 == 1); refused == nil {
				return
			}
			m.tally.add("probed packing in vain")
			continue
		}
		pod := fakekubelet.NewPod(m.podName(), name, free[name])
		m.enqueue(func() { refused = m.admit(pod) })
		if m.drain(); refused == nil {
			m.tally.add("probed")
			m.must(m.kubelet.Delete(pod.Name))
			return
		}
		m.tally.add("probed in vain")
	}
	m.must(fmt.Errorf("a request that fits is refused or misplaced: %w", refused))
}

// endFaults leaves only the spoilt cards, which are part of what the lists must get right.
func (m *modelNode) endFaults() {
	m.endFault(modelProxyRestart) // first, since its end can begin other faults
	for _, name := range append(slices.Sorted(maps.Keys(m.faults)), "partial List") {
		if !strings.HasPrefix(name, modelCardFault) {
			m.endFault(name)
		}
	}
	m.drain()
}

// passPodThrough runs a pod without devices. Without the Pod watch, only the next pod shows that an
// admission failed, or makes an old kubelet give up the pod that it admitted last.
func (m *modelNode) passPodThrough() {
	m.catchUp() // a call from a kubelet that has died is over once its name is registered again
	m.pollNow()
	pod := fakekubelet.Pod{Name: m.podName()}
	m.enqueue(func() { m.must(m.admit(pod)) })
	m.drain()
	m.pollNow()
	m.must(m.kubelet.Delete(pod.Name))
}

func (m *modelNode) wrongHolds(snap core.Snapshot, pods map[string]modelPod) error {
	for _, u := range snap.Plan.Occupancy() {
		var got, want []string
		for _, h := range u.Holds {
			got = append(got, h.Name+"="+h.ID)
		}
		for _, h := range modelHoldsOn(u.ID, modelHoldsOf(pods)) {
			want = append(want, h.String())
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			return fmt.Errorf("the proxy takes %v for held on %s, but pods have %v; its notes are %q", got, u.ID, want, m.proxy.Load().Notes())
		}
	}
	return nil
}

func (m *modelNode) wrongLists(s fakekubelet.State, pods map[string]modelPod) error {
	holds := modelHoldsOf(pods)
	free, needed := m.expectFree(holds), map[string]bool{}
	for name := range free {
		needed[name] = true
	}
	for _, pod := range pods {
		for _, h := range pod.holds {
			// Only the proxy that granted a card can know that it is ours once the vendor has dropped it.
			c, _ := modelCardOf(h.card)
			_, present := m.listed(c)
			needed[h.name] = needed[h.name] || present || pod.proxy == m.proxy.Load()
		}
	}
	for name, must := range needed {
		if must && !s.Resources[name].Connected {
			return fmt.Errorf("%s is not registered", name)
		}
	}
	for name, r := range s.Resources {
		if _, may := needed[name]; name == neighbourName {
			continue
		} else if r.Connected && !may {
			return fmt.Errorf("%s is registered, though neither offered nor held", name)
		} else if r.Connected {
			held := slices.DeleteFunc(slices.Clone(holds), func(h modelHold) bool { return h.name != name })
			judge := m.wrongList
			if m.setting.packed && modelIsMemory(name) && len(free[name]) > 0 {
				judge = m.wrongPackedList
			}
			if err := judge(r, held, free[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

// pluginOffers returns what the device plugin API offers of a card. A name or a card that is leaving
// DRA waits until its retired devices have left the slices.
func (m *modelNode) pluginOffers(c modelCard) []modelOffer {
	var published []fakedra.Device
	if m.platform.cluster != nil {
		published = m.platform.cluster.Pool().Devices
	}
	return slices.DeleteFunc(m.setting.offers(c), func(o modelOffer) bool {
		return o.viaDRA || slices.ContainsFunc(published, func(d fakedra.Device) bool {
			on, _ := modelCardOf(d.ID)
			return d.Offer == o.name || on.hardware() == c.hardware()
		})
	})
}

// expectFree returns the free slots by name and card.
func (m *modelNode) expectFree(holds []modelHold) map[string]map[string]modelFreeSlots {
	free := map[string]map[string]modelFreeSlots{}
	for _, c := range modelCards {
		healthy, present := m.listed(c)
		if !present {
			continue
		}
		for _, o := range m.pluginOffers(c) {
			slots, beside := modelFreeSlots{o, o.slots, healthy}, modelHoldsBeside(c, holds)
			for _, h := range beside {
				if h.name == o.name && h.card == c.id || o.kind != modelShare && o.tolerates(c, h) {
					slots.count = max(0, slots.count-1)
				}
				slots.open = slots.open && o.tolerates(c, h)
			}
			if o.kind == modelSlice && !slices.ContainsFunc(beside, func(h modelHold) bool { return h.kind != modelSlice }) {
				slots.count = max(0, o.cardGiB-modelSlicedGiB(beside)) / o.unitGiB
			}
			if free[o.name] == nil {
				free[o.name] = map[string]modelFreeSlots{}
			}
			free[o.name][c.id] = slots
		}
	}
	return free
}

// withoutHeld checks that the held IDs are listed with their cards' health, and returns the other IDs.
func (m *modelNode) withoutHeld(r fakekubelet.Resource, held []modelHold) (free []string, _ error) {
	listed := slices.Concat(r.Healthy, r.Unhealthy)
	// A packed ID can be on two cards.
	sound, unsure := map[string]bool{}, map[string]bool{}
	for _, h := range held {
		if !slices.Contains(listed, h.id) {
			return nil, fmt.Errorf("%v is held, but not listed", h)
		}
		c, _ := modelCardOf(h.card)
		healthy, _ := m.listed(c)
		before, met := sound[h.id]
		sound[h.id] = healthy && (before || !met)
		// A vendor that came back with nothing at all cannot be told from one that is still looking.
		unsure[h.id] = unsure[h.id] || len(m.vendors[c.vendor].State().Resources[c.resource].Devices) == 0
	}
	for i, id := range listed {
		if healthy, isHeld := sound[id]; !isHeld {
			free = append(free, id)
		} else if !unsure[id] && healthy != (i < len(r.Healthy)) {
			return nil, fmt.Errorf("the held %s does not have its card's health", id)
		}
	}
	return free, nil
}

func (m *modelNode) wrongList(r fakekubelet.Resource, held []modelHold, free map[string]modelFreeSlots) error {
	for _, id := range slices.Concat(r.Healthy, r.Unhealthy) {
		c, named := modelCardOf(id)
		if _, present := m.listed(c); named && present && !slices.Equal(r.Topology[id], c.numa) {
			return fmt.Errorf("%s is on NUMA nodes %v, not %v", id, r.Topology[id], c.numa)
		}
	}
	freeIDs, err := m.withoutHeld(r, held)
	if err != nil {
		return err
	}
	listed, healthy := map[string]int{}, map[string]int{}
	for _, id := range freeIDs {
		c, _ := modelCardOf(id)
		if slots, ok := free[c.id]; !ok || (id == c.id) != (slots.offer.kind == modelExclusive || slots.offer.kind == modelShare) {
			return fmt.Errorf("%s is listed, though neither offered nor held", id)
		}
		if listed[c.id]++; slices.Contains(r.Healthy, id) {
			healthy[c.id]++
		}
	}
	emptiest := 0
	for card, slots := range free {
		want := 0
		if slots.open && slots.offer.kind == modelUnit {
			emptiest = max(emptiest, slots.count)
			want = healthy[card]
		} else if slots.open {
			want = slots.count
		}
		if listed[card] != slots.count || healthy[card] != want {
			return fmt.Errorf("%s has %d free slots of which %d are healthy, not %d and %d", card, listed[card], healthy[card], slots.count, want)
		}
	}
	if emptiest > 0 && !slices.Equal(slices.Collect(maps.Values(healthy)), []int{emptiest}) {
		return fmt.Errorf("the healthy free units are %v, not the %d of the emptiest card", healthy, emptiest)
	}
	return nil
}
