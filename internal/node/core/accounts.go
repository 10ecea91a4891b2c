package core

import (
	"cmp"
	"maps"
	"slices"
)

// sumUp adds a card's lines up, into one account for each pod. Pods that share a slot share an account.
func (c *Card) sumUp(lines map[lineKey]line) {
	// The order decides which offer names an account.
	keys := slices.SortedFunc(maps.Keys(lines), func(a, b lineKey) int {
		return cmp.Or(cmp.Compare(a.owner, b.owner), cmp.Compare(a.id, b.id), cmp.Compare(a.use, b.use))
	})
	for _, key := range keys {
		l := lines[key]
		if l.admin {
			c.admins = append(c.admins, l.pods...)
			continue
		}
		c.Held = true
		c.Booked = c.Booked.plus(l.amount)
		if len(l.pods) > 0 {
			c.joinAccounts(l).add(l)
		}
	}
	for _, pod := range c.admins {
		if account := c.AccountOf(pod.UID); account != nil {
			account.Admin = true
		}
	}
	for _, account := range c.Accounts {
		slices.SortFunc(account.Members, func(a, b Member) int { return cmp.Compare(a.UID, b.UID) })
		account.Reclaim = account.Reclaim && !account.Kill
		account.settleLimit()
	}
}

// joinAccounts returns the one account that all the pods of a line are in from now on.
func (c *Card) joinAccounts(l line) *Account {
	var joint *Account
	for _, pod := range l.pods {
		account := c.AccountOf(pod.UID)
		if account == nil {
			account = &Account{Members: []Member{{PodRef: pod}}, Kill: true, Reclaim: true, Name: l.name, Kind: l.kind}
			c.Accounts = append(c.Accounts, account)
		}
		if joint == nil {
			joint = account
		} else if account != joint {
			joint.takeIn(account)
			c.Accounts = slices.DeleteFunc(c.Accounts, func(a *Account) bool { return a == account })
		}
	}
	return joint
}

func (a *Account) takeIn(other *Account) {
	a.Members = append(a.Members, other.Members...)
	a.Booked = a.Booked.plus(other.Booked)
	a.Holding = a.Holding.plus(other.Holding)
	a.Kill = a.Kill && other.Kill
	a.Reclaim = a.Reclaim && other.Reclaim
	a.limits.takeIn(other.limits)
	a.BelowToday = a.BelowToday || other.BelowToday
}

func (a *Account) add(l line) {
	a.Booked = a.Booked.plus(l.amount)
	a.Holding = a.Holding.plus(l.holding)
	a.Kill = a.Kill && l.kill
	a.Reclaim = a.Reclaim && (l.kill || l.reclaim)
	a.limits.add(l)
	a.BelowToday = a.BelowToday || l.belowToday
	for i := range a.Members {
		m := &a.Members[i]
		if !slices.ContainsFunc(l.pods, func(p PodRef) bool { return p.UID == m.UID }) {
			continue
		}
		m.KiB += l.amount.KiB
		if len(l.pods) == 1 {
			m.SoleKiB += l.amount.KiB
		}
	}
}
