package replicas

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Reason is the kind of a refusal.
type Reason string

// The reasons for which Check refuses.
const (
	NotListed    Reason = "not_listed"    // an ID is unknown, or its offer has been withdrawn
	TooMany      Reason = "too_many"      // more than maxPerContainer
	NotDistinct  Reason = "not_distinct"  // one device twice, against requireDistinct
	NoRoom       Reason = "no_room"       // a device is full, or no single one has the memory
	InUse        Reason = "in_use"        // a device is held in a way that excludes the request
	Unhealthy    Reason = "unhealthy"     // the vendor reports a fault
	Cordoned     Reason = "cordoned"      // an admin has taken the card out of service
	VendorAway   Reason = "vendor_away"   // the vendor cannot be reached, and nothing can be replayed
	HoldsUnknown Reason = "holds_unknown" // the kubelet's records of what pods hold cannot be read
)

// The reasons for which a request fails after Check has passed it. Check too gives VendorError, for
// a device that the vendor has refused before.
const (
	VendorError   Reason = "vendor_error"   // the vendor refused
	VendorTimeout Reason = "vendor_timeout" // the vendor did not answer in time
	ReplyClash    Reason = "reply_clash"    // the replies and the offer's env cannot be merged
	LimitNotSet   Reason = "limit_not_set"  // the offer's memory limit cannot be put in force
)

// Refusal says no to a request. Its message is for the pod's owner, and has the reason in square brackets.
type Refusal struct {
	Reason  Reason
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Grant is a request that may go to the vendors.
type Grant struct {
	// Devices are distinct, in the order of the request.
	Devices []rename.Device
	// Env is what the proxy adds to the vendor's reply. It is empty for devices that pass through.
	Env map[string]string
	// UnitMiB is the memory that each ID books, or 0.
	UnitMiB int64
	// Shared is set when no device is exclusive, so that the vendor's replies may be replayed.
	Shared bool
}

// part is what a request asks of one device.
type part struct {
	feed
	slots sets.Set[int]
}

// Check judges one container's request against every limit. The IDs count as free even if they are
// held, since the kubelet asks again only for those it has freed or passes on within a pod.
func (p *Plan) Check(name string, ids []string) (Grant, *Refusal) { return p.CheckInPod(name, ids, 0) }

// CheckInPod is Check for a container whose pod may come to need podUnits of the name on one card.
// Packed IDs go to a card with that much room, if there is one. Nothing is refused for lack of it.
func (p *Plan) CheckInPod(name string, ids []string, podUnits int) (Grant, *Refusal) {
	o := p.offered[name]
	parts, packed, rest := p.partsOf(name, ids)
	if len(packed) > 0 {
		parts = p.pack(o, parts, packed, podUnits)
	}
	refuse := func(reason Reason, why string) *Refusal {
		message := fmt.Sprintf("share-proxy refused %d of %s [%s]: %s. %s", len(ids), name, reason, why, p.describeRoom(o, parts))
		return &Refusal{Reason: reason, Message: message}
	}
	if len(rest) > 0 {
		return Grant{}, refuse(NotListed, fmt.Sprintf("%.100q is not on offer; "+
			"the node's devices or config may just have changed, so create the pod again", rest[0]))
	}
	if len(parts) == 0 {
		return Grant{}, refuse(NotListed, "the request names no device")
	}
	count := 0
	for _, part := range parts {
		count += len(part.slots)
	}
	for _, part := range parts {
		reason, why := p.judgeShape(o, part, parts, count)
		if reason == "" {
			reason, why = p.judgeRoom(part)
		}
		if reason != "" {
			return Grant{}, refuse(reason, why)
		}
	}
	return p.grant(parts), nil
}

// partsOf sorts a request's IDs by device, and puts the packed ones aside. It stops at the first ID that
// the name does not list. Rest has that one and all after it.
func (p *Plan) partsOf(name string, ids []string) (parts []part, packed sets.Set[int], rest []string) {
	o := p.offered[name]
	l := p.lists[name]
	partOf := map[int]int{} // by feed
	packed = sets.New[int]()
	for n, id := range ids {
		if number, isPacked := packedNumber(id); isPacked && l.listsPacked(o, number) {
			packed.Insert(packedIndex(number))
			continue
		}
		i, index, ok := l.slot(o, id)
		if !ok {
			return parts, packed, ids[n:]
		}
		if _, seen := partOf[i]; !seen {
			partOf[i] = len(parts)
			parts = append(parts, part{feed: o.feeds[i], slots: sets.New[int]()})
		}
		parts[partOf[i]].slots.Insert(index)
	}
	return parts, packed, nil
}

// judgeShape says why an offer does not allow a request of count slots in these parts, if so.
func (p *Plan) judgeShape(o *offering, part part, parts []part, count int) (_ Reason, why string) {
	offer := part.offer
	mib := int64(count) * offer.MemoryUnitMiB
	splitsMemory := offer.MemoryUnitMiB > 0 && len(parts) > 1
	repeatsCard := offer.RequireDistinct && p.slotsOnCard(part, parts) > 1
	switch {
	case offer.MaxPerContainer > 0 && count > offer.MaxPerContainer:
		return TooMany, fmt.Sprintf("a container may have at most %d (maxPerContainer); lower the request", offer.MaxPerContainer)
	case splitsMemory && slices.Max(p.freeOf(o, parts)) >= count:
		return NoRoom, fmt.Sprintf("%d MiB must fit on one device, and the kubelet chose units of %d different devices, since it did not know "+
			"of the room on another; create the pod again", mib, len(parts))
	case splitsMemory:
		return NoRoom, fitsNoDevice(mib)
	case repeatsCard && p.cardsWithRoom(o, parts) >= count:
		return NotDistinct, fmt.Sprintf("the kubelet chose one card twice (requireDistinct), though %d have a free slot now; "+
			"create the pod again", count)
	case repeatsCard:
		return NotDistinct, fmt.Sprintf("fewer than %d different cards have a free slot (requireDistinct); "+
			"ask for fewer, or create the pod again when more are free", count)
	}
	return "", ""
}

// judgeRoom says why a device cannot give its part of a request now, if so.
func (p *Plan) judgeRoom(part part) (_ Reason, why string) {
	id := p.devices[part.device].ID
	r := p.roomOf(part.feed, part.slots)
	switch {
	case r.closed == Unhealthy:
		return Unhealthy, fmt.Sprintf("the vendor's plugin reports a fault on %s; create the pod again to get another device", id)
	case r.closed == Cordoned:
		return Cordoned, fmt.Sprintf("%s has just been cordoned; create the pod again to get another device", id)
	case r.closed == HoldsUnknown:
		return HoldsUnknown, "what other pods hold cannot be read from the kubelet; see share-proxy status on this node"
	case r.closed == VendorError:
		return VendorError, fmt.Sprintf("the vendor's plugin refuses %s; create the pod again to get another device", id)
	case r.closed == VendorAway:
		return VendorAway, fmt.Sprintf("the vendor's plugin for %s is not running; create the pod again when it is back", id)
	case r.closed == InUse:
		return InUse, fmt.Sprintf("another pod has %s as %s; create the pod again to wait for a free device", id, r.blocker)
	case r.free < len(part.slots):
		if part.isPacked() {
			return NoRoom, fitsNoDevice(int64(len(part.slots)) * part.offer.MemoryUnitMiB)
		}
		return NoRoom, fmt.Sprintf("%s has too few free slots; create the pod again to wait for room", id)
	}
	return "", ""
}

func fitsNoDevice(mib int64) string {
	return fmt.Sprintf("%d MiB must fit on one device, and none has that much free; "+
		"ask for less, or create the pod again to wait for room", mib)
}

// slotsOnCard counts a request's slots on the card of one of its parts.
func (p *Plan) slotsOnCard(on part, parts []part) (slots int) {
	if p.sharesOffered(on.device) == 1 {
		return len(on.slots)
	}
	card := p.cardOf(p.devices[on.device].ID)
	for _, other := range parts {
		if p.cardOf(p.devices[other.device].ID) == card {
			slots += len(other.slots)
		}
	}
	return slots
}

func (p *Plan) grant(parts []part) Grant {
	g := Grant{Env: p.env(parts), UnitMiB: parts[0].offer.MemoryUnitMiB, Shared: true}
	for _, part := range parts {
		g.Devices = append(g.Devices, p.devices[part.device].Device)
		g.Shared = g.Shared && !part.offer.Exclusive()
	}
	return g
}

// freeOf returns what each feed of a name can grant, a refused request's own IDs included.
func (p *Plan) freeOf(o *offering, parts []part) []int {
	asked := map[int]sets.Set[int]{}
	for _, part := range parts {
		asked[part.device] = part.slots
	}
	free := make([]int, len(o.feeds))
	for i, f := range o.feeds {
		free[i] = p.roomOf(f, asked[f.device]).grantable()
	}
	return free
}

func (p *Plan) cardsWithRoom(o *offering, parts []part) int {
	cards := sets.New[device.Key]()
	for i, free := range p.freeOf(o, parts) {
		if d := &p.devices[o.feeds[i].device]; free > 0 {
			cards.Insert(device.KeyOf(d.Resource, d.ID))
		}
	}
	return len(cards)
}

// describeRoom says what each device has free.
func (p *Plan) describeRoom(o *offering, parts []part) string {
	const most = 16
	if o == nil {
		return "This node no longer offers that name"
	}
	var each []string
	for i, free := range p.freeOf(o, parts)[:min(len(o.feeds), most)] {
		f := o.feeds[i]
		text := fmt.Sprintf("%s has %d of %d", p.devices[f.device].ID, free, f.offer.Replicas)
		if unit := f.offer.MemoryUnitMiB; unit > 0 {
			text += fmt.Sprintf(" (%d MiB)", int64(free)*unit)
		}
		each = append(each, text)
	}
	if more := len(o.feeds) - most; more > 0 {
		each = append(each, fmt.Sprintf("and %d more devices", more))
	}
	return "Free now: " + strings.Join(each, ", ")
}
