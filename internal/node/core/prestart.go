package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file says when a front end must have memory limits set before a container starts.

// SetLimits puts a pod's memory limits in force on the cards of some devices, each of which comes with
// the limit that its grant has recorded. After an error the container must not start.
type SetLimits func(podUID string, granted map[device.Ref]containerenv.Limit) error

// setsLimits reports whether a name's pods, present or future, get a limit that the proxy itself must set.
func (c *Core) setsLimits(name string) bool {
	for _, d := range c.layout.Devices {
		for i, o := range d.Offers {
			if o.Name == name && containerenv.LimitOf(&d.Offers[i], d.ID, d.Facts.DriverLimits).Method == containerenv.LimitByDmem {
				return true
			}
		}
	}
	isLimited := func(a Allocation) bool { return a.Name == name && a.Limit.Method == containerenv.LimitByDmem }
	for _, h := range c.ledger.holders {
		if slices.ContainsFunc(h.Allocations, isLimited) {
			return true
		}
	}
	return false
}

// NoteLimitsSet records the outcome of [SetLimits] for a pod of the device plugin API. An error is a
// problem until a later call succeeds, or the pod ends.
func (c *Core) NoteLimitsSet(podUID string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.limitErrors[podUID] == nil {
		return
	}
	c.limitErrors[podUID] = err
	maps.DeleteFunc(c.limitErrors, func(uid string, err error) bool {
		_, holds := c.ledger.holderOf(uid)
		return err == nil || !holds
	})
	c.announce()
}

func (c *Core) limitProblems() (problems []string) {
	for uid, err := range c.limitErrors {
		if h, holds := c.ledger.holderOf(uid); holds {
			problems = append(problems, fmt.Sprintf("pod %s cannot start: %v", h.Pod, err))
		}
	}
	return problems
}

func (l *ledger) holderOf(uid string) (_ Holder, holds bool) {
	for _, h := range l.holders {
		if h.UID == uid {
			return h, true
		}
	}
	return Holder{}, false
}
