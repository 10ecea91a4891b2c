package usage

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file decides whether a pod works on a card. That it does not needs evidence too.

// IsIdle reports whether a pod with an account has been seen to do nothing on the card for longer than one quick reading shows.
func (c Card) IsIdle(uid string) bool {
	const leastSeconds = 2
	return slices.ContainsFunc(c.holders, func(h holder) bool {
		return h.uid == uid && h.figures.IdleSeconds != nil && *h.figures.IdleSeconds >= leastSeconds
	})
}

// podBusy returns a pod's utilisation of a card, which is 0 only if it is proven idle, and nil if it is unknown.
// Load is the card's, and users are all its processes.
func podBusy(uid string, card *core.Card, load *meter.Load, users Users) *int {
	own := users.OfPod(uid)
	busy := own.busy()
	if busy != nil && *busy > 0 {
		return busy
	}
	if slices.ContainsFunc(own, func(u User) bool { return u.Uncounted }) {
		return nil
	}
	// An entry of NVML's list whose process is not known may be this pod's.
	if busy != nil && !slices.ContainsFunc(users, func(u User) bool { return u.MayBeStale && u.trust == stale }) {
		return busy
	}
	if load != nil && uncredited(*load, uid, card, users).Busiest() == 0 {
		return new(0)
	}
	return nil
}

// uncredited returns the part of a card's work that is not that of the other pods that hold it. The
// host's processes and other pods' do not count, since an MPS server or a display works for its clients.
func uncredited(load meter.Load, uid string, card *core.Card, users Users) meter.Load {
	for _, u := range users {
		if u.Pod != uid && card.AccountOf(u.Pod) != nil {
			load = load.Minus(u.Load)
		}
	}
	return load
}

// busy adds up their utilisation. It is nil unless one is known to work, or all are known to be idle.
func (users Users) busy() *int {
	sum := 0
	known := true
	for _, u := range users {
		if u.Busy == nil {
			known = false
		} else {
			sum += *u.Busy
		}
	}
	if !known && sum == 0 {
		return nil
	}
	return new(min(sum, 100))
}
