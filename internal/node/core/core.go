// Package core owns a node's cards: which exist, how they are offered, and who holds them.
//
// Vendors, the config, labels and facts are its inputs. A front end reserves slots and records what
// pods hold, and views read snapshots. The state changes only through the methods of [Core], and
// each change ends in a new plan. The package opens no socket and knows no kubelet API.
package core

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// Core is the state of one node. Its methods may be called from any goroutine, and wait for nothing
// but each other.
type Core struct {
	sticky time.Duration

	mu sync.Mutex
	// The inputs.
	config     *config.Config
	nodeLabels map[string]string
	cordon     []string
	cannotKill string
	inventory  inventory
	ledger     ledger
	dra        draState

	// What follows from them.
	layout  Layout
	plan    *replicas.Plan
	catalog *pool.Catalog
	faults  []Fault

	// What the front ends and the vendors' side report.
	admittable map[string]int
	problems   map[string]problem // by subject
	// limitErrors has, by UID, why the limits of a pod could not be set at its last start.
	limitErrors map[string]error
	// urgentProblems counts the calls of SetUrgentProblem.
	urgentProblems int

	// changed is notified of every change, except of holds that leave the lists alone.
	changed wait.Broadcast
	// updated is notified of those too.
	updated wait.Broadcast
}

// New returns a core without devices, which grants nothing until [Core.Record] has told it of every
// hold. Nil labels stand for labels not yet read. Sticky is how long a device stays the advertised
// one after a memory grant.
func New(cfg *config.Config, labels map[string]string, sticky time.Duration) *Core {
	c := &Core{
		sticky:      sticky,
		config:      cfg,
		nodeLabels:  maps.Clone(labels),
		inventory:   newInventory(),
		ledger:      newLedger(),
		dra:         newDRAState(),
		admittable:  map[string]int{},
		limitErrors: map[string]error{},
		problems:    map[string]problem{},
	}
	c.inputsChanged()
	return c
}

// Plan returns the plan, and a channel that is closed when its lists may be out of date.
func (c *Core) Plan() (plan *replicas.Plan, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plan, c.changed.Next()
}

// inputsChanged plans from the start.
func (c *Core) inputsChanged() {
	for {
		c.layout = c.layOut(c.config)
		c.plan = c.ledger.applyTo(c.layout.Idle)
		c.judgePool()
		dropped := c.inventory.forgetUnheld(c.pool().Occupancy)
		if !dropped {
			break
		}
	}
	c.dra.noteRetired(c.layout.Published.Retired)
	c.ledger.forgetAbsent(c.layout.Devices)
	c.faults = c.inventory.faults(c.layout.Devices)
	c.announce()
}

func (c *Core) layOut(cfg *config.Config) Layout {
	return LayOut(Inputs{
		Config:      cfg,
		Labels:      c.nodeLabels,
		Cordon:      c.cordon,
		Devices:     c.inventory.devices(),
		LastLabels:  c.layout.Labels,
		Published:   c.layout.Published,
		DRAUnusable: c.dra.unusable,
		CannotKill:  c.cannotKill,
	})
}

// holdsChanged plans the same devices again.
func (c *Core) holdsChanged() {
	before := c.plan
	c.plan = c.ledger.applyTo(c.layout.Idle)
	tainted := c.judgePool()
	dropped := c.inventory.forgetUnheld(c.pool().Occupancy)
	switch {
	case dropped:
		c.inputsChanged()
	case tainted || !sameLists(before, c.plan):
		c.announce()
	default:
		c.updated.Notify() // the views care, but the front ends' lists are as they were
	}
}

func (c *Core) announce() {
	c.changed.Notify()
	c.updated.Notify()
}

func sameLists(a, b *replicas.Plan) bool {
	names := a.Names()
	return slices.Equal(names, b.Names()) && !slices.ContainsFunc(names, func(name string) bool { return !a.SameList(b, name) })
}
