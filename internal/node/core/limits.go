package core

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/device"
)

// This file adds up the memory limits of an account's slots.

// limitSum has an entry for each of the vendors' devices on which an account has slots. That is
// one, except on a card with partitions.
type limitSum []deviceLimit

type deviceLimit struct {
	device  device.Ref
	sizeKiB int64
	kib     int64
	// method is empty if none of the slots has a limit.
	method containerenv.LimitMethod
	// unlimited is set if one of them has none, and so lets its pod use all of the device.
	unlimited bool
}

func (s *limitSum) add(l line) {
	s.include(deviceLimit{
		device:    l.device,
		sizeKiB:   l.deviceMiB << 10,
		kib:       l.limit.KiB(l.amount.KiB),
		method:    l.limit.Method,
		unlimited: l.limit.Percent == 0,
	})
}

func (s *limitSum) takeIn(other limitSum) {
	for _, d := range other {
		s.include(d)
	}
}

func (s *limitSum) include(more deviceLimit) {
	i := slices.IndexFunc(*s, func(d deviceLimit) bool { return d.device == more.device })
	if i < 0 {
		*s = append(*s, more)
		return
	}
	d := &(*s)[i]
	d.kib += more.kib
	d.method = commonMethod(d.method, more.method)
	d.unlimited = d.unlimited || more.unlimited
}

// commonMethod takes an empty method for that of a slot without a limit.
func commonMethod(a, b containerenv.LimitMethod) containerenv.LimitMethod {
	switch {
	case a == "" || a == b:
		return b
	case b == "":
		return a
	}
	return containerenv.LimitByKill
}

// settleLimit sets the account's limit once all its slots are added. That is at most the card, and never below the booking.
func (a *Account) settleLimit() {
	var kib int64
	var method containerenv.LimitMethod
	for _, d := range a.limits {
		switch {
		case d.sizeKiB == 0 && d.unlimited:
			return
		case d.sizeKiB == 0:
			kib += d.kib
		case d.unlimited:
			kib += d.sizeKiB
		default:
			kib += min(d.kib, d.sizeKiB)
		}
		method = commonMethod(method, d.method)
	}
	if method != "" {
		a.LimitMiB = max(kib>>10, a.Booked.MiB())
		a.LimitMethod = method
	}
}

// looser returns the limit that allows more, of two grants of one slot. They differ only if the config
// changed between two containers of a pod.
func looser(a, b containerenv.Limit) containerenv.Limit {
	if a.Percent == 0 || b.Percent == 0 {
		return containerenv.Limit{}
	}
	return containerenv.Limit{Percent: max(a.Percent, b.Percent), Method: commonMethod(a.Method, b.Method)}
}
