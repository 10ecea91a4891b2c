package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// Books answer "what has each pod booked on each card?", for both front ends. They are read-only.
type Books struct {
	Cards []*Card
	// HoldsKnown is false until a front end has read every hold.
	HoldsKnown bool
	// podNames are by UID.
	podNames map[string]string
	watched  Pods
	gaps     []gap
}

// Books returns the state now, and what pods have booked at that same moment. Pods are those that
// the Pod watch has shown, if there is one.
func (c *Core) Books(pods Pods) (Snapshot, Books) {
	c.mu.Lock()
	snap := c.snapshot()
	holders := slices.Collect(maps.Values(c.ledger.holders))
	facts := c.inventory.facts // each SetFacts replaces the map
	c.mu.Unlock()
	return snap, accountFor(snap, holders, pods, portionsOf(snap.Devices, facts))
}

// PodName returns a pod's namespace/name, or uid:<UID> if that is not known.
func (b Books) PodName(uid string) string { return cmp.Or(b.podNames[uid], api.UnnamedPodPrefix+uid) }

// Card returns nil if the books have no such card.
func (b Books) Card(id device.DriverID) *Card {
	if i := slices.IndexFunc(b.Cards, func(c *Card) bool { return c.DriverID == id }); i >= 0 {
		return b.Cards[i]
	}
	return nil
}

// MayShareClaim reports whether a pod may have a claim on the card, though the books do not say so. Only the
// Pod watch shows the pods that join a claim.
func (b Books) MayShareClaim(card *Card, uid string) bool {
	_, watched := b.watched[uid]
	return card.claimed && uid != "" && !watched && card.AccountOf(uid) == nil
}

// HaveAllCardsOf reports whether the pod of an account can hold no card but those on which the books have it.
func (b Books) HaveAllCardsOf(pod PodRef, account *Account) bool {
	if account.Doubt == DoubtClaim || account.Doubt == DoubtUnwatched {
		return false
	}
	// A slot whose pod is not identified yet is one of a pod that is still being admitted.
	return !slices.ContainsFunc(b.gaps, func(g gap) bool { return g.doubt != DoubtOwner && !g.foreign && g.mayBeOf(pod) })
}

// AnyHeld reports whether any slot of any card is held.
func (b Books) AnyHeld() bool {
	return slices.ContainsFunc(b.Cards, func(c *Card) bool { return c.Held })
}

// Card is a piece of hardware that its driver measures as one: an NVIDIA card or MIG device, or
// another vendor's card with all its shares and partitions.
type Card struct {
	DriverID device.DriverID
	// First is the first of the vendors' devices on it.
	First rename.Assignment
	// Offered is set if any of it is on offer, and Held if any of it is held.
	Offered, Held bool
	// Booked is the sum of all its slots that are held, even those whose pod is not known yet.
	Booked   Amount
	Accounts []*Account

	// claimed is set if a claim has any of it.
	claimed bool
	// admins are the pods with admin access to it.
	admins []PodRef
}

// DriverIDOf returns the ID under which its driver measures a device's card, or "" if that is not known.
func DriverIDOf(d rename.Device) device.DriverID { return device.DriverIDOf(d.ID, d.Facts.PCIAddress) }

// IsNVIDIA reports whether NVML measures the card.
func (c *Card) IsNVIDIA() bool { return c.DriverID.IsNVIDIA() }

// AccountOf returns the account of a pod, or nil if it holds nothing of the card.
func (c *Card) AccountOf(uid string) *Account {
	if i := slices.IndexFunc(c.Accounts, func(a *Account) bool { return a.Has(uid) }); i >= 0 {
		return c.Accounts[i]
	}
	return nil
}

// Amount is the memory of one or more slots of a card.
type Amount struct {
	KiB int64
	// Whole is set if one of them is an exclusive device, and Unsized if the memory of one is unknown.
	Whole, Unsized bool
}

// MiB rounds down.
func (a Amount) MiB() int64 { return a.KiB >> 10 }

func (a Amount) plus(b Amount) Amount {
	return Amount{KiB: a.KiB + b.KiB, Whole: a.Whole || b.Whole, Unsized: a.Unsized || b.Unsized}
}

// PodRef is a pod of this node. Its name is namespace/name, or uid:<UID> while that is not known.
type PodRef struct{ UID, Name string }

// Account is what one pod has booked on a card, or several pods that share claims there.
type Account struct {
	// Members are sorted by UID.
	Members []Member
	Booked  Amount
	// Holding is the same slots, as a part of the physical card.
	Holding Holding
	// Doubt says why Booked may be too little. It is empty only if every slot and claim of every
	// member is accounted for.
	Doubt Doubt
	// Admin is set if a member has admin access to the card, which lets it use any of it.
	Admin bool
	// Kill is set if the offers of all its slots say overuse: kill.
	Kill bool
	// Reclaim is set if they all say kill or reclaim, and at least one says reclaim.
	Reclaim bool
	// LimitMiB is its memory limit, or 0 if none of its slots was granted with one.
	LimitMiB int64
	// LimitMethod is the one that all its slots were granted with, or else that of a kill.
	LimitMethod containerenv.LimitMethod
	// Stray is set if its pod holds nothing of the card; see [Books.StrayAccount].
	Stray bool
	// BelowToday is set if one of its replicas was granted as less than a replica is today.
	BelowToday bool
	// Name and Kind are those of the offer of its first slot.
	Name string
	Kind device.Kind

	limits limitSum
}

// Member is a pod of an account.
type Member struct {
	PodRef
	// KiB is the sum of its slots, and SoleKiB of those that no other pod shares.
	KiB, SoleKiB int64
	// Priority is nil unless the Pod watch has shown the pod.
	Priority *int32
}

// Has reports whether a pod is a member.
func (a *Account) Has(uid string) bool {
	return slices.ContainsFunc(a.Members, func(m Member) bool { return m.UID == uid })
}

// Member returns a pod that the account has.
func (a *Account) Member(uid string) Member {
	return a.Members[slices.IndexFunc(a.Members, func(m Member) bool { return m.UID == uid })]
}

// LoanMiB returns the part of a use that is on loan: above the booking, and within any limit.
func (a *Account) LoanMiB(usedMiB int64) int64 {
	if !a.Reclaim || !a.Limited() {
		return 0
	}
	return max(0, min(usedMiB, cmp.Or(a.LimitMiB, usedMiB))-a.Booked.MiB())
}

// Limited reports whether there is a figure that its pods are to stay within.
func (a *Account) Limited() bool { return !a.Booked.Whole && !a.Booked.Unsized && !a.Admin }

// Doubt is a reason why a booking is not certain, as status shows it.
type Doubt string

// The doubts.
const (
	DoubtHolds      Doubt = "the proxy has not read from the kubelet which slots pods hold"
	DoubtPartial    Doubt = "the kubelet's checkpoint does not show all its slots; if that lasts, create the pod again"
	DoubtUnrecorded Doubt = "its grant has no record of its booking; create the pod again"
	DoubtUnplaced   Doubt = "it also holds a device that has gone, or whose card is not known, which may be a part of this card"
	DoubtOwner      Doubt = "a slot is held by a pod that is not identified yet, which may be this one"
	DoubtContested  Doubt = "the kubelet has given one of its slots to another pod too, as after losing its checkpoint; create either pod again"
	DoubtUnwatched  Doubt = "its claims are not all known; the Pod watch is needed for that"
	DoubtClaim      Doubt = "it has a claim of which the proxy has no record; that is another driver's, or its file in --state-dir was lost"
)
