// Package timing lists how long the proxy waits for things. A wait may delay or refuse a request.
// None of them ever releases a hold.
package timing

import "time"

// Timing holds the waits that tests shorten.
type Timing struct {
	// VendorCall is the deadline of a call to a vendor.
	VendorCall time.Duration
	// ReplayAfter is the deadline of an Allocate that kept replies can answer instead.
	ReplayAfter time.Duration
	// QuickPing is the deadline of a ping that tells a slow vendor from a frozen one.
	QuickPing time.Duration
	// Preference is the deadline of a vendor's preference, which is only a hint.
	Preference time.Duration
	// Ping is the time between checks that an idle vendor still answers.
	Ping time.Duration
	// Grace is how long an absent vendor's shared devices stay listed.
	Grace time.Duration
	// Restart is how long a vendor that is back may take to list each of its resources.
	Restart time.Duration
	// Poll is the time between reads of the holds that the Pod watch does not cover.
	Poll time.Duration
	// Sticky is how long a device stays the advertised one after a memory grant.
	Sticky time.Duration
	// Propagation is how long the kubelet takes to act on a list or on the end of a stream, and
	// the scheduler on a count.
	Propagation time.Duration
	// Drain is how long calls in flight may take when a name is withdrawn or the proxy stops.
	Drain time.Duration
	// PrepareWait is how long a claim waits for its vendor or for room. The kubelet gives up after 45 s.
	PrepareWait time.Duration
	// Retire is how long the scheduler may take to see a device's taint, and to bind the pods that came before it.
	Retire time.Duration
	// Register is how long the kubelet may stay away from the DRA driver before that counts as a fault.
	Register time.Duration
	// Report is how long a problem lasts before it is logged.
	Report time.Duration
}

// Default returns the waits of the product.
func Default() Timing {
	return Timing{
		VendorCall:  10 * time.Second,
		ReplayAfter: 1200 * time.Millisecond,
		QuickPing:   300 * time.Millisecond,
		Preference:  2 * time.Second,
		Ping:        20 * time.Second,
		Grace:       time.Minute,
		Restart:     500 * time.Millisecond,
		Poll:        time.Second,
		Sticky:      500 * time.Millisecond,
		Propagation: 100 * time.Millisecond,
		Drain:       time.Second,
		PrepareWait: 30 * time.Second,
		Retire:      3 * time.Second,
		Register:    10 * time.Second,
		Report:      time.Second,
	}
}
