package pool

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Claim is a prepared ResourceClaim. Its JSON only goes over the status socket; package stored has its form on disk.
type Claim struct {
	// Name is the claim's, and Pod that of a pod that it was reserved for, both as namespace/name.
	Name   string `json:"name"`
	Pod    string `json:"pod"`
	PodUID string `json:"podUID,omitempty"`
	Uses   []Use  `json:"uses"`
}

// Use is one device that the scheduler has allocated to a claim.
type Use struct {
	Request string `json:"request"`
	Device  string `json:"device"`
	// MemoryMiB is what it books of a memory device.
	MemoryMiB int64 `json:"memoryMiB,omitempty"`
	// Admin is set for admin access, which books nothing.
	Admin bool `json:"admin,omitempty"`
	// ShareKiB is a replica's even share of its card's memory when the claim was prepared, if that is known.
	ShareKiB int64 `json:"shareKiB,omitempty"`
	// Limit is fixed when the claim is first prepared.
	Limit containerenv.Limit `json:"limit,omitzero"`
}

// Slots counts a use in its offer's replicas or units.
func (u Use) Slots(d *Device) int {
	if unit := d.Offer.MemoryUnitMiB; unit > 0 {
		return int(max(1, (u.MemoryMiB+unit-1)/unit))
	}
	return 1
}

// SameDevices reports whether the scheduler gave two records of a claim the same devices, in the same amounts.
func (c Claim) SameDevices(other Claim) bool {
	return slices.EqualFunc(c.Uses, other.Uses, func(a, b Use) bool {
		// These two are the proxy's own additions.
		a.ShareKiB = b.ShareKiB
		a.Limit = b.Limit
		return a == b
	})
}

// IsAdmin reports whether one of the claim's requests has admin access.
func (c Claim) IsAdmin(request string) bool {
	return slices.ContainsFunc(c.Uses, func(u Use) bool { return u.Request == request && u.Admin })
}

// Pool is a node's published devices and prepared claims. It is read-only.
type Pool struct {
	*Catalog
	// Claims are by UID.
	Claims map[string]Claim
}

// load is what claims take of the devices and of their cards' counters.
type load struct {
	slots  map[string]int // by device
	shares map[device.Key]int64
}

func (l load) add(d *Device, u Use) {
	if u.Admin {
		return
	}
	if l.slots[d.Name] == 0 {
		l.shares[d.Card()] += d.Share
	}
	l.slots[d.Name] += u.Slots(d)
}

// loadWithout adds up all claims but one.
func (p Pool) loadWithout(uid string) load {
	l := load{slots: map[string]int{}, shares: map[device.Key]int64{}}
	for other, claim := range p.Claims {
		for _, u := range claim.Uses {
			if e := p.Lookup(u.Device); e != nil && other != uid {
				l.add(&e.Device, u)
			}
		}
	}
	return l
}

// capacity counts the slots that claims can have of the device.
func (d *Device) capacity() int {
	if d.ForMany() {
		return d.Offer.Replicas
	}
	return 1
}

// Check judges a claim against the other claims and the device plugin front end, as the last line of
// defence behind the scheduler. It returns a grant for each of the claim's requests.
func (p Pool) Check(uid string, claim Claim) (map[string]replicas.Grant, *replicas.Refusal) {
	taken := p.loadWithout(uid)
	byRequest := map[string][]Use{}
	for _, u := range claim.Uses {
		e := p.Lookup(u.Device)
		if e == nil {
			return nil, claim.refuse(replicas.NotListed, "this node does not publish the device %.100q; %s", u.Device, recreatePod)
		}
		taken.add(&e.Device, u)
		if refusal := p.checkUse(claim, u, e, taken); refusal != nil {
			return nil, refusal
		}
		byRequest[u.Request] = append(byRequest[u.Request], u)
	}
	grants := map[string]replicas.Grant{}
	for request, uses := range byRequest {
		grant, slots := p.grant(uses)
		offer := p.Lookup(uses[0].Device).Offer
		if offer.MaxPerContainer > 0 && slots > offer.MaxPerContainer {
			return nil, claim.refuse(replicas.TooMany, "a container may have at most %d of %s (maxPerContainer); "+
				"delete the pod, which keeps its devices until then, and lower the request", offer.MaxPerContainer, offer.Name)
		}
		grants[request] = grant
	}
	return grants, nil
}

const recreatePod = "the scheduler does not move such a pod, so delete it and create it again"

// checkUse judges one use of the device e. Taken already includes that use.
func (p Pool) checkUse(claim Claim, u Use, e *Entry, taken load) *replicas.Refusal {
	held := p.pluginHolds[e.Card()]
	switch {
	case e.Source != nil && e.Source.Faulty:
		return claim.refuse(replicas.Unhealthy, "the vendor's plugin reports a fault on %s; %s", e.ID, recreatePod)
	case e.lacksVendor():
		return claim.refuse(replicas.VendorAway,
			"the vendor's plugin for %s is not running, or does not list it; the kubelet will try again", e.ID)
	case u.Admin: // it needs no room
		return nil
	case !p.plugin.HoldsKnown:
		return claim.refuse(replicas.HoldsUnknown, "what other pods hold cannot be read from the kubelet; see share-proxy status on this node")
	case len(held) > 0:
		return claim.refuse(replicas.InUse, "another pod has %s as %s; %s", e.ID, held[0].Name, recreatePod)
	case taken.slots[e.Name] > e.capacity() || taken.shares[e.Card()] > Whole:
		return claim.refuse(replicas.NoRoom, "other claims have left too little of %s; %s", e.ID, recreatePod)
	case u.Limit.Method == containerenv.LimitByKill && !e.mayHoldLimitByKill():
		return claim.refuse(replicas.LimitNotSet, "the driver of %s cannot hold the claim's memory limit: %s. Otherwise %s",
			e.ID, cmp.Or(e.Source.Facts.WhyNoLimit, "the card is not known yet, so wait"), recreatePod)
	}
	return nil
}

// mayHoldLimitByKill reports false while the device has no facts, since its driver may yet turn out to hold limits.
func (e *Entry) mayHoldLimitByKill() bool {
	return (e.Offer.KillOveruse || e.Offer.ReclaimOveruse) && e.Source.Facts != rename.Facts{}
}

func (c Claim) refuse(reason replicas.Reason, format string, args ...any) *replicas.Refusal {
	return &replicas.Refusal{
		Reason:  reason,
		Message: fmt.Sprintf("share-proxy refused the claim %s [%s]: %s", c.Name, reason, fmt.Sprintf(format, args...)),
	}
}

// grant is what the vendors are asked for one request, and how many slots that has in all.
func (p Pool) grant(uses []Use) (g replicas.Grant, slots int) {
	g.Shared = true
	var parts []containerenv.Part
	partOf := map[nameOnCard]int{}
	for _, u := range uses {
		e := p.Lookup(u.Device)
		if !slices.ContainsFunc(g.Devices, func(d rename.Device) bool { return d.Resource == e.Resource && d.ID == e.ID }) {
			g.Devices = append(g.Devices, e.Source.Device)
		}
		key := nameOnCard{name: e.Offer.Name, card: e.Card()}
		if _, ok := partOf[key]; !ok {
			partOf[key] = len(parts)
			parts = append(parts, e.part())
		}
		parts[partOf[key]].Limit = u.Limit
		parts[partOf[key]].Slots += int64(u.Slots(&e.Device))
		slots += u.Slots(&e.Device)
		g.Shared = g.Shared && !e.Offer.Exclusive()
	}
	g.Env = containerenv.For(parts)
	return g, slots
}

// part describes the device as a part of its card, with no slots yet.
func (d *Device) part() containerenv.Part {
	return containerenv.Part{
		Offer:       &d.Offer,
		Total:       int64(d.capacity()) * (Whole / d.Share),
		SizeMiB:     d.SizeMiB,
		DetectedMiB: d.Facts.MemoryMiB,
	}
}

// WithTerms records a claim's even shares and limits, for [Pool.Check]. One that is prepared again
// keeps its limit, and a larger share from before, since its containers may still run.
func (p Pool) WithTerms(uid string, claim Claim) Claim {
	before := p.Claims[uid].Uses
	claim.Uses = slices.Clone(claim.Uses)
	for i := range claim.Uses {
		u := &claim.Uses[i]
		e := p.Lookup(u.Device)
		if e == nil {
			continue
		}
		offer := e.Offer
		u.ShareKiB = e.part().ShareKiB()
		if i < len(before) {
			u.ShareKiB = max(u.ShareKiB, before[i].ShareKiB)
			offer.MemoryLimitPercent = before[i].Limit.Percent
		}
		if !u.Admin {
			u.Limit = containerenv.LimitOf(&offer, e.ID, e.Source != nil && e.Source.Facts.DriverLimits)
		}
	}
	return claim
}

// SetsLimits reports whether any claim has a memory limit that the proxy itself must set.
func (p Pool) SetsLimits() bool {
	for _, claim := range p.Claims {
		if slices.ContainsFunc(claim.Uses, func(u Use) bool { return u.Limit.Method == containerenv.LimitByDmem }) {
			return true
		}
	}
	return false
}

// Claimed returns the names of the devices that prepared claims have.
func (p Pool) Claimed() sets.Set[string] {
	claimed := sets.New[string]()
	for _, claim := range p.Claims {
		for _, u := range claim.Uses {
			claimed.Insert(u.Device)
		}
	}
	return claimed
}
