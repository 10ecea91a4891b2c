package trace

import (
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Each card is offered whole, and in 100 units of memory. All the trace's fractions are whole hundredths.
const (
	whole        = "nvidia.com/gpu"
	memory       = "nvidia.com/gpu-memory"
	unitsPerCard = 100
	unitMiB      = 1024
)

// pod is movable, and has a ReplicaSet of its own.
type pod struct {
	size
	name, owner string
	holds       []replicas.Hold
	cardIDs     []string
	// seen is what the planner knows of it.
	seen *inventory.Pod
}

// ask returns a count of 0 for a pod without a card.
func (p *pod) ask() (name string, count int) {
	if p.shares() {
		return memory, int((p.milliCard*unitsPerCard + 999) / 1000)
	}
	return whole, int(p.cards)
}

// node is a kubelet with the proxy's placement.
type node struct {
	size
	name string
	pods []*pod
	plan *replicas.Plan
	// free has what the scheduler takes to be free, and available the IDs behind that.
	free      size
	available map[string][]string
	// reservation is its annotation while it is tainted.
	reservation *reservation.Reservation
	// seen is what the planner knows of it, or nil after a change.
	seen *inventory.Node
}

func newNode(name string, s size, rules []config.Rule) *node {
	var devices []rename.Device
	for card := range s.cards {
		devices = append(devices, rename.Device{Resource: whole, ID: fmt.Sprintf("GPU-%s-%d", name, card), Facts: rename.Facts{MemoryMiB: unitsPerCard * unitMiB}})
	}
	n := &node{size: s, name: name, plan: replicas.New(rename.Assign(rules, nil, devices))}
	n.update()
	return n
}

func (n *node) update() {
	var holds []replicas.Hold
	held := map[string]bool{}
	n.free = n.size
	n.free.milliCard = n.milliCards()
	for _, p := range n.pods {
		n.free.milliCPU -= p.milliCPU
		n.free.memoryMiB -= p.memoryMiB
		n.free.milliCard -= p.milliCards()
		for _, h := range p.holds {
			holds = append(holds, h)
			held[h.ID] = true
		}
	}
	n.plan = n.plan.WithHolds(holds)
	n.available = map[string][]string{}
	for _, name := range n.plan.Names() {
		for slot := range n.plan.Slots(name) {
			if slot.Healthy && !held[slot.ID] {
				n.available[name] = append(n.available[name], slot.ID)
			}
		}
	}
	n.seen = nil
}

// fits is the scheduler's view.
func (n *node) fits(p *pod) bool {
	name, count := p.ask()
	return p.milliCPU <= n.free.milliCPU && p.memoryMiB <= n.free.memoryMiB && count <= len(n.available[name])
}

// admit does what the kubelet does: it asks the proxy which IDs to take, and then for those.
func (n *node) admit(p *pod) error {
	if name, count := p.ask(); count > 0 {
		ids := n.plan.Prefer(name, n.available[name], nil, count).IDs
		grant, refusal := n.plan.Check(name, ids)
		if refusal != nil {
			return refusal
		}
		for _, id := range ids {
			hold := replicas.Hold{Name: name, ID: id, Granted: true, UnitMiB: grant.UnitMiB}
			if device.IsPacked(id) {
				hold.Card = grant.Devices[0].ID
			}
			p.holds = append(p.holds, hold)
		}
		for _, d := range grant.Devices {
			p.cardIDs = append(p.cardIDs, d.ID)
		}
	}
	p.seen = nil
	n.pods = append(n.pods, p)
	n.update()
	return n.checkCards()
}

// checkCards adds up the trace's own figures, so that no mistake in the replay can improve its result.
func (n *node) checkCards() error {
	booked := map[string]int64{}
	for _, p := range n.pods {
		if int64(len(p.cardIDs)) != p.cards {
			return fmt.Errorf("%s has %d cards, and asks for %d", p.name, len(p.cardIDs), p.cards)
		}
		for _, id := range p.cardIDs {
			booked[id] += p.milliCard
			if booked[id] > 1000 {
				return fmt.Errorf("%s is overbooked", id)
			}
		}
	}
	return nil
}

func (n *node) evict(name string) *pod {
	i := slices.IndexFunc(n.pods, func(p *pod) bool { return p.name == name })
	p := n.pods[i]
	n.pods = slices.Delete(n.pods, i, i+1)
	n.update()
	return p
}
