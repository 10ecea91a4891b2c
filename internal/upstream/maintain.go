package upstream

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/core/pool"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// dueCalls are the calls that a connection needs besides those for pods.
type dueCalls struct {
	// hung and slowOn are the connection's. While either is set, it must first answer again.
	hung   bool
	slowOn string
	// spare is a sound device to compare with, if one is needed and there is one.
	spare string
	// ping is set if a ping is due now, and registrations is what its answer would clear.
	ping          bool
	registrations int
	// unfetched are the shared devices without a kept reply, and refused those to try again.
	unfetched, refused []string
	changed            <-chan struct{}
}

// maintain makes a connection's background calls, until ctx ends. It fetches the reply for each shared
// device, so that the first pod can be saved too if the vendor dies. It tries refused devices again,
// and it checks that the plugin still answers.
func (v *Vendors) maintain(ctx context.Context, conn *vendorConn) {
	// A restarted plugin is asked for every device again, since its settings may differ.
	f := fetcher{Vendors: v, conn: conn, asked: map[string]bool{}}
	for nextPing := time.Now().Add(v.Timing.Ping); ctx.Err() == nil; {
		calls := v.callsDue(conn, f.asked)
		if calls.hung || calls.slowOn != "" {
			v.awaitAnswer(ctx, conn, calls)
			continue
		}
		if calls.ping || !time.Now().Before(nextPing) {
			v.checkAnswers(ctx, conn, calls)
			nextPing = time.Now().Add(v.Timing.Ping)
		}
		next := time.Until(nextPing)
		if retryIn := f.fetch(ctx, calls); retryIn > 0 {
			next = min(next, retryIn)
		}
		select {
		case <-calls.changed:
		case <-conn.wake:
		case <-time.After(next):
		case <-ctx.Done():
		}
	}
}

func (v *Vendors) callsDue(conn *vendorConn, asked map[string]bool) dueCalls {
	v.mu.Lock()
	defer v.mu.Unlock()
	snap := v.core.Snapshot()
	calls := dueCalls{hung: conn.hung, slowOn: conn.slowOn, ping: conn.pingDue, registrations: conn.registrationsSince, changed: snap.Changed}
	conn.pingDue = false
	r := v.resources[conn.resource]
	if r.newest() != conn {
		return calls
	}
	calls.refused = slices.Collect(maps.Keys(r.refused))
	if calls.slowOn != "" || len(calls.refused) > 0 {
		calls.spare = spareDevice(snap.Pool.Occupancy(), r.name, calls.slowOn)
	}
	for _, d := range snap.Devices {
		if d.Resource == r.name && !d.Faulty && !d.Refused && isShared(d) && (!asked[d.ID] || !d.Replayable) {
			calls.unfetched = append(calls.unfetched, d.ID)
		}
	}
	return calls
}

// spareDevice returns a device that an Allocate cannot disturb: one that is on offer, and that no pod has to itself.
func spareDevice(usage []pool.Occupancy, resource, except string) string {
	for _, u := range usage {
		heldWhole := slices.ContainsFunc(u.Holds, func(h pool.Holding) bool { return h.Whole })
		if u.Resource == resource && u.ID != except && !u.Faulty && !u.Refused && len(u.Offers) > 0 && !heldWhole {
			return u.ID
		}
	}
	return ""
}

func isShared(d rename.Assignment) bool {
	return slices.ContainsFunc(d.Offers, func(o config.Offer) bool { return !o.Exclusive() })
}

// checkAnswers pings the plugin. It gets less time if another of its resources has hung, since the
// whole process is then likely to be frozen.
func (v *Vendors) checkAnswers(ctx context.Context, conn *vendorConn, calls dueCalls) {
	limit := v.Timing.VendorCall
	if calls.ping && calls.registrations == 0 {
		limit = v.Timing.QuickPing
	}
	if err := conn.ping(ctx, limit); err == nil {
		v.markPinged(conn, calls.registrations)
	} else if timedOut(err) {
		v.markHung(conn, "")
	}
}

// awaitAnswer repeats the call that timed out. If only that device's calls hang, the vendor is back
// and the device is closed, so that one stuck card does not take the others away.
func (v *Vendors) awaitAnswer(ctx context.Context, conn *vendorConn, calls dueCalls) {
	answered := func(err error) bool { return !timedOut(err) && ctx.Err() == nil && !conn.lost(ctx, err) }
	var err error
	if calls.slowOn == "" {
		err = conn.ping(ctx, v.Timing.VendorCall)
	} else if _, err = conn.allocate(ctx, v.Timing.VendorCall, []string{calls.slowOn}, nil); timedOut(err) && calls.spare != "" {
		stuck := err
		if _, err = conn.allocate(ctx, v.Timing.VendorCall, []string{calls.spare}, nil); answered(err) {
			v.takeOutcomes(conn, map[string]outcome{calls.slowOn: {err: stuck}})
		}
	}
	if answered(err) {
		v.markAnswering(conn)
		return
	} else if timedOut(err) {
		v.markHung(conn, calls.slowOn)
	}
	wait.Sleep(ctx, v.Timing.Propagation)
}

// fetcher asks one connection for the replies of single devices, and backs off while that fails.
type fetcher struct {
	*Vendors
	conn  *vendorConn
	asked map[string]bool
	// worked is set once the plugin has given a reply outside an admission. Some give none then, and
	// their errors say nothing about a device.
	worked  bool
	pause   time.Duration
	retryAt time.Time
}

// fetch asks for the devices that are due. It returns when to call it again, or 0.
func (f *fetcher) fetch(ctx context.Context, calls dueCalls) (retryIn time.Duration) {
	if len(calls.unfetched)+len(calls.refused) == 0 {
		f.pause, f.retryAt = 0, time.Time{}
		return 0
	}
	due := slices.Concat(calls.unfetched, calls.refused)
	if time.Now().Before(f.retryAt) {
		due = slices.DeleteFunc(calls.unfetched, func(id string) bool { return f.asked[id] })
	} else {
		longest := 30 * f.Timing.Poll
		if f.pause = min(max(2*f.pause, f.Timing.Poll), longest); !f.worked && f.pause == longest {
			f.reopenRefused(f.conn) // only a pod's own request can show whether they work
		} else if !f.worked && calls.spare != "" {
			due = append(due, calls.spare)
		}
		f.retryAt = time.Now().Add(f.pause)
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
		if err != nil && !f.asked[id] {
			f.Log.Warn("cannot cache the vendor's reply for a device, so new pods on it fail while that plugin restarts",
				"resource", f.conn.resource, "device", id, "error", err)
		}
		outcomes[id], f.asked[id], f.worked = outcome{reply, err}, true, f.worked || err == nil
	}
	maps.DeleteFunc(outcomes, func(_ string, o outcome) bool { return o.err != nil && (!f.worked || !aboutDevice(o.err)) })
	f.takeOutcomes(f.conn, outcomes)
	return max(time.Until(f.retryAt), time.Millisecond)
}
