package deviceplugin

import (
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// sentLists remembers the lists of one stream that the kubelet may still be using. From 1.34 the kubelet
// panics if Allocate grants an ID that its current list lacks. That can happen when an ID leaves the list
// and comes back after the kubelet has chosen it. The kubelet acknowledges no list, so the grant of such
// an ID waits until the newer list has had time to arrive.
type sentLists struct {
	name        string
	propagation time.Duration

	mu     sync.Mutex
	latest *replicas.Plan
	// earlier has only lists whose IDs differ from those of the next, so it is nearly always empty.
	earlier []earlierList
}

// earlierList is a list that has been replaced, and that the kubelet may use until a time.
type earlierList struct {
	plan  *replicas.Plan
	until time.Time // zero while the next list is being sent
}

// next returns what the stream is to send. If its list is new, done must follow. The plan is fetched under
// the lock, so that a list without a reserved ID cannot be sent without grantableAt knowing of it.
func (s *sentLists) next(c *core.Core) core.Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := c.Listing(s.name)
	s.prune()
	if s.latest != nil && !s.latest.SameList(now.Plan, s.name) {
		s.earlier = append(s.earlier, earlierList{plan: s.latest})
	}
	s.latest = now.Plan
	return now
}

// done notes that a list has been sent, and whether its IDs are those of the one before.
func (s *sentLists) done(sameIDs bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.earlier) - 1
	if last < 0 || !s.earlier[last].until.IsZero() {
		return
	}
	if sameIDs {
		s.earlier = slices.Delete(s.earlier, last, last+1)
	} else {
		s.earlier[last].until = time.Now().Add(s.propagation)
	}
}

func (s *sentLists) prune() {
	s.earlier = slices.DeleteFunc(s.earlier, func(e earlierList) bool { return !e.until.IsZero() && time.Until(e.until) <= 0 })
}

// grantableAt says from when the kubelet may be given IDs that plan has reserved; zero is at once.
// It refuses those that the stream has withdrawn and not listed again.
func (s *sentLists) grantableAt(plan *replicas.Plan, ids []string) (from time.Time, _ *replicas.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lacks := func(other *replicas.Plan) *replicas.Refusal {
		if other == nil || other.SameList(plan, s.name) {
			return nil
		}
		if _, refusal := other.Check(s.name, ids); refusal != nil && refusal.Reason == replicas.NotListed {
			return refusal
		}
		return nil
	}
	if refusal := lacks(s.latest); refusal != nil {
		return from, refusal
	}
	s.prune()
	for _, e := range slices.Backward(s.earlier) {
		if lacks(e.plan) == nil {
			continue
		}
		if e.until.IsZero() {
			return time.Now().Add(s.propagation), nil
		}
		return e.until, nil
	}
	return from, nil
}
