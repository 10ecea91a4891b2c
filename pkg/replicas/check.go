package replicas

import (
	"fmt"
	"slices"
	"strings"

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
	slots map[int]bool
}

// Check judges one container's request against every limit. The IDs count as free even if they are
// held, since the kubelet asks again only for those it has freed or passes on within a pod.
func (p *Plan) Check(name string, ids []string) (Grant, *Refusal) {
	o, l := p.offered[name], p.lists[name]
	var parts []part
	partOf, count := map[int]int{}, 0
	refuse := func(reason Reason, format string, args ...any) (Grant, *Refusal) {
		return Grant{}, &Refusal{reason, fmt.Sprintf("share-proxy refused %d of %s [%s]: %s. %s",
			len(ids), name, reason, fmt.Sprintf(format, args...), p.describeRoom(o, parts))}
	}
	for _, id := range ids {
		i, index, ok := l.slot(o, id)
		if !ok {
			return refuse(NotListed, "%.100q is not on offer; the node's devices or config may just have changed, so create the pod again", id)
		}
		j, seen := partOf[i]
		if !seen {
			j, partOf[i], parts = len(parts), len(parts), append(parts, part{o.feeds[i], map[int]bool{}})
		}
		if !parts[j].slots[index] {
			parts[j].slots[index] = true
			count++
		}
	}
	if count == 0 {
		return refuse(NotListed, "the request names no device")
	}
	for _, part := range parts {
		offer, id := part.offer, p.devices[part.device].ID
		switch r := p.roomOf(part.feed, part.slots); {
		case offer.MaxPerContainer > 0 && count > offer.MaxPerContainer:
			return refuse(TooMany, "a container may have at most %d (maxPerContainer); lower the request", offer.MaxPerContainer)
		case offer.MemoryUnitMiB > 0 && len(parts) > 1 && slices.Max(p.freeOf(o, parts)) >= count:
			return refuse(NoRoom, "%d MiB must fit on one device, and the kubelet chose units of %d different devices, since it did not know "+
				"of the room on another; create the pod again", int64(count)*offer.MemoryUnitMiB, len(parts))
		case offer.MemoryUnitMiB > 0 && len(parts) > 1:
			return refuse(NoRoom, "%d MiB must fit on one device, and none has that much free; "+
				"ask for less, or create the pod again to wait for room", int64(count)*offer.MemoryUnitMiB)
		case offer.RequireDistinct && p.slotsOnCard(part, parts) > 1 && p.cardsWithRoom(o, parts) >= count:
			return refuse(NotDistinct, "the kubelet chose one card twice (requireDistinct), though %d have a free slot now; create the pod again", count)
		case offer.RequireDistinct && p.slotsOnCard(part, parts) > 1:
			return refuse(NotDistinct, "fewer than %d different cards have a free slot (requireDistinct); "+
				"ask for fewer, or create the pod again when more are free", count)
		case r.closed == Unhealthy:
			return refuse(Unhealthy, "the vendor's plugin reports a fault on %s; create the pod again to get another device", id)
		case r.closed == Cordoned:
			return refuse(Cordoned, "%s has just been cordoned; create the pod again to get another device", id)
		case r.closed == HoldsUnknown:
			return refuse(HoldsUnknown, "what other pods hold cannot be read from the kubelet; see share-proxy status on this node")
		case r.closed == VendorError:
			return refuse(VendorError, "the vendor's plugin refuses %s; create the pod again to get another device", id)
		case r.closed == VendorAway:
			return refuse(VendorAway, "the vendor's plugin for %s is not running; create the pod again when it is back", id)
		case r.closed == InUse:
			return refuse(InUse, "another pod has %s as %s; create the pod again to wait for a free device", id, r.blocker)
		case r.free < len(part.slots):
			return refuse(NoRoom, "%s has too few free slots; create the pod again to wait for room", id)
		}
	}
	return p.grant(parts), nil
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
	asked := map[int]map[int]bool{}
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
	cards := map[device.Key]bool{}
	for i, free := range p.freeOf(o, parts) {
		if d := &p.devices[o.feeds[i].device]; free > 0 {
			cards[device.KeyOf(d.Resource, d.ID)] = true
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
