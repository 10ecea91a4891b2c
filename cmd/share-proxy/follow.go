package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/input/facts"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/internal/view/faults"
	"github.com/share-proxy/share-proxy/internal/view/node"
)

// follow passes on the changes of the proxy's state that others must act on.
func (d *daemon) follow(ctx context.Context, hardware *facts.Watcher) {
	var badLabels string
	cards, cordons := newFaultLog(), newFaultLog()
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
		news, again := cards.news(snap.Faults, time.Now())
		for _, fault := range news {
			d.warn(node.DeviceFaulty, fault)
		}
		// Like a fault, an entry can look unknown for a moment while the facts catch up.
		news, later := cordons.news(slices.DeleteFunc([]string{snap.Cordon.Problem}, func(p string) bool { return p == "" }), time.Now())
		for _, problem := range news {
			d.warn(node.InvalidCordon, problem)
		}
		historyDue := d.keepHistory(snap)
		changed := snap.Changed
		if len(snap.FaultyCards) > 0 { // a pod on one may be identified only later
			changed = snap.Updated
		}
		if !wait.For(ctx, changed, min(again, later, historyDue)) {
			return
		}
	}
}

func (d *daemon) openHistory(stateDir string) {
	var err error
	if d.history, err = faults.Open(stateDir); err != nil {
		d.log.Warn("needs attention", "problem", err)
		d.warn(node.DamagedState, err.Error())
	}
}

// keepHistory tells pods of their card's fault, and the admin of its end. It returns how soon to call it again.
func (d *daemon) keepHistory(snap core.Snapshot) time.Duration {
	var pods core.Pods
	if d.pods != nil {
		pods, _, _ = d.pods.Pods()
	}
	news := d.history.See(snap, pods, time.Now())
	for _, pod := range news.Pods {
		d.warnPod(pod.PodRef, node.DeviceFaulty, pod.Message)
	}
	for _, message := range news.Cleared {
		d.log.Warn("a faulty card is healthy again", "note", message)
		d.warn(node.DeviceWasFaulty, message)
	}
	err := d.history.Save()
	d.proxy.SetProblem("fault history", err)
	if err != nil {
		return min(news.Again, time.Minute)
	}
	return news.Again
}

func (d *daemon) setInventory(inventory facts.Inventory) {
	d.proxy.SetFacts(inventory.ByID, inventory.WhyNoFacts())
	if d.agent != nil {
		d.agent.SetInventory(inventory)
	}
}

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
	maps.DeleteFunc(l.reported, func(_ string, seen time.Time) bool { return now.Sub(seen) >= faults.QuietPeriod })
	begun, again := map[string]time.Time{}, time.Hour
	for _, fault := range current {
		begun[fault] = cmp.Or(l.begun[fault], now)
		if _, ok := l.reported[fault]; ok {
			continue
		}
		if left := faults.Delay - now.Sub(begun[fault]); left > 0 {
			again = min(again, left)
		} else {
			news, l.reported[fault] = append(news, fault), now
		}
	}
	l.begun = begun
	return news, again
}
