package deviceplugin

import "time"

// admittable is the healthy count that the kubelet has surely taken in. It falls before a list is
// sent, and rises only a delay after.
type admittable struct {
	delay time.Duration
	count int
	// pending has the lists that were sent less than the delay ago, oldest first.
	pending []pendingCount
	// due fires when the oldest has had its delay. It is nil while none is pending.
	due <-chan time.Time
}

type pendingCount struct {
	healthy int
	dueAt   time.Time
}

// lower is called before a list is sent. It returns the new count.
func (a *admittable) lower(healthy int) int {
	a.count = min(a.count, healthy)
	return a.count
}

// noteSent is called after a list was sent.
func (a *admittable) noteSent(healthy int) {
	a.pending = append(a.pending, pendingCount{healthy: healthy, dueAt: time.Now().Add(a.delay)})
	if a.due == nil {
		a.due = time.After(a.delay)
	}
}

// raise is called when due has fired. It returns the new count: the lowest of the oldest pending list
// and all after it, since the kubelet may be using any of them.
func (a *admittable) raise() int {
	a.count = a.pending[0].healthy
	a.pending = a.pending[1:]
	for _, later := range a.pending {
		a.count = min(a.count, later.healthy)
	}
	a.due = nil
	if len(a.pending) > 0 {
		a.due = time.After(time.Until(a.pending[0].dueAt))
	}
	return a.count
}
