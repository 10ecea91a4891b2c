package upstream

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	k8swait "k8s.io/apimachinery/pkg/util/wait"
)

// fetcher asks one connection for the replies of single devices, and backs off while that fails.
type fetcher struct {
	*Vendors
	conn *vendorConn
	// asked has the devices that this connection has been asked for at least once.
	asked sets.Set[string]
	// worked is set once the plugin has given a reply outside an admission. Some give none then, and
	// their errors say nothing about a device.
	worked  bool
	backoff k8swait.Backoff
	retryAt time.Time
}

func (v *Vendors) fetchBackoff() k8swait.Backoff {
	return k8swait.Backoff{Duration: v.Timing.Poll, Factor: 2, Steps: math.MaxInt, Cap: 30 * v.Timing.Poll}
}

// fetch asks for the devices that are due. It returns when to call it again, or 0.
func (f *fetcher) fetch(ctx context.Context, calls dueCalls) (retryIn time.Duration) {
	if len(calls.unfetched)+len(calls.refused) == 0 {
		f.backoff = f.fetchBackoff()
		f.retryAt = time.Time{}
		return 0
	}
	var due []string
	if time.Now().Before(f.retryAt) {
		due = slices.DeleteFunc(calls.unfetched, f.asked.Has) // only new devices skip the pause
	} else {
		due = f.beginRound(calls)
	}
	outcomes := map[string]outcome{}
	for _, id := range due {
		reply, err := f.conn.allocate(ctx, f.Timing.VendorCall, []string{id}, nil)
		if ctx.Err() != nil {
			return 0
		}
		if timedOut(err) && !slices.Contains(calls.refused, id) {
			f.markHung(f.conn, id)
			break
		}
		if err != nil && !f.asked.Has(id) {
			f.Log.Warn("cannot cache the vendor's reply for a device, so new pods on it fail while that plugin restarts",
				"resource", f.conn.resource, "device", id, "error", err)
		}
		outcomes[id] = outcome{reply: reply, err: err}
		f.asked.Insert(id)
		f.worked = f.worked || err == nil
	}
	maps.DeleteFunc(outcomes, func(_ string, o outcome) bool { return o.err != nil && (!f.worked || !aboutDevice(o.err)) })
	f.takeOutcomes(f.conn, outcomes)
	return max(time.Until(f.retryAt), time.Millisecond)
}

// beginRound sets the time of the next round, and returns the devices to ask for in this one.
func (f *fetcher) beginRound(calls dueCalls) []string {
	due := slices.Concat(calls.unfetched, calls.refused)
	pause := f.backoff.Step()
	if !f.worked {
		if pause == f.backoff.Cap {
			f.reopenRefused(f.conn) // only a pod's own request can show whether they work
		} else if calls.spare != "" {
			due = append(due, calls.spare)
		}
	}
	f.retryAt = time.Now().Add(pause)
	return due
}
