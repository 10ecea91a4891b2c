package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// This file has the operations of the DRA front end.

// Mark is a moment in the core's history. Evidence that was gathered after a mark says nothing
// about what came later.
type Mark int

// draState is what the core knows of DRA besides the published devices, which are in the layout.
type draState struct {
	// unusable says why the driver cannot run.
	unusable   error
	registered bool
	// faults keep it from preparing claims for now. They are by the part that has them.
	faults map[string]error
	// replyFaults keep it from preparing claims for one offer on one of the vendors' devices.
	replyFaults map[pool.OfferKey]error
	// claims is replaced at each change, since snapshots share it.
	claims map[string]pool.Claim
	// lost has the UIDs of the claims that were prepared, but whose record is damaged.
	lost sets.Set[string]
	now  Mark
	// retiredAt is by device, and heldAt by claim.
	retiredAt, heldAt map[string]Mark
}

func newDRAState() draState {
	return draState{
		faults:      map[string]error{},
		replyFaults: map[pool.OfferKey]error{},
		claims:      map[string]pool.Claim{},
		heldAt:      map[string]Mark{},
	}
}

// noteRetired dates the devices that have just been retired.
func (s *draState) noteRetired(retired []pool.Device) {
	s.now++
	before := s.retiredAt
	s.retiredAt = make(map[string]Mark, len(retired))
	for _, d := range retired {
		s.retiredAt[d.Name] = cmp.Or(before[d.Name], s.now)
	}
}

func (c *Core) pool() pool.Pool { return pool.Pool{Catalog: c.catalog, Claims: c.dra.claims} }

// judgePool brings the catalog up to date with the plan, and reports whether a taint has changed.
func (c *Core) judgePool() (changed bool) {
	registered := sets.KeySet(c.admittable)
	if len(c.layout.Published.Offered) > 0 {
		// A name that is held only on cards that no vendor lists is registered again when they return.
		for key, entries := range c.ledger.slots {
			if !registered.Has(key.Name) && c.mayBeListedAgain(key.ID, entries) {
				registered.Insert(key.Name)
			}
		}
	}
	before := c.catalog
	c.catalog = pool.NewCatalog(c.layout.Published, pool.Plugin{
		Plan:       c.plan,
		HoldsKnown: c.ledger.knowsEveryCard(),
		Registered: registered,
		PodUID:     c.ledger.byPod().uidOf,
	})
	c.catalog.TaintNotReady(func(d *pool.Device) bool { return len(c.dra.faults) > 0 || c.dra.replyFaults[d.OfferKey()] != nil })
	return before == nil || !slices.EqualFunc(before.Entries, c.catalog.Entries, func(a, b pool.Entry) bool { return a.Taint == b.Taint })
}

// mayBeListedAgain reports whether a held slot's card may still exist. A hold on one that is gone must
// not keep its name from DRA: if its pod has died, only a list can make the kubelet say so.
func (c *Core) mayBeListedAgain(id string, entries []entry) bool {
	id = cmp.Or(entries[0].allocation.CardOf(id), id)
	_, exists := c.inventory.facts[id]
	if !exists {
		_, exists = c.inventory.facts[device.WithoutSlot(id)]
	}
	if exists || device.IsNVIDIA(id) {
		return exists
	}
	// The facts lack most other vendors' devices. A pod that is known by more than its UID has been seen alive.
	return slices.ContainsFunc(entries, func(e entry) bool { return !strings.HasPrefix(e.pod, api.UnnamedPodPrefix) })
}

// RestorePool gives what an earlier proxy had published and prepared. It must come before any vendor,
// so that no card of those claims is offered in another way. Lost has the claims of which only the UID is left.
func (c *Core) RestorePool(devices []pool.Device, claims map[string]pool.Claim, lost sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.layout.Published = pool.Published{Retired: devices}
	c.dra.claims = claims
	c.dra.lost = lost
	c.inputsChanged()
}

// HeldClaim is a claim that may go to the vendors.
type HeldClaim struct {
	// Claim has its even shares and limits recorded, and Devices are those that it has.
	Claim   pool.Claim
	Devices []pool.Device
	// Grants are by request.
	Grants map[string]replicas.Grant
}

// HoldClaim judges a claim and holds its devices in one step.
func (c *Core) HoldClaim(uid string, claim pool.Claim) (HeldClaim, *replicas.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	claim = c.pool().WithTerms(uid, claim)
	grants, refusal := c.pool().Check(uid, claim)
	if refusal != nil {
		return HeldClaim{}, refusal
	}
	held := HeldClaim{Claim: claim, Grants: grants}
	c.recordClaim(uid, held.Claim)
	for _, u := range claim.Uses {
		held.Devices = append(held.Devices, c.catalog.Lookup(u.Device).Device)
	}
	return held, nil
}

// RenewClaim notes that a claim which is held has been prepared again with the same devices, perhaps for another pod.
func (c *Core) RenewClaim(uid string, claim pool.Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordClaim(uid, claim)
}

func (c *Core) recordClaim(uid string, claim pool.Claim) {
	delete(c.dra.lost, uid)
	c.dra.now++
	c.dra.claims = maps.Clone(c.dra.claims)
	c.dra.claims[uid] = claim
	c.dra.heldAt[uid] = c.dra.now
	c.announce()
}

// ReleaseClaim ends a claim's holds, if it has any.
func (c *Core) ReleaseClaim(uid string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, held := c.dra.claims[uid]
	if held || c.dra.lost.Has(uid) {
		delete(c.dra.lost, uid)
		c.dra.claims = maps.Clone(c.dra.claims)
		delete(c.dra.claims, uid)
		delete(c.dra.heldAt, uid)
		c.holdsChanged()
		c.announce()
	}
}

// HeldAfter reports whether a claim has been prepared, or prepared again, after the mark.
func (c *Core) HeldAfter(uid string, mark Mark) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dra.heldAt[uid] > mark
}

// DropRetired stops publishing the devices that were retired at the mark already, except for those
// that a claim has. Allocated names those of the claims that are not prepared.
func (c *Core) DropRetired(since Mark, allocated sets.Set[string]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	claimed := c.pool().Claimed()
	retired := c.layout.Published.Retired
	kept := slices.DeleteFunc(slices.Clone(retired), func(d pool.Device) bool {
		return c.dra.retiredAt[d.Name] <= since && !allocated.Has(d.Name) && !claimed.Has(d.Name)
	})
	if len(kept) < len(retired) {
		c.layout.Published.Retired = kept
		c.inputsChanged()
	}
}
