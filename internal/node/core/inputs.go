package core

import (
	"maps"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// SetConfig applies a new config. It refuses one that changes the memory unit of a name that pods
// hold, and keeps the old one.
func (c *Core) SetConfig(cfg *config.Config) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := CheckUnits(c.plan, c.layOut(cfg).Devices); err != nil {
		return err
	}
	c.config = cfg
	clear(c.dra.replyFaults)
	c.inputsChanged()
	return nil
}

// SetLabels gives the node's labels.
func (c *Core) SetLabels(labels map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodeLabels = map[string]string{} // nil would mean that they are unread
	maps.Copy(c.nodeLabels, labels)
	c.inputsChanged()
}

// SetCannotKill gives [Inputs.CannotKill].
func (c *Core) SetCannotKill(why string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cannotKill = why
	c.inputsChanged()
}

// SetFacts gives what is known about the hardware, by the vendors' IDs. A device that had facts and
// has none now no longer exists, whatever its vendor lists. WhyNot, if known, explains an NVIDIA
// device that is left out.
func (c *Core) SetFacts(facts map[string]rename.Facts, whyNot string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inventory.setFacts(maps.Clone(facts), whyNot)
	c.inputsChanged()
}

// SetVendor gives the state of one vendor resource.
func (c *Core) SetVendor(resource string, v Vendor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inventory.setVendor(resource, v)
	if !v.Answers {
		c.dra.forgetReplyFaults(resource)
	}
	c.inputsChanged()
}
