package admission

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	fakedra "github.com/share-proxy/share-proxy/test/fake-dra"
	fakekubelet "github.com/share-proxy/share-proxy/test/fake-kubelet"
)

// draUse is one device of a claim, and the offer that it stood for when it was allocated.
type draUse struct {
	fakedra.Result
	card  modelCard
	offer modelOffer
}

func (u draUse) String() string { return u.Device.Name + " on " + u.card.id }

func draUsesOn(card modelCard, claims []*draClaim) (uses []draUse) {
	for _, c := range claims {
		for _, u := range c.uses {
			if u.card.hardware() == card.hardware() {
				uses = append(uses, u)
			}
		}
	}
	return uses
}

func (o modelOffer) isDistinct() bool { return o.kind == modelReplica && modelIsStrict(o.name) }

// draShape is a device without what the proxy is free to choose, or to change under a claim.
func draShape(d fakedra.Device) fakedra.Device {
	if d.Name, d.Counter, d.Taint = "", "", ""; (modelSetting{sliceGiB: 1}).sliceOf(d.Offer) == 0 {
		d.SizeMiB = 0
	}
	return d
}

// devices returns the shape of the devices that an offer calls for on a card, and how many.
func (o modelOffer) devices(c modelCard) (fakedra.Device, int) {
	d := fakedra.Device{Offer: o.name, ID: c.id, Share: 1e9}
	switch {
	case o.isDistinct():
		d.Slots = int64(o.slots)
	case o.kind == modelUnit:
		d.MemoryMiB, d.UnitMiB = int64(o.slots*o.unitGiB)<<10, int64(o.unitGiB)<<10
	case o.kind == modelShare:
		d.Share /= int64(len(c.shares()))
	case o.kind == modelSlice:
		d.Share, d.SizeMiB = d.Share*int64(o.unitGiB)/int64(o.cardGiB), int64(o.cardGiB)<<10
		return d, o.slots
	case o.kind == modelReplica:
		d.Share /= int64(o.slots)
		return d, o.slots
	}
	return d, 1
}

func (n *draNode) noteOffers() {
	for _, c := range modelCards {
		for _, o := range n.setting.offers(c) {
			if d, _ := o.devices(c); o.viaDRA {
				n.offered[d] = o
			}
		}
	}
}

// draOverbooked says why one card cannot have all these uses.
func draOverbooked(uses []draUse) error {
	const whole = 60 // every count and size in the model divides it
	parts, taken := 0, map[fakedra.Device]int{}
	for _, u := range uses {
		switch o, shape := u.offer, draShape(u.Device); {
		case o.isDistinct() || o.kind == modelUnit: // the first use takes the card for that offer
			if taken[shape] == 0 {
				parts += whole
			}
			if taken[shape] += max(1, int(u.MemoryMiB>>10)/max(1, o.unitGiB)); taken[shape] > o.slots {
				return fmt.Errorf("%s is past its limit of %d, with %v", u.card.id, o.slots, uses)
			}
		case o.kind == modelSlice:
			parts += whole * o.unitGiB / o.cardGiB
		case o.kind == modelShare:
			parts += whole / len(u.card.shares())
		default:
			parts += whole / o.slots
		}
	}
	if parts > whole {
		return fmt.Errorf("%s is double-booked with %v", uses[0].card.id, uses)
	}
	return nil
}

// judgePlacement checks that the slices have led the scheduler to cards with room.
func (n *draNode) judgePlacement(c *draClaim) {
	events := map[string]bool{"from an old view": c.Lagged, "while the proxy was away": n.proxy.Load() == nil}
	published := n.cluster.Pool()
	for _, u := range c.uses {
		uses, slicedGiB := draUsesOn(u.card, n.live()), 0
		n.must(draOverbooked(uses))
		for _, other := range uses {
			if other.offer.kind == modelSlice {
				slicedGiB += other.offer.unitGiB
			}
			if d, _ := published.Lookup(other.Device.Name); d.Taint == "retired" && other.Device != u.Device {
				events["beside a retired device"] = true
			} else if other.offer.name != u.offer.name {
				events["beside another offer"] = true
			}
		}
		if u.offer.kind == modelSlice && slicedGiB > u.offer.cardGiB {
			n.must(fmt.Errorf("%s is past its %d GiB, with %v", u.card.id, u.offer.cardGiB, uses))
		}
	}
	n.countEvents("placed ", events)
}

func (n *draNode) countEvents(prefix string, events map[string]bool) {
	for event, happened := range events {
		if happened {
			n.tally.add(prefix + event)
		}
	}
}

// judgeStart checks what a prepared claim's containers get, and who else is running on their cards.
func (n *draNode) judgeStart(c *draClaim, containers []fakedra.Container) {
	n.judging.Lock()
	defer n.judging.Unlock()
	pods, _ := n.livePods()
	events := map[string]bool{"again": c.running, "after a reboot": c.rebooted, "beside a device plugin pod": len(pods) > 0}
	c.prepared, c.running, c.rebooted = true, true, false
	running := slices.DeleteFunc(slices.Collect(maps.Values(n.claims)), func(other *draClaim) bool { return !other.running })
	for _, u := range c.uses {
		n.must(draOverbooked(draUsesOn(u.card, running)))
		if held := modelHoldsBeside(u.card, modelHoldsOf(pods)); len(held) > 0 {
			n.must(fmt.Errorf("%s starts with %v, where device plugin pods have %v", c.Name, u, held))
		}
		if d, _ := n.cluster.Pool().Lookup(u.Device.Name); d.Taint == "retired" && !c.forced {
			events["on a retired device"] = true
		}
		if u.offer.isDistinct() {
			events["distinct"] = true
		} else {
			events[string(u.offer.kind)] = true
		}
	}
	for i, container := range containers {
		own := slices.DeleteFunc(slices.Clone(c.uses), func(u draUse) bool { return u.Container != i })
		if err := n.wrongContainer(container, own); err != nil {
			n.must(fmt.Errorf("container %d of %s has %v: %w", i, c.Name, own, err))
		}
	}
	n.countEvents("prepared ", events)
}

// wrongContainer compares what a container gets with the devices of its request.
func (n *draNode) wrongContainer(got fakedra.Container, uses []draUse) error {
	if len(uses) == 0 { // the run has failed already
		return nil
	}
	var cards []modelCard
	bookedMiB := map[string]int{} // by card
	for _, u := range uses {
		if _, seen := bookedMiB[u.card.id]; !seen {
			cards = append(cards, u.card)
		}
		if bookedMiB[u.card.id] += int(u.MemoryMiB); u.offer.kind == modelSlice {
			bookedMiB[u.card.id] += u.offer.unitGiB << 10
		}
	}
	// A container with several cards is told of its least booking.
	told, _ := strconv.Atoi(got.Env["SHARE_PROXY_MEMORY_MIB"])
	if booked := slices.Min(slices.Collect(maps.Values(bookedMiB))); told != booked || got.Env["SHARE_PROXY_RESOURCE"] != uses[0].offer.name {
		return fmt.Errorf("it booked %d MiB of %s, and is told %v", booked, uses[0].offer.name, got.Env)
	}
	var nodes []string
	for _, d := range got.DeviceNodes {
		nodes = append(nodes, d.HostPath)
	}
	return n.wrongCards(cards, got.Env, nodes)
}

func draIsRefusal(err error) bool {
	return strings.Contains(err.Error(), "share-proxy refused the claim")
}

// check has the invariants that hold at every moment.
func (n *draNode) check() {
	_ = n.modelNode.check() // the journal keeps it
	for _, err := range n.cluster.Violations() {
		n.must(err)
	}
	n.noteOffers()
	holds := n.pluginHolds()
	for _, h := range holds {
		n.noteFrontEnd(h.hardware, false)
	}
	for _, c := range n.live() {
		for _, u := range c.uses {
			if i := slices.IndexFunc(holds, func(h modelHold) bool { return h.hardware == u.card.hardware() || h.name == u.offer.name }); i >= 0 {
				n.must(fmt.Errorf("%s has %v through DRA, while a device plugin pod has %v", c.Name, u, holds[i]))
			}
			n.noteFrontEnd(u.card.hardware(), true)
			// The kubelet may need a moment to notice the end of a stream.
			n.await("a name is on both front ends", func(s fakekubelet.State) error {
				if s.Resources[u.offer.name].Connected {
					return fmt.Errorf("%s is registered with the device manager, while %s has it through DRA", u.offer.name, c.Name)
				}
				return nil
			})
		}
	}
}

// pluginHolds leaves out the holds on a partition that has been removed, which a later proxy cannot list.
func (n *draNode) pluginHolds() []modelHold {
	pods, _ := n.livePods()
	return slices.DeleteFunc(modelHoldsOf(pods), func(h modelHold) bool { c, _ := modelCardOf(h.card); return !n.exists(c) })
}

func (n *draNode) noteFrontEnd(hardware string, viaDRA bool) {
	if was, used := n.lastViaDRA[hardware]; used {
		n.countEvents("a card moved ", map[string]bool{"to DRA": viaDRA && !was, "from DRA": was && !viaDRA})
	}
	n.lastViaDRA[hardware] = viaDRA
}
