package cluster

import (
	"time"
)

const (
	// StatusRefresh is a little longer than the kubelet takes to correct the Node's status.
	// What has stayed true for this long is not just news that has yet to arrive.
	StatusRefresh = 12 * time.Second

	// patience outlasts the 90 s for which the kubelet leaves a claim that failed to prepare.
	patience     = 150 * time.Second
	pollInterval = 100 * time.Millisecond
)

// Await polls until check returns nil, and ends the test with its last error if it never does.
func (n *Node) Await(what string, check func() error) {
	n.t.Helper()
	limit := patience
	if n.Name == vmName {
		limit = vmPatience
	}
	for start := time.Now(); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > limit {
			n.t.Fatalf("waited %v for %s: %v", limit, what, err)
		}
	}
}

// Keep polls for the whole period, and ends the test as soon as check returns an error.
func (n *Node) Keep(what string, period time.Duration, check func() error) {
	n.t.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(2 * pollInterval) {
		if err := check(); err != nil {
			n.t.Fatalf("%s stopped being true after %v: %v", what, time.Since(start).Round(time.Millisecond), err)
		}
	}
}
