package core

import (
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
