package core

import (
	"slices"
	"strings"
)

// This file says what the books know of a pod on a card that it does not hold.

// StrayAccount returns an account with a booking of 0, for a pod that uses a card which it does not hold.
// It returns nil unless the pod has slots, all of them parts of cards under overuse: kill or reclaim, and no admin access.
// It also returns nil if a card that the pod holds may be the same hardware as this one.
func (b Books) StrayAccount(card *Card, uid string) *Account {
	var stray *Account
	for _, held := range b.Cards {
		if slices.ContainsFunc(held.admins, func(p PodRef) bool { return p.UID == uid }) {
			return nil
		}
		a := held.AccountOf(uid)
		if a == nil {
			continue
		}
		if mayBeOneCard(held, card) || !a.Limited() || (!a.Kill && !a.Reclaim) {
			return nil
		}
		if stray == nil {
			m := a.Member(uid)
			stray = &Account{Members: []Member{{PodRef: m.PodRef, Priority: m.Priority}}, Stray: true, Name: a.Name, Kind: a.Kind}
		}
		stray.Reclaim = stray.Reclaim || a.Reclaim
		stray.Doubt = max(stray.Doubt, a.Doubt)
	}
	if stray == nil {
		return nil
	}
	stray.Kill = !stray.Reclaim
	// A gap on any card counts, since it can hide a slot of an offer that allows no kill. A network card is on none.
	for _, g := range b.gaps {
		if g.mayBeOf(stray.Members[0].PodRef) && slices.ContainsFunc(b.Cards, g.mayBeOn) {
			stray.Doubt = max(stray.Doubt, g.doubt)
		}
	}
	return stray
}

// mayBeOneCard allows for MIG. NVML can list a process on its device's card too, and on other devices that share its memory.
func mayBeOneCard(a, b *Card) bool {
	x := a.physicalID()
	y := b.physicalID()
	return x == y || x == "" || y == ""
}

// physicalID returns "" for a MIG device whose card is not known.
func (c *Card) physicalID() string {
	if strings.HasPrefix(string(c.DriverID), "MIG-") {
		return c.First.Facts.Parent
	}
	return string(c.DriverID)
}
