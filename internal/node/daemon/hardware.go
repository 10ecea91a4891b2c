package daemon

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/internal/node/input/nvmlrestart"
)

// newHardwareWatcher returns a watcher that gives its facts to the core and the Node. It calls exit
// if only a new container can get NVML.
func (d *daemon) newHardwareWatcher(exit func(cause error)) *facts.Watcher {
	restart := nvmlrestart.New(d.Admission.VendorDir)
	return facts.NewWatcher(d.Log, d.Admission.Cgroups, func(inventory facts.Inventory) {
		d.gpus.Look(inventory.Err) // first, so that those who wait for the core see its outcome
		d.proxy.SetFacts(inventory.ByID, inventory.WhyNoFacts())
		if d.agent != nil {
			d.agent.SetInventory(inventory)
		}
		if restart.Consider(inventory, d.proxy.Snapshot()) {
			exit(nvmlrestart.Err)
		}
	})
}

// tellOfDevices gives the watcher what the vendors list.
func tellOfDevices(hardware *facts.Watcher, snap core.Snapshot) {
	var ids []string
	var vendorAway bool
	for _, d := range snap.Devices {
		ids = append(ids, d.ID)
		if d.Away && !d.Gone {
			vendorAway = true
		}
	}
	slices.Sort(ids)
	hardware.SetIDs(ids)
	hardware.SetVendorAway(vendorAway)
}
