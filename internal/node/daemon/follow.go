package daemon

import (
	"context"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/input/facts"
	"github.com/share-proxy/share-proxy/internal/node/report/problems"
)

// follow passes on the changes of the core's state that other parts must act on, until ctx ends.
func (d *daemon) follow(ctx context.Context, hardware *facts.Watcher) {
	var events problems.Events
	for {
		snap := d.proxy.Snapshot()
		tellOfDevices(hardware, snap)
		news := events.See(snap, time.Now())
		d.warnEach(api.ReasonInvalidLabel, news.BadLabels)
		d.warnEach(api.ReasonDeviceFaulty, news.Faults)
		d.warnEach(api.ReasonInvalidCordon, news.BadCordon)
		historyDue := d.keepHistory(snap)

		changed := snap.Changed
		if len(snap.FaultyCards) > 0 { // a pod on one may be identified only later
			changed = snap.Updated
		}
		if !wait.For(ctx, changed, min(news.Again, historyDue)) {
			return
		}
	}
}

// keepHistory tells pods of their card's fault, and the admin of its end. It returns how soon to call it again.
func (d *daemon) keepHistory(snap core.Snapshot) time.Duration {
	news := d.history.See(snap, core.LastSeen(d.Admission.Pods), time.Now())
	for _, pod := range news.Pods {
		d.warnPod(pod.PodRef, api.ReasonDeviceFaulty, pod.Message)
	}
	for _, message := range news.Cleared {
		d.Log.Warn("a faulty card is healthy again", "note", message)
		d.warn(api.ReasonDeviceWasFaulty, message)
	}
	err := d.history.Save()
	d.proxy.SetProblem("fault history", err)
	if err != nil {
		return min(news.Again, time.Minute)
	}
	return news.Again
}
