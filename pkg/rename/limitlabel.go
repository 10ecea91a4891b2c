package rename

import (
	"errors"
	"fmt"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file defines [api.MemoryLimitLabel]. Rules take it from the devices' facts. The Node's copy comes
// too late for the first pods, and on some nodes never.

// CanLimit reports whether a node with these devices has the label share-proxy.io/memory-limit=driver: it has
// a card, and the drivers of all its cards can hold a memory limit. Shown is false if the label is
// lacking only because there is no card, or because the facts of one are yet to come.
func CanLimit(devices []Assignment) (can, shown bool) {
	v, hasCard := judgeDrivers(devices)
	return v == yes, hasCard && v.unknown == nil
}

// judgeDrivers gives no for a node without a card. A device that never has facts counts as no card.
func judgeDrivers(devices []Assignment) (_ verdict, hasCard bool) {
	var unknown error
	for i := range devices {
		d := &devices[i].Device
		switch {
		case d.Gone || d.Facts.NotGPU:
		case d.Facts.DriverLimits:
			hasCard = true
		case d.Facts != Facts{}:
			return no, true
		case !d.Faulty && unknown == nil: // a faulty card may never get facts, and takes no pod
			unknown = d.awaitsFacts()
		}
	}
	if unknown != nil {
		return verdict{unknown: unknown}, true
	}
	return judged(hasCard), hasCard
}

// awaitsFacts says what is to describe a device without facts. It returns nil if nothing will.
func (d Device) awaitsFacts() error {
	const fact = "the label " + api.MemoryLimitLabel
	_, isAddress := device.PCIAddress(d.ID)
	_, isShare := device.CardID(d.ID)
	switch {
	case device.IsNVIDIA(d.ID):
		return d.needsNVML(fact)
	case strings.HasPrefix(d.ID, device.AMDPartitionPrefix):
		return errors.New(fact + " is unknown, because sysfs has not shown which card an AMD partition is on; " +
			"if that lasts, run share-proxy's container privileged, so that it may read the KFD topology")
	case isAddress || isShare:
		return fmt.Errorf("%s is unknown, because sysfs has not shown a device of %s; if that lasts, select on another label", fact, d.Resource)
	}
	return nil
}

// matchLimitLabel judges a requirement on that label, given the verdict on the drivers.
func matchLimitLabel(r k8slabels.Requirement, drivers verdict) verdict {
	if drivers.unknown != nil {
		return drivers
	}
	labels := k8slabels.Set{}
	if drivers == yes {
		labels[api.MemoryLimitLabel] = api.MemoryLimitByDriver
	}
	return judged(r.Matches(labels))
}
