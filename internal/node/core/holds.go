package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Request asks for slots of one name, for one container.
type Request struct {
	Owner Owner
	Name  string
	IDs   []string
	// Verified is set if the front end has read the holds anew for this request. Without that, a
	// card cannot change its name or its kind of use.
	Verified bool
	// PassedOn is set if those of the IDs that are held belong to the requesting pod itself.
	PassedOn bool
	// PodUnits is as in [replicas.Plan.CheckInPod].
	PodUnits int
}

// Reserve judges a request and holds its slots in one step. [Core.Confirm] or [Core.Release] must follow.
func (c *Core) Reserve(req Request) (replicas.Grant, *replicas.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	grant, refusal := c.plan.CheckInPod(req.Name, req.IDs, req.PodUnits)
	if refusal != nil {
		return grant, refusal
	}
	refuse := func(reason replicas.Reason, why string) (replicas.Grant, *replicas.Refusal) {
		message := fmt.Sprintf("share-proxy refused %d of %s [%s]: %s", len(req.IDs), req.Name, reason, why)
		return replicas.Grant{}, &replicas.Refusal{Reason: reason, Message: message}
	}
	held := c.ledger.held(req.Name, req.IDs)
	switch {
	case !req.Verified && (len(held) > 0 || c.ledger.changesUse(req.Name, grant)):
		return refuse(replicas.HoldsUnknown, "the kubelet's record of what other pods hold cannot be read; see share-proxy status on this node")
	case len(held) > 0 && !req.PassedOn:
		return refuse(replicas.InUse, fmt.Sprintf("the kubelet chose %s, but nothing shows that the pod that holds it has ended; "+
			"create the pod again", held[0]))
	}
	ids := slices.Compact(slices.Sorted(slices.Values(req.IDs)))
	h := Holder{Allocations: []Allocation{NewAllocation(req.Name, ids, grant.Env)}}
	c.ledger.set(req.Owner, h)
	c.ledger.noteUse(req.Name, grant)
	if grant.UnitMiB > 0 {
		c.ledger.recent[req.Name] = entry{owner: req.Owner, allocation: &h.Allocations[0]}
	}
	c.holdsChanged()
	return grant, nil
}

// Confirm notes that a reservation has been handed out, and returns it. It is a hold from now on,
// until the front end has evidence that it has ended.
func (c *Core) Confirm(owner Owner) Allocation {
	c.mu.Lock()
	defer c.mu.Unlock()
	allocation := c.ledger.holders[owner].Allocations[0]
	if allocation.UnitMiB > 0 {
		time.AfterFunc(c.sticky, func() { c.endRecent(allocation.Name, owner) })
	}
	return allocation
}

func (c *Core) endRecent(name string, owner Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ledger.recent[name].owner == owner {
		delete(c.ledger.recent, name)
		c.holdsChanged()
	}
}

// Release ends a reservation that was not handed out.
func (c *Core) Release(owner Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.ledger.holders[owner].Allocations {
		if c.ledger.recent[a.Name].owner == owner {
			delete(c.ledger.recent, a.Name)
		}
	}
	c.ledger.release(owner)
	c.holdsChanged()
}

// Update is what a front end has learnt about holds.
type Update struct {
	// Holders replace what their owners held.
	Holders map[Owner]Holder
	// Ended are the owners that hold nothing any more.
	Ended []Owner
	// Complete says that the core has now been told of every hold.
	Complete bool
}

// Record applies an update in one step, so that a slot that changes its owner is never free between.
func (c *Core) Record(u Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	completes := u.Complete && !c.ledger.complete
	if len(u.Holders)+len(u.Ended) == 0 && !completes {
		return
	}
	for _, owner := range u.Ended {
		c.ledger.release(owner)
	}
	for owner, h := range u.Holders {
		c.ledger.set(owner, h)
	}
	if completes {
		c.ledger.complete = true
		c.announce()
	}
	c.holdsChanged()
}

// Held returns those of a name's IDs that have a holder.
func (c *Core) Held(name string, ids []string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ledger.held(name, ids)
}

// KeepListed keeps those of a name's IDs that are held now in its list, even if their holders end,
// until the next call for that name. A slot above a lowered count would otherwise leave the list just
// as it is about to be granted again.
func (c *Core) KeepListed(name string, ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.ledger.kept[name]
	kept := map[string]*Allocation{}
	for _, id := range ids {
		if entries := c.ledger.slots[device.Slot{Name: name, ID: id}]; len(entries) > 0 {
			kept[id] = entries[0].allocation
		} else if before[id] != nil {
			kept[id] = before[id]
		}
	}
	c.ledger.kept[name] = kept
	if len(kept) == 0 {
		delete(c.ledger.kept, name)
	}
	if len(before) > 0 {
		c.holdsChanged()
	}
}
