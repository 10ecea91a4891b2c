package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/containerenv"
	"github.com/share-proxy/share-proxy/internal/util/names"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file works out what each pod has booked on each card.

// Pod is a pod of this node. Its name is namespace/name, or uid:<UID> while that is not known.
type Pod struct{ UID, Name string }

// booking is the memory of one or more slots. Each mark is set if it holds for any of them.
type booking struct {
	kib int64
	// whole marks an exclusive device, which has no limit, and unsized a slot whose memory is unknown.
	whole, unsized bool
	// evenShare marks a replica, which books memory only as its part of the card.
	evenShare bool
	// unrecorded marks a slot whose grant stored no figure, so that kib comes from today's config.
	unrecorded bool
	// lenient marks a slot whose offer does not say overuse: kill.
	lenient bool
	// claimsUnknown marks a claim whose pod may have others that are not counted.
	claimsUnknown bool
	// deviceGone marks a slot whose pod also holds a device of which the card is no longer known.
	deviceGone bool
}

func (b booking) mib() int64 { return b.kib >> 10 }

func (b booking) plus(c booking) booking {
	return booking{
		kib: b.kib + c.kib, whole: b.whole || c.whole, unsized: b.unsized || c.unsized, evenShare: b.evenShare || c.evenShare,
		unrecorded: b.unrecorded || c.unrecorded, lenient: b.lenient || c.lenient,
		claimsUnknown: b.claimsUnknown || c.claimsUnknown, deviceGone: b.deviceGone || c.deviceGone,
	}
}

// slot names what is booked: an ID under a name, or a use of a claim.
type slot struct {
	owner, id string
	use       int
}

// account is what one pod has booked on a card, or several that share claims there.
type account struct {
	pods  []Pod
	slots map[slot]booking
	// ownKiB has, by UID, the sum of the slots that each pod has.
	ownKiB map[string]int64
}

func newAccount() *account { return &account{slots: map[slot]booking{}, ownKiB: map[string]int64{}} }

func (a *account) booked() (sum booking) {
	for _, b := range a.slots {
		sum = sum.plus(b)
	}
	return sum
}

func (a *account) has(uid string) bool {
	return slices.ContainsFunc(a.pods, func(p Pod) bool { return p.UID == uid })
}

// card is a piece of hardware that its driver measures as one: an NVIDIA card or MIG device, or
// another vendor's card with all its shares and partitions.
type card struct {
	// key is an NVIDIA UUID or a PCI address.
	key string
	// first is the first of the vendors' devices on it.
	first   rename.Assignment
	offered bool
	// all has every slot that is held, and unowned those whose pod is not known yet.
	all, unowned *account
	accounts     []*account
}

func (c *card) isNVIDIA() bool { return names.IsNVIDIA(c.key) }

// keyOf returns the key of a device's card, or "" if nothing can measure it.
func keyOf(d rename.Device) string {
	if uuid, _ := names.Unreplicated(d.ID); names.IsNVIDIA(uuid) {
		return uuid
	}
	return d.Facts.PCIAddress
}

// add books a slot for pods, and joins their accounts.
func (c *card) add(s slot, b booking, pods []Pod) {
	c.all.slots[s] = b
	if len(pods) == 0 {
		c.unowned.slots[s] = b
		return
	}
	var joint *account
	c.accounts = slices.DeleteFunc(c.accounts, func(a *account) bool {
		if !slices.ContainsFunc(pods, func(p Pod) bool { return a.has(p.UID) }) {
			return false
		} else if joint == nil {
			joint = a
			return false
		}
		joint.pods = append(joint.pods, a.pods...)
		maps.Copy(joint.slots, a.slots)
		maps.Copy(joint.ownKiB, a.ownKiB)
		return true
	})
	if joint == nil {
		joint = newAccount()
		c.accounts = append(c.accounts, joint)
	}
	for _, p := range pods {
		if !joint.has(p.UID) {
			joint.pods = append(joint.pods, p)
		}
		joint.ownKiB[p.UID] += b.kib - joint.slots[s].kib // a pod can pass a slot from one container to the next
	}
	joint.slots[s] = b
}

// books are a node's cards with their accounts.
type books struct {
	cards []*card
	byKey map[string]*card
	// devices are by the vendor's resource and ID.
	devices map[[2]string]rename.Assignment
	// podNames are by UID.
	podNames   map[string]string
	holdsKnown bool
	// withGoneDevice has the UIDs of the pods that hold one.
	withGoneDevice map[string]bool
}

// newBooks reads the holds of both front ends. Pods are those that the Pod watch has shown, if any.
func newBooks(snap core.Snapshot, holders []core.Holder, pods core.Pods) books {
	b := books{
		byKey: map[string]*card{}, devices: map[[2]string]rename.Assignment{}, podNames: map[string]string{},
		holdsKnown: snap.HoldsKnown, withGoneDevice: map[string]bool{},
	}
	for _, d := range snap.Devices {
		key := keyOf(d.Device)
		if key == "" || d.Gone {
			continue
		}
		if b.byKey[key] == nil {
			b.byKey[key] = &card{key: key, first: d, all: newAccount(), unowned: newAccount()}
			b.cards = append(b.cards, b.byKey[key])
		}
		b.devices[[2]string{d.Resource, d.ID}] = d
		b.byKey[key].offered = b.byKey[key].offered || len(d.Offers) > 0
	}
	for _, h := range holders {
		b.addHolder(snap.Plan, h)
	}
	for uid, claim := range snap.Pool.Claims {
		b.addClaim(snap, uid, claim, pods)
	}
	for uid, pod := range pods {
		b.podNames[uid] = pod.Name
	}
	b.markGoneDevices()
	return b
}

// markGoneDevices allows for a partition that has gone, whose memory still counts for its card.
// NVIDIA's devices are each measured alone.
func (b books) markGoneDevices() {
	for _, c := range b.cards {
		for _, a := range c.accounts {
			if !c.isNVIDIA() && slices.ContainsFunc(a.pods, func(p Pod) bool { return b.withGoneDevice[p.UID] }) {
				a.slots[slot{}] = booking{deviceGone: true}
			}
		}
	}
}

func (b books) addHolder(plan *replicas.Plan, h core.Holder) {
	var owner []Pod
	if h.UID != "" {
		owner, b.podNames[h.UID] = []Pod{{h.UID, h.Pod}}, h.Pod
	}
	for _, held := range h.Bookings {
		for i, id := range held.IDs {
			device, found := plan.Device(replicas.Hold{Name: held.Name, ID: id, Granted: held.Granted})
			d, measured := b.devices[[2]string{device.Resource, device.ID}]
			if !measured {
				b.withGoneDevice[h.UID] = b.withGoneDevice[h.UID] || device.Gone || !found && held.Granted
				continue
			}
			recorded := booking{kib: cmp.Or(held.UnitMiB, held.SliceMiB) << 10, whole: id == d.ID}
			if held.ShareKiB != nil {
				recorded.kib, recorded.evenShare = held.ShareKiB[i], true
			}
			b.byKey[keyOf(device)].add(slot{owner: held.Name, id: id}, completed(recorded, d, held.Name), owner)
		}
	}
}

func (b books) addClaim(snap core.Snapshot, uid string, claim pool.Claim, pods core.Pods) {
	owners, watched := podsWith(claim, pods)
	for i, use := range claim.Uses {
		e := snap.Pool.Lookup(use.Device)
		if e == nil || use.Admin {
			continue
		}
		d, measured := b.devices[[2]string{e.Resource, e.ID}]
		if !measured {
			for _, pod := range owners {
				b.withGoneDevice[pod.UID] = b.withGoneDevice[pod.UID] || e.Source == nil || e.Source.Gone
			}
			continue
		}
		slotMiB := cmp.Or(e.Offer.MemoryUnitMiB, e.Offer.ReplicaMemoryMiB)
		recorded := booking{
			kib: cmp.Or(int64(use.Slots(&e.Device))*slotMiB<<10, use.ShareKiB), evenShare: slotMiB == 0,
			whole: e.Offer.Exclusive(), claimsUnknown: !watched || snap.ClaimsLost,
		}
		b.byKey[keyOf(d.Device)].add(slot{owner: uid, use: i}, completed(recorded, d, e.Offer.Name), owners)
	}
}

// podsWith returns the pods that have a claim. The kubelet tells a driver only of the first, so the
// others are known only if the Pod watch shows them.
func podsWith(claim pool.Claim, pods core.Pods) (owners []Pod, watched bool) {
	namespace, name, _ := strings.Cut(claim.Name, "/")
	for uid, pod := range pods {
		if slices.Contains(pod.Claims, name) && strings.HasPrefix(pod.Name, namespace+"/") {
			owners = append(owners, Pod{uid, pod.Name})
		}
	}
	if owners == nil && claim.PodUID != "" {
		return []Pod{{claim.PodUID, claim.Pod}}, false
	}
	return owners, owners != nil
}

// completed adds what today's offer of a name says to what a grant has recorded.
func completed(b booking, d rename.Assignment, name string) booking {
	i := slices.IndexFunc(d.Offers, func(o config.Offer) bool { return o.Name == name })
	b.lenient = i < 0 || !d.Offers[i].KillOveruse
	if b.kib > 0 || b.whole {
		return b
	}
	if i >= 0 {
		o := &d.Offers[i]
		slotMiB := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB)
		b.kib = cmp.Or(slotMiB<<10, containerenv.Part{Offer: o, Total: int64(o.Replicas), SizeMiB: d.SizeMiB}.ShareKiB())
		b.evenShare = slotMiB == 0
	}
	b.unrecorded, b.unsized = true, b.kib == 0
	return b
}

func (b books) nameOf(uid string) string { return cmp.Or(b.podNames[uid], "uid:"+uid) }

func (b books) anyHeld() bool {
	return slices.ContainsFunc(b.cards, func(c *card) bool { return len(c.all.slots) > 0 })
}
