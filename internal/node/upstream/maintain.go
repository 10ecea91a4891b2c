package upstream

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core/pool"
	"github.com/share-proxy/share-proxy/pkg/rename"
)

// dueCalls are the calls that a connection needs besides those for pods.
type dueCalls struct {
	// hung and slowOn are the connection's. While either is set, it must first answer again.
	hung   bool
	slowOn string
	// spare is a healthy device to ask for, which tells one device's fault from the plugin's. It may be empty.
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
	f := fetcher{Vendors: v, conn: conn, asked: sets.New[string](), backoff: v.fetchBackoff()}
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

func (v *Vendors) callsDue(conn *vendorConn, asked sets.Set[string]) dueCalls {
	v.mu.Lock()
	defer v.mu.Unlock()
	snap := v.core.Snapshot()
	calls := dueCalls{
		hung:          conn.hung,
		slowOn:        conn.slowOn,
		ping:          conn.pingDue,
		registrations: conn.registrationsSince,
		changed:       snap.Changed,
	}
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
		if d.Resource == r.name && !d.Faulty && !d.Refused && isShared(d) && (!asked.Has(d.ID) || !d.Replayable) {
			calls.unfetched = append(calls.unfetched, d.ID)
		}
	}
	return calls
}

// spareDevice returns a device that an Allocate cannot disturb: one that is on offer, and that no pod has to itself.
func spareDevice(devices []pool.Occupancy, resource, except string) string {
	for _, d := range devices {
		heldWhole := slices.ContainsFunc(d.Holds, func(h pool.Holding) bool { return h.Whole })
		if d.Resource == resource && d.ID != except && !d.Faulty && !d.Refused && len(d.Offers) > 0 && !heldWhole {
			return d.ID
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
	err := conn.ping(ctx, limit)
	if err == nil {
		v.markPinged(conn, calls.registrations)
	} else if timedOut(err) {
		v.markHung(conn, "")
	}
}

// awaitAnswer checks whether a slow or hung plugin answers again, and pauses if it does not.
func (v *Vendors) awaitAnswer(ctx context.Context, conn *vendorConn, calls dueCalls) {
	err := v.repeatCall(ctx, conn, calls)
	if conn.answered(ctx, err) {
		v.markAnswering(conn)
		return
	}
	if timedOut(err) {
		v.markHung(conn, calls.slowOn)
	}
	wait.Sleep(ctx, v.Timing.Propagation)
}

// repeatCall repeats the call that timed out, and returns the error of its last call. If only that
// device's calls hang, the device is marked as refused, so that one stuck card does not take the others away.
func (v *Vendors) repeatCall(ctx context.Context, conn *vendorConn, calls dueCalls) error {
	if calls.slowOn == "" {
		return conn.ping(ctx, v.Timing.VendorCall)
	}
	_, err := conn.allocate(ctx, v.Timing.VendorCall, []string{calls.slowOn}, nil)
	if !timedOut(err) || calls.spare == "" {
		return err
	}
	_, spareErr := conn.allocate(ctx, v.Timing.VendorCall, []string{calls.spare}, nil)
	if conn.answered(ctx, spareErr) {
		v.takeOutcomes(conn, map[string]outcome{calls.slowOn: {err: err}})
	}
	return spareErr
}
