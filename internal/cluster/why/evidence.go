package why

import (
	"slices"

	"github.com/share-proxy/share-proxy/internal/cluster/workloads"
)

// This file decides which records of a failed creation still describe a workload as it is now.

// makers returns the members that create pods from the current template. A Deployment has none until it has made that ReplicaSet.
func (fam *family) makers() []*member {
	switch fam.head.Kind {
	case workloads.CronJob:
		return fam.children
	case workloads.Deployment:
		current := slices.DeleteFunc(slices.Clone(fam.children), func(set *member) bool { return !set.HasTemplateOf(fam.head.Workload) })
		if len(current) == 0 {
			return nil
		}
		// Of several with one template, the controller takes the oldest.
		return []*member{slices.MinFunc(current, func(a, b *member) int { return a.CreatedAt.Compare(b.CreatedAt) })}
	}
	return []*member{fam.head}
}

// childFailure returns why a Deployment cannot create its ReplicaSet, or a CronJob its Job, or nil.
func (fam *family) childFailure() *failure {
	head := fam.head
	needsChild := head.Kind == workloads.CronJob || len(fam.makers()) == 0
	if !needsChild || head.Paused {
		return nil
	}
	return head.currentEvent()
}

// podFailure returns why the member cannot create a pod that it needs, or nil. A Job that has
// failed needs none any more, but may have run out of time for that reason, if it never had a pod.
func (m *member) podFailure() *failure {
	switch {
	case m.active >= m.Wanted && !m.Updating && m.Failed == nil:
		return nil
	case m.Failed != nil && m.EndedPods > 0:
		return nil
	case m.Kind == workloads.ReplicaSet:
		return m.replicaFailure()
	}
	return m.currentEvent()
}

// currentEvent returns nil if the member has been edited since its last failure, or has created something.
func (m *member) currentEvent() *failure {
	f := m.lastFailure
	if f == nil || f.at.Before(m.WrittenAt) || f.at.Before(m.lastCreatedAt) {
		return nil
	}
	return f
}

// replicaFailure goes by the condition, which lasts exactly as long as the failures do. It keeps the
// words of the first one, so those of a later Event are better.
func (m *member) replicaFailure() *failure {
	if m.CreateFailure == nil {
		return nil
	}
	f := &failure{message: m.CreateFailure.Message, at: m.CreateFailure.At}
	if m.lastFailure != nil && !m.lastFailure.at.Before(f.at) {
		f = m.lastFailure
	}
	// A Deployment never changes the template of a ReplicaSet, but the user can if it has no owner.
	if m.Owner == "" && f.at.Before(m.WrittenAt) {
		return nil
	}
	return f
}
