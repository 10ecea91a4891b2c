package core

import (
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Snapshot is the node at one moment. It is read-only.
type Snapshot struct {
	Config *config.Config
	// Labels, BadLabels, Cordon and Devices are those of the [Layout].
	Labels    map[string]string
	BadLabels error
	Cordon    Cordon
	Devices   []rename.Assignment
	// CannotKill is that of the [Inputs].
	CannotKill string
	// Plan is the device plugin front end's, and Pool that of DRA. Pool's Usage covers both.
	Plan *replicas.Plan
	Pool pool.Pool
	// Published and WantsDRA are those of the [Layout].
	Published pool.Published
	WantsDRA  bool
	// DriverRegistered is set while the kubelet has accepted the DRA driver, and is connected to it.
	DriverRegistered bool
	// DriverFaults keep that driver from preparing claims. They are among the problems too.
	DriverFaults []error
	// Mark dates the snapshot.
	Mark Mark
	// HoldsKnown is false until a front end has read every hold.
	HoldsKnown bool
	// ClaimsLost is set while a claim is prepared that Pool lacks, because its record is damaged.
	ClaimsLost bool
	// Vendors says for each vendor resource whether its plugin is connected and answers.
	Vendors map[string]bool
	// Admittable has an entry for each name that the kubelet watches: its healthy count, which
	// falls at once and rises only when the kubelet has had time to take in the list.
	Admittable map[string]int
	// Problems are sorted, each with its cause and fix.
	Problems []string
	// ProblemsByID has the same texts.
	ProblemsByID map[ProblemID]string
	// Faults are the problems that each name a faulty card.
	Faults []string
	// FaultyCards has every faulty card, also where there are too many for a problem each.
	FaultyCards []Fault
	// Changed is closed at the next change, except of holds that leave every list as it is.
	Changed <-chan struct{}
	// Updated is closed at the next change of any kind.
	Updated <-chan struct{}
}

// Snapshot returns the state now.
func (c *Core) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot()
}

func (c *Core) snapshot() Snapshot {
	snap := Snapshot{
		Config:           c.config,
		Labels:           c.layout.Labels,
		BadLabels:        c.layout.BadLabels,
		Cordon:           c.layout.Cordon,
		Devices:          c.layout.Devices,
		CannotKill:       c.cannotKill,
		Plan:             c.plan,
		Pool:             c.pool(),
		Published:        c.layout.Published,
		WantsDRA:         c.layout.WantsDRA,
		DriverRegistered: c.dra.registered,
		DriverFaults:     c.driverFaults(),
		Mark:             c.dra.now,
		HoldsKnown:       c.ledger.complete,
		ClaimsLost:       len(c.dra.lost) > 0,
		Vendors:          map[string]bool{},
		Admittable:       map[string]int{},
		Faults:           describeFaults(c.faults),
		FaultyCards:      c.faults,
		Changed:          c.changed.Next(),
		Updated:          c.updated.Next(),
	}
	c.addProblems(&snap)
	for resource, r := range c.inventory.vendors {
		snap.Vendors[resource] = r.Answers
	}
	for name, admittable := range c.admittable {
		_, healthy := c.plan.Count(name)
		snap.Admittable[name] = min(admittable, healthy)
	}
	return snap
}

// Names returns the names of both front ends, sorted.
func (s Snapshot) Names() []string {
	names := s.Plan.Names()
	for _, e := range s.Pool.Entries {
		if !slices.Contains(names, e.Offer.Name) {
			names = append(names, e.Offer.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Listing is what a front end needs to publish one name.
type Listing struct {
	Plan *replicas.Plan
	// PreStart is set if the name needs PreStartContainer: for a vendor behind it, or because of SetsLimits.
	PreStart bool
	// SetsLimits is set if the proxy must set a memory limit before some of its containers start.
	SetsLimits bool
	// Orphaned is set if pods hold the name only on devices that no vendor has listed, so that the
	// plan has no list for it.
	Orphaned bool
	Changed  <-chan struct{}
}

// Listing returns the state of one name now.
func (c *Core) Listing(name string) Listing {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := Listing{Plan: c.plan, SetsLimits: c.setsLimits(name), Changed: c.changed.Next()}
	l.PreStart = l.SetsLimits || c.inventory.needsPreStart(c.plan, name)
	if !c.plan.Lists(name) {
		for key := range c.ledger.slots {
			l.Orphaned = l.Orphaned || key.Name == name
		}
	}
	return l
}

// AsksForPreStart reports whether a vendor resource wants PreStartContainer. That is remembered for
// as long as pods hold its devices.
func (c *Core) AsksForPreStart(resource string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.inventory.vendors[resource]
	return r != nil && r.PreStart
}

// SetAdmittable notes that the kubelet watches a name, and how many of its slots it can admit pods to.
func (c *Core) SetAdmittable(name string, count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if before, ok := c.admittable[name]; !ok || before != count {
		c.admittable[name] = count
		if !ok {
			c.judgePool()
		}
		c.announce()
	}
}

// SetUnwatched notes that the kubelet no longer watches a name.
func (c *Core) SetUnwatched(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.admittable, name)
	c.judgePool()
	c.announce()
}

// Call is a finished request from the kubelet, as a front end reports it to the views.
type Call struct {
	Method, Name string
	Duration     time.Duration
	// Refusal is set if the call failed.
	Refusal *replicas.Refusal
	// Replayed is set if kept replies stood in for an absent vendor.
	Replayed bool
}
