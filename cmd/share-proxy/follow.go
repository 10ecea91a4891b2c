package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/internal/view/node"
)

// follow passes on the changes of the proxy's state that others must act on.
func (d *daemon) follow(ctx context.Context, hardware *facts.Watcher) {
	var badLabels string
	faults, cordons := newFaultLog(), newFaultLog()
	for {
		snap := d.proxy.Snapshot()
		var ids []string
		var vendorAway bool
		for _, device := range snap.Devices {
			ids, vendorAway = append(ids, device.ID), vendorAway || device.Away && !device.Gone
		}
		slices.Sort(ids)
		hardware.SetIDs(ids)
		hardware.SetVendorAway(vendorAway)
		if snap.BadLabels == nil {
			badLabels = ""
		} else if text := snap.BadLabels.Error(); text != badLabels {
			badLabels = text
			d.warn(node.InvalidLabel, text)
		}
		news, again := faults.news(snap.Faults, time.Now())
		for _, fault := range news {
			d.warn(node.DeviceFaulty, fault)
		}
		// Like a fault, an entry can look unknown for a moment while the facts catch up.
		news, later := cordons.news(slices.DeleteFunc([]string{snap.Cordon.Problem}, func(p string) bool { return p == "" }), time.Now())
		for _, problem := range news {
			d.warn(node.InvalidCordon, problem)
		}
		if !wait.For(ctx, snap.Changed, min(again, later)) {
			return
		}
	}
}

func (d *daemon) setInventory(inventory facts.Inventory) {
	d.proxy.SetFacts(inventory.ByID, inventory.WhyNoFacts())
	if d.agent != nil {
		d.agent.SetInventory(inventory)
	}
}

const (
	// faultDelay lets the facts catch up with a vendor that has just listed a card again.
	faultDelay = 10 * time.Second
	// quietPeriod is how long a fault must be over before it is news again, so that a card whose health
	// flaps does not flood the Events.
	quietPeriod = 10 * time.Minute
)

// faultLog decides which faults deserve an Event.
type faultLog struct {
	// begun has the start of each current fault, and reported when a reported one was last seen.
	begun, reported map[string]time.Time
}

func newFaultLog() *faultLog { return &faultLog{reported: map[string]time.Time{}} }

// news takes the current faults. It returns those to report now, and how soon to ask again.
func (l *faultLog) news(current []string, now time.Time) (news []string, again time.Duration) {
	for fault := range l.begun {
		if _, ok := l.reported[fault]; ok {
			l.reported[fault] = now
		}
	}
	maps.DeleteFunc(l.reported, func(_ string, seen time.Time) bool { return now.Sub(seen) >= quietPeriod })
	begun, again := map[string]time.Time{}, time.Hour
	for _, fault := range current {
		begun[fault] = cmp.Or(l.begun[fault], now)
		if _, ok := l.reported[fault]; ok {
			continue
		}
		if left := faultDelay - now.Sub(begun[fault]); left > 0 {
			again = min(again, left)
		} else {
			news, l.reported[fault] = append(news, fault), now
		}
	}
	l.begun = begun
	return news, again
}
