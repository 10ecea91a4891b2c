package deviceplugin

import "time"

// admittable is the healthy count that the kubelet has surely taken in. It falls before a list is
// sent, and rises only a delay after.
type admittable struct {
	delay time.Duration
	count int
	// due fires when the count can rise to least. It is nil while no rise is pending.
	due <-chan time.Time
	// least is the lowest count sent since due was set, and latest is the last one.
	least, latest int
}

// lower is called before a list is sent. It returns the new count.
func (a *admittable) lower(healthy int) int {
	a.count = min(a.count, healthy)
	return a.count
}

// noteSent is called after a list was sent.
func (a *admittable) noteSent(healthy int) {
	a.latest = healthy
	if a.due != nil {
		a.least = min(a.least, healthy)
		return
	}
	a.least = healthy
	a.due = time.After(a.delay)
}

// raise is called when due has fired. It returns the new count.
func (a *admittable) raise() int {
	a.count = a.least
	a.due = nil
	if a.count < a.latest {
		a.noteSent(a.latest)
	}
	return a.count
}
