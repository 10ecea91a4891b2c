package rename

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/api"
)

// This file decides where an offer's memoryLimit and memoryOverhead can apply.

// checkLimit says why an offer with its final count cannot have its limit on this device, if so.
func (a *Assignment) checkLimit(o config.Offer) error {
	switch {
	case o.MemoryLimitPercent == 0 || o.Exclusive():
		return nil
	case a.isNVIDIA() && api.UsesPlaceholder(o.Env, api.PlaceholderMemoryFraction):
		return api.ErrFractionBesideLimit
	case a.Facts == Facts{} && a.isNVIDIA():
		return fmt.Errorf("it has a memoryLimit, and %w", a.needsNVML("the driver's version"))
	case a.Facts == Facts{}:
		return fmt.Errorf("it has a memoryLimit, and the card behind a device of %s is not known; "+
			"remove the limit, unless that is a GPU of AMD or Intel that sysfs has yet to show", a.Resource)
	case a.Facts.DriverLimits || o.KillOveruse || o.ReclaimOveruse:
		return nil
	}
	fallback := "reclaim"
	if o.MemoryLimitPercent == 100 {
		fallback = "kill"
	}
	return fmt.Errorf(`the driver cannot hold its memoryLimit: %s; or add "overuse: %s" to the offer, to hold the limit by a kill`,
		cmp.Or(a.Facts.WhyNoLimit, "nothing shows that it can"), fallback)
}

// checkOverhead says why an offer with its final count cannot have its overhead on this device, if so.
func (a *Assignment) checkOverhead(o config.Offer) error {
	leastMiB := cmp.Or(o.MemoryUnitMiB, o.ReplicaMemoryMiB, a.SizeMiB/int64(max(1, o.Replicas)))
	if o.MemoryOverheadMiB > 0 && o.MemoryOverheadMiB >= leastMiB {
		return api.OverheadTooLarge(o.MemoryOverheadMiB, leastMiB)
	}
	return nil
}

// withholdLimitedShares takes the limited offers off the vendor's shares of a card that no rule divides.
// They come about when a replicasLabel is 1.
func withholdLimitedShares(shares []*Assignment) {
	if len(shares) == 1 { // the one share is the whole card
		return
	}
	hasLimit := func(o config.Offer) bool { return o.MemoryLimitPercent > 0 }
	for _, a := range shares {
		if slices.ContainsFunc(a.Offers, hasLimit) {
			a.Offers = slices.DeleteFunc(a.Offers, hasLimit)
			a.problem("has its offer with a memoryLimit withheld", errors.New("with one replica it would offer the vendor's "+
				"own shares, which book no part of the card; give more replicas, or turn off the plugin's own sharing"))
		}
	}
}

// dropLimitsOfWholeCards is for offers whose replicasLabel is 1. A pod may use all of such a card.
func dropLimitsOfWholeCards(all []Assignment) {
	for _, a := range all {
		for i := range a.Offers {
			if a.Offers[i].Exclusive() {
				a.Offers[i].MemoryLimitPercent = 0
			}
		}
	}
}
