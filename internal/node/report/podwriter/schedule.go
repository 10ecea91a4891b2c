package podwriter

import (
	"cmp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// mayBeIdle is set if a write that failed called the pod idle. It may have arrived all the same.
	mayBeIdle bool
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

// turn returns false if the annotation is right. Watching is set while the Pod watch works.
func (r *record) turn(watching bool) (_ turn, needed bool) {
	difference := compare(r.written, r.cards)
	differs := watching && r.pod.GPUStatus != r.text
	t := turn{record: r}
	switch {
	case r.failure != nil:
		t.urgent = r.mayBeIdle || difference == endOfIdleness
		t.at = r.triedAt.Add(retryGap)
		if kubeapi.Denied(r.failure) && !t.urgent {
			t.at = r.triedAt.Add(podGap)
		}
	case r.pod.Finished:
		return t, peakHasMoved(r.written, r.cards)
	case difference >= newGrant:
		t.urgent = difference == endOfIdleness
	case r.triedAt.IsZero():
		// An earlier proxy's annotation is confirmed once this one has had time to read the holds and the cards.
		t.at = r.seenAt.Add(confirmAfter)
		return t, len(r.cards) > 0
	case differs && r.isWronglyIdleIn(r.pod.GPUStatus):
		// The watch may only lag. Or else an earlier write has arrived late.
		t.urgent = true
		t.at = r.triedAt.Add(retryGap)
	case differs || difference == materialChange:
		t.at = r.triedAt.Add(podGap)
	default:
		return t, false
	}
	return t, true
}

func (r *record) isWronglyIdleIn(text string) bool {
	status, _ := podstatus.Parse(text, r.pod.APIUID)
	return compare(status.Cards, r.cards) == endOfIdleness
}

// schedule has the record of each pod that has had a card, by the kubelet's UID.
type schedule struct {
	records map[string]*record
	// budgetAt is when the node may next write. Urgent writes push it into the future, so the average rate holds.
	budgetAt time.Time
	// failedAt is when the last write failed. Not even an urgent one follows that at once.
	failedAt time.Time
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
func (s *schedule) next(watching bool) (*record, time.Time) {
	var turns []turn
	for _, r := range s.records {
		if t, needed := r.turn(watching); needed {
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
	at := later(t.at, s.failedAt.Add(nodeGap))
	if t.urgent {
		return at
	}
	return later(at, s.budgetAt)
}

// tried notes the outcome of a write of that text.
func (s *schedule) tried(r *record, text string, now time.Time, err error) {
	r.triedAt = now
	r.failure = err
	if err != nil {
		s.failedAt = now
		calledIdle := slices.ContainsFunc(r.cards, func(c podstatus.Card) bool { return c.IdleSince != nil })
		r.mayBeIdle = r.mayBeIdle || (calledIdle && !kubeapi.Denied(err))
		return
	}
	s.budgetAt = later(s.budgetAt, now).Add(nodeGap)
	r.written = r.cards
	r.text = text
	r.mayBeIdle = false
}

// failure returns that of the first pod by name whose last write failed. It leaves out a pod whose other
// annotations leave no room for this one, since that is its owner's doing.
func (s *schedule) failure() error {
	var first *record
	for _, r := range s.records {
		isFull := apierrors.HasStatusCause(r.failure, metav1.CauseTypeTooLong)
		if r.failure != nil && !isFull && (first == nil || r.pod.Name < first.pod.Name) {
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
