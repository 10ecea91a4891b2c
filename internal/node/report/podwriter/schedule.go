package podwriter

import (
	"cmp"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/podstatus"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/kubeapi"
)

// This file says which pod is written next, and when.

const (
	// podGap is the least time between two writes of one pod, unless it has a new grant or its idleness ends.
	podGap = time.Minute
	// nodeGap is the time that each write takes of the node's budget.
	nodeGap = 500 * time.Millisecond
	// retryGap follows a write that failed, unless it was denied.
	retryGap = 5 * time.Second
	// confirmAfter is how long a new proxy leaves an earlier one's annotation alone, unless that says "idle".
	confirmAfter = 10 * time.Second
)

// record is what the writer knows of one pod.
type record struct {
	pod    core.Pod
	seenAt time.Time
	// cards are what the annotation should have.
	cards []podstatus.Card
	// written are what it has, and text is all of it.
	written []podstatus.Card
	text    string
	// triedAt is zero until this proxy has tried to write it, and failure is the outcome.
	triedAt time.Time
	failure error
}

// newRecord takes over what an earlier proxy wrote. Any other annotation counts as none.
func newRecord(pod core.Pod, now time.Time) *record {
	earlier, _ := podstatus.Parse(pod.GPUStatus, pod.APIUID)
	return &record{seenAt: now, cards: earlier.Cards, written: earlier.Cards}
}

// turn is a write that is needed.
type turn struct {
	record *record
	at     time.Time
	// urgent is set if it does not wait for the node's budget.
	urgent bool
}

// turn returns false if the annotation is right.
func (r *record) turn() (_ turn, needed bool) {
	difference := compare(r.written, r.cards)
	t := turn{record: r, urgent: difference == endOfIdleness}
	switch {
	case kubeapi.Denied(r.failure):
		return turn{record: r, at: r.triedAt.Add(podGap)}, true
	case r.failure != nil: // the write may have arrived all the same, so nothing is known of the annotation
		t.at = r.triedAt.Add(retryGap)
	case r.pod.Finished:
		return turn{record: r}, peakHasMoved(r.written, r.cards)
	case difference >= newGrant:
	case r.triedAt.IsZero():
		// An earlier proxy's annotation is confirmed once this one has had time to read the holds and the cards.
		t.at = r.seenAt.Add(confirmAfter)
		return t, len(r.cards) > 0
	case difference == materialChange || r.pod.GPUStatus != r.text:
		t.at = r.triedAt.Add(podGap)
	default:
		return t, false
	}
	return t, true
}

// schedule has the record of each pod that has had a card, by the kubelet's UID.
type schedule struct {
	records map[string]*record
	// budgetAt is when the node may next write. Urgent writes push it into the future, so the average rate holds.
	budgetAt time.Time
}

// update takes in the pods of the node, and the cards that the books have for them.
func (s *schedule) update(pods core.Pods, cards map[string][]podstatus.Card, now time.Time) {
	records := map[string]*record{}
	for uid, pod := range pods {
		r := s.records[uid]
		if r == nil || r.pod.APIUID != pod.APIUID { // a static pod's mirror can be made again
			// Until the kubelet has reported on a pod, more of its containers may get cards.
			if !pod.Reported || (cards[uid] == nil && pod.GPUStatus == "") {
				continue
			}
			r = newRecord(pod, now)
		}
		r.pod = pod
		r.cards = merge(r.cards, cards[uid])
		records[uid] = r
	}
	s.records = records
}

// next returns the pod to write first and when that is due, or nil if no write is needed.
func (s *schedule) next() (*record, time.Time) {
	var turns []turn
	for _, r := range s.records {
		if t, needed := r.turn(); needed {
			turns = append(turns, t)
		}
	}
	if turns == nil {
		return nil, time.Time{}
	}
	// Of those that wait for the budget, the one that has waited longest comes first.
	first := slices.MinFunc(turns, func(a, b turn) int {
		return cmp.Or(s.dueAt(a).Compare(s.dueAt(b)), a.at.Compare(b.at), cmp.Compare(a.record.pod.Name, b.record.pod.Name))
	})
	return first.record, s.dueAt(first)
}

func (s *schedule) dueAt(t turn) time.Time {
	if t.urgent {
		return t.at
	}
	return later(t.at, s.budgetAt)
}

// tried notes the outcome of a write of that text.
func (s *schedule) tried(r *record, text string, now time.Time, err error) {
	s.budgetAt = later(s.budgetAt, now).Add(nodeGap)
	r.triedAt = now
	r.failure = err
	if err == nil {
		r.written = r.cards
		r.text = text
	}
}

// failure returns that of the first pod by name whose last write failed.
func (s *schedule) failure() error {
	var first *record
	for _, r := range s.records {
		if r.failure != nil && (first == nil || r.pod.Name < first.pod.Name) {
			first = r
		}
	}
	if first == nil {
		return nil
	}
	return first.failure
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
