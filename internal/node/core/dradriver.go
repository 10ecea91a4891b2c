package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/share-proxy/share-proxy/internal/node/core/pool"
)

// This file has what the DRA front end reports about itself.

// ErrDriverStarting is the fault of a driver that the kubelet has yet to find. It taints the devices like
// any other, but is no problem to report.
var ErrDriverStarting = errors.New("the driver is starting")

// SetDriver says why the DRA driver cannot run. Nil says that it can.
func (c *Core) SetDriver(unusable error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fmt.Sprint(unusable) != fmt.Sprint(c.dra.unusable) {
		c.dra.unusable = unusable
		c.inputsChanged()
	}
}

// SetDriverRegistered says whether the kubelet has accepted the DRA driver, and is connected to it.
func (c *Core) SetDriverRegistered(registered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if registered != c.dra.registered {
		c.dra.registered = registered
		c.announce()
	}
}

// SetDriverFault records why one part of the DRA driver keeps it from preparing claims. Nil clears that.
// While there is any fault, every device has a taint.
func (c *Core) SetDriverFault(part string, fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fmt.Sprint(fault) == fmt.Sprint(c.dra.faults[part]) {
		return
	}
	if fault == nil {
		delete(c.dra.faults, part)
	} else {
		c.dra.faults[part] = fault
	}
	c.judgePool()
	c.announce()
}

// SetReplyFault records why the vendor's reply for these devices cannot be given to a container. Nil clears that.
// So does a new config, or a restart of the vendor's plugin, since the reply may then differ.
func (c *Core) SetReplyFault(devices []pool.Device, fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fault == nil && len(c.dra.replyFaults) == 0 {
		return
	}
	for _, d := range devices {
		if fault == nil {
			delete(c.dra.replyFaults, d.OfferKey())
		} else {
			c.dra.replyFaults[d.OfferKey()] = fmt.Errorf("%s takes no new pod on %s: %w", d.Offer.Name, d.ID, fault)
		}
	}
	c.judgePool()
	c.announce()
}

// forgetReplyFaults is for a vendor resource whose plugin has gone.
func (s *draState) forgetReplyFaults(resource string) {
	maps.DeleteFunc(s.replyFaults, func(key pool.OfferKey, _ error) bool { return key.Resource == resource })
}

// driverFaults returns the faults to report. They do not matter to a node that publishes no device.
func (c *Core) driverFaults() (faults []error) {
	if len(c.catalog.Entries) == 0 {
		return nil
	}
	for _, part := range slices.Sorted(maps.Keys(c.dra.faults)) {
		if fault := c.dra.faults[part]; !errors.Is(fault, ErrDriverStarting) {
			faults = append(faults, fault)
		}
	}
	return faults
}
