package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// Snapshot returns the proxy's state now.
func (s *Sidecar) Snapshot() core.Snapshot {
	snap := s.core.Snapshot()
	if len(snap.Vendors) == 0 {
		snap.AddProblems(s.vendors.WhyNone().Error())
	}
	return snap
}

// Alive says why only a restart would help. It looks at this process alone, never at its peers,
// and does not return while the proxy is stuck.
func (s *Sidecar) Alive() error {
	s.core.Plan()
	return errors.Join(s.vendors.Alive(), s.driver.Alive())
}

// VendorAlive says why the plugin whose sockets have this prefix should be restarted.
func (s *Sidecar) VendorAlive(prefix string) error { return s.vendors.Missing(prefix) }

// Ready says why the node's devices are not on offer as they should be. That reaches the
// network, so it leaves out the problems that can name a pod.
func (s *Sidecar) Ready() error {
	snap := s.Snapshot()
	if len(snap.Vendors) == 0 {
		return s.vendors.WhyNone()
	}
	var errs []error
	var connected, offered bool
	var withheld []string
	for _, d := range snap.Devices {
		offered, withheld = offered || len(d.Offers) > 0, append(withheld, d.Problems...)
		if d.Away && !d.Gone {
			return fmt.Errorf("the vendor's plugin for %s is not connected, or does not answer", d.Resource)
		}
	}
	for _, up := range snap.Vendors {
		connected = connected || up
	}
	if !connected {
		errs = append(errs, errors.New("no vendor's plugin is connected"))
	}
	if !snap.HoldsKnown {
		errs = append(errs, errors.New("no slot is on offer until the proxy has read from the kubelet which slots pods hold; see share-proxy status"))
	}
	if len(withheld) > 0 && !offered {
		errs = append(errs, fmt.Errorf("every device is withheld: %s", withheld[0]))
	}
	for _, name := range snap.Plan.Names() {
		if _, ok := snap.Admittable[name]; !ok {
			errs = append(errs, fmt.Errorf("%s is not registered with the kubelet", name))
		}
	}
	if len(snap.Published.Offered) > 0 && !snap.DriverRegistered {
		errs = append(errs, errors.New("the DRA driver is not registered with the kubelet"))
	}
	if len(snap.Published.Offered) > 0 {
		errs = append(errs, snap.DriverFaults...)
	}
	return errors.Join(errs...)
}

// logProblems logs each problem once when it has lasted for delay, and once when it ends.
// Peers that are only starting or restarting thus cause no warnings.
func logProblems(ctx context.Context, snapshot func() core.Snapshot, log *slog.Logger, delay time.Duration) {
	due, logged := map[string]time.Time{}, map[string]bool{}
	for {
		snap := snapshot()
		for problem := range due {
			if _, lasts := slices.BinarySearch(snap.Problems, problem); !lasts {
				if logged[problem] {
					log.Info("resolved", "problem", problem)
				}
				delete(due, problem)
				delete(logged, problem)
			}
		}
		patience, next := delay, time.Hour
		if len(snap.Vendors) == 0 {
			// The vendor's container starts after ours, and nothing announces that it went to the kubelet.
			patience, next = 10*delay, 2*delay
		}
		for _, problem := range snap.Problems {
			if due[problem].IsZero() {
				due[problem] = time.Now().Add(patience)
			}
			if left := time.Until(due[problem]); left > 0 {
				next = min(next, left)
			} else if !logged[problem] {
				logged[problem] = true
				log.Warn("needs attention", "problem", problem)
			}
		}
		if !wait.For(ctx, snap.Changed, next) {
			return
		}
	}
}
