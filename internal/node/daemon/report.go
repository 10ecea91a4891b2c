package daemon

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/summary"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/report/describe"
)

// state answers share-proxy status and plan --live.
func (d *daemon) state(req describe.Request) describe.State {
	measured := d.usage.Fresh()
	snap := d.proxy.Snapshot()
	s := describe.Capture(snap, req)
	describe.AddUsage(&s.Report, measured)
	s.Report.Version = d.Version
	s.Report.Node = d.NodeName
	s.Report.Refusals = d.refusals.Latest()
	s.Report.Notes = append(s.Report.Notes, d.notes(snap)...)
	return s
}

// notes gathers what is worth knowing, but needs no attention.
func (d *daemon) notes(snap core.Snapshot) []string {
	notes := slices.Concat(d.gpuNotes(snap), describe.WarningNotes(snap.Config), d.history.Notes())
	if d.agent != nil {
		notes = append(notes, d.agent.Notes()...)
	}
	notes = append(notes, d.proxy.Notes()...)
	if d.pods != nil {
		notes = append(notes, d.pods.Notes()...)
	}
	return notes
}

// summarize returns the Node's summary, or nil if the config turns it off.
func (d *daemon) summarize() *summary.Node {
	snap := d.proxy.Snapshot()
	if !snap.Config.Node.Facts {
		return nil
	}
	s := describe.Summarize(snap, d.usage.Latest())
	s.Proxy = d.Version
	s.StartedAt = d.startedAt
	s.PodStatusFails = d.podWriter != nil && d.podWriter.Failing()
	if len(s.Cards) == 0 {
		s.GPU = d.gpuWord(snap)
	}
	if revision := d.configRevision.Load(); revision != nil {
		s.ConfigRevision = *revision
	}
	if d.ownPod != nil {
		s.Pod = d.ownPod
		s.RuntimeClass = core.LastSeen(d.Admission.Pods)[d.ownPod.UID].RuntimeClass
	}
	return &s
}

// warn raises an Event on the Node, if there is an API server.
func (d *daemon) warn(reason, message string) {
	if d.agent != nil {
		d.agent.Warn(reason, message)
	}
}

func (d *daemon) warnEach(reason string, messages []string) {
	for _, message := range messages {
		d.warn(reason, message)
	}
}

// warnPod raises an Event on a pod, if there is an API server.
func (d *daemon) warnPod(pod core.PodRef, reason, message string) {
	if d.agent != nil {
		d.agent.WarnPod(pod.Name, pod.UID, reason, message)
	}
}

// warnOfDamage tells of a stored file that could not be read, unless err is nil. That is news, and
// no lasting problem, since the next write replaces the file.
func (d *daemon) warnOfDamage(err error) {
	if err != nil {
		d.Log.Warn("needs attention", "problem", err)
		d.warn(api.ReasonDamagedState, err.Error())
	}
}
