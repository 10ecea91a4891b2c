package proxy

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/config"
	"github.com/share-proxy/share-proxy/internal/holds"
	"github.com/share-proxy/share-proxy/internal/util/counts"
	"github.com/share-proxy/share-proxy/internal/util/wait"
	"github.com/share-proxy/share-proxy/pkg/rename"
	"github.com/share-proxy/share-proxy/pkg/replicas"
)

// store owns the state. Every change goes through it and ends in a new plan, so a check and the
// grant that follows it are one step. Nothing waits while it is locked.
type store struct {
	mu sync.Mutex
	s  state
}

type state struct {
	// The inputs.
	config     *config.Config
	nodeLabels map[string]string
	facts      map[string]rename.Facts
	vendors    map[string]*vendor
	ledger     *holds.Ledger
	sticky     time.Duration

	// What follows from them.
	labels       map[string]string // nodeLabels, with the last good counts
	labelErr     error
	planProblems []string
	plan         *replicas.Plan

	// What the peers are doing.
	streams  map[string]*stream // the kubelet's, by name
	troubles map[string]string  // by subject

	// changed is closed and replaced at every change, except of holds that leave the lists alone.
	changed chan struct{}
	// granted is rung at every grant.
	granted wait.Bell
}

// stream is what others need to know of the kubelet's ListAndWatch call for a name.
type stream struct {
	admittable int // the healthy count that the kubelet has had time to take in
	resend     wait.Bell
}

func newStore(cfg *config.Config, labels map[string]string, t timing) *store {
	st := &store{s: state{
		config: cfg, nodeLabels: labels, vendors: map[string]*vendor{},
		ledger: holds.NewLedger(t.poll), sticky: t.sticky,
		streams: map[string]*stream{}, troubles: map[string]string{},
		changed: make(chan struct{}), granted: wait.NewBell(),
	}}
	st.s.layOut()
	return st
}

// read runs f, which must not change what the plan or its watchers depend on.
func (st *store) read(f func(*state)) {
	st.mu.Lock()
	defer st.mu.Unlock()
	f(&st.s)
}

// changeInputs runs f, which may change anything, and plans from the start.
func (st *store) changeInputs(f func(*state)) {
	st.read(func(s *state) {
		f(s)
		s.layOut()
		s.announce()
	})
}

// changePeers runs f, which changes only what the peers are doing.
func (st *store) changePeers(f func(*state)) {
	st.read(func(s *state) {
		f(s)
		s.announce()
	})
}

// changeHolds runs f, which reports whether it changed the ledger.
func (st *store) changeHolds(f func(*state) bool) {
	st.read(func(s *state) {
		if !f(s) {
			return
		}
		before := s.plan
		s.plan = before.WithHolds(s.holds())
		if s.forgetUnheld() {
			s.layOut()
			s.announce()
		} else if !sameLists(before, s.plan) {
			s.announce()
		}
	})
}

// setTrouble records what is wrong with a subject; nil clears it.
func (st *store) setTrouble(subject string, err error) {
	st.read(func(s *state) {
		switch text, had := s.troubles[subject]; {
		case err == nil && had:
			delete(s.troubles, subject)
		case err != nil && text != err.Error():
			s.troubles[subject] = err.Error()
		default:
			return
		}
		s.announce()
	})
}

// watch returns the plan, and a channel that is closed when it may be out of date.
func (st *store) watch() (plan *replicas.Plan, changed <-chan struct{}) {
	st.read(func(s *state) { plan, changed = s.plan, s.changed })
	return plan, changed
}

func (s *state) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *state) holds() []replicas.Hold { return s.ledger.Holds(time.Now().Add(-s.sticky)) }

// layOut is the one path from the inputs to what each name lists.
func (s *state) layOut() {
	s.labels, s.labelErr = counts.Keep(s.config.Rules, s.nodeLabels, s.labels)
	for again := true; again; again = s.forgetUnheld() {
		s.plan = replicas.New(rename.Assign(s.config.Rules, s.labels, s.devices())).WithHolds(s.holds())
	}
	problems := map[string]bool{}
	for _, u := range s.plan.Usage() {
		for _, problem := range u.Problems {
			problems[problem] = true
		}
	}
	s.planProblems = slices.Collect(maps.Keys(problems))
}

func sameLists(a, b *replicas.Plan) bool {
	names := a.Names()
	return slices.Equal(names, b.Names()) && !slices.ContainsFunc(names, func(name string) bool { return !a.SameList(b, name) })
}
