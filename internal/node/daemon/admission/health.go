package admission

import (
	"errors"
	"fmt"

	"github.com/share-proxy/share-proxy/internal/node/core"
)

// Idle reports whether the proxy has nothing to do, because the node has no GPU.
func (p *Proxy) Idle(snap core.Snapshot) bool {
	return len(snap.Vendors) == 0 && p.noGPU != nil && p.noGPU()
}

// Snapshot is that of the core, with the one problem that no event announces: that no vendor has come.
func (p *Proxy) Snapshot() core.Snapshot {
	snap := p.core.Snapshot()
	if len(snap.Vendors) == 0 && !p.Idle(snap) {
		snap.AddProblems(p.vendors.WhyNone().Error())
	}
	return snap
}

// Alive says why only a restart would help. It looks at this process alone, never at its peers,
// and does not return while the proxy is stuck.
func (p *Proxy) Alive() error {
	p.core.Plan() // it takes the lock of the core
	return errors.Join(p.vendors.Alive(), p.driver.Alive())
}

// VendorAlive says why the plugin whose sockets have this prefix should be restarted.
func (p *Proxy) VendorAlive(prefix string) error { return p.vendors.Missing(prefix) }

// Ready says why the node's devices are not on offer as they should be. That reaches the
// network, so it leaves out the problems that can name a pod.
func (p *Proxy) Ready() error {
	snap := p.Snapshot()
	if p.Idle(snap) {
		return nil
	}
	if len(snap.Vendors) == 0 {
		return p.vendors.WhyNone()
	}
	var errs []error
	var connected, offered bool
	var withheld []string
	for _, d := range snap.Devices {
		offered = offered || len(d.Offers) > 0
		withheld = append(withheld, d.Problems...)
		if d.Away && !d.Gone {
			return fmt.Errorf("the vendor's plugin for %s is not connected, or does not answer", d.Resource)
		}
	}
	for _, up := range snap.Vendors {
		connected = connected || up
	}
	if !connected {
		errs = append(errs, errors.New("no vendor's plugin is connected"))
	}
	if !snap.HoldsKnown {
		errs = append(errs, errors.New("no slot is on offer until the proxy has read from the kubelet which slots pods hold; see share-proxy status"))
	}
	if len(withheld) > 0 && !offered {
		errs = append(errs, fmt.Errorf("every device is withheld: %s", withheld[0]))
	}
	for _, name := range snap.Plan.Names() {
		if _, ok := snap.Admittable[name]; !ok {
			errs = append(errs, fmt.Errorf("%s is not registered with the kubelet", name))
		}
	}
	if len(snap.Published.Offered) > 0 && !snap.DriverRegistered {
		errs = append(errs, errors.New("the DRA driver is not registered with the kubelet"))
	}
	if len(snap.Published.Offered) > 0 {
		errs = append(errs, snap.DriverFaults...)
	}
	return errors.Join(errs...)
}
