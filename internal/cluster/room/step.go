package room

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file decides what a running plan does next. It goes only by the Node's reservation and by what has become
// of the pods, so anyone can take over a plan at any point.

// Action is the kind of a step.
type Action string

// The actions.
const (
	Wait  Action = "wait"
	Evict Action = "evict"
	// Tolerate lets the pod onto the node. It comes only once all the room is there: through the device plugin API,
	// the scheduler would add up the free memory of two cards, and bind the pod too early.
	Tolerate Action = "tolerate"
	// Release removes the taint and the reservation.
	Release Action = "release"
)

// Outcome is how a plan has ended. Its text is part of the product's interface.
type Outcome string

// The outcomes.
const (
	Placed    Outcome = "placed"    // the pod has a node
	Abandoned Outcome = "abandoned" // the pod has gone, a victim must be spared, or the reservation is damaged
	Overdue   Outcome = "overdue"   // the deadline has passed
)

// Step is what to do now about one node's reservation.
type Step struct {
	Action Action
	Node   *inventory.Node
	// Pod is the one that the node is kept for, or nil if it has gone.
	Pod *inventory.Pod
	// Victim is set for Evict.
	Victim Victim
	// Detail says what is waited for, or why the plan ends. It names no pod.
	Detail string
	// Outcome and History, which is what the Node keeps afterwards, are set for Release.
	Outcome Outcome
	History []reservation.Ended
}

// Step takes the name of a node that has a reservation. For any other it says to wait.
func (p *Planner) Step(node string) Step {
	h := p.byName[node]
	if h == nil || !h.Reservation.Present {
		return Step{Action: Wait}
	}
	run := p.runOn(h)
	step := run.next()
	step.Node = h.Node
	step.Pod = run.pod
	if step.Action == Release {
		step.History = run.historyAfter(step.Outcome)
	}
	return step
}

// run is a plan that is being carried out.
type run struct {
	*Planner
	host *host
	plan reservation.State
	// pod is nil if the waiting pod has gone.
	pod *inventory.Pod
	// gone are the victims that have been evicted, or have left by themselves.
	gone []reservation.Victim
	// remaining has the others.
	remaining map[*tenant]reservation.Victim
}

func (p *Planner) runOn(h *host) run {
	r := run{Planner: p, host: h, plan: h.Reservation, remaining: map[*tenant]reservation.Victim{}}
	if i := slices.IndexFunc(p.pods, func(pod *inventory.Pod) bool { return pod.UID == r.plan.For }); i >= 0 {
		r.pod = p.pods[i]
	}
	for _, victim := range r.plan.Victims {
		if t := h.tenant(victim.UID); t != nil && !t.Terminating() {
			r.remaining[t] = victim
		} else {
			r.gone = append(r.gone, victim)
		}
	}
	return r
}

func wait(format string, args ...any) Step {
	return Step{Action: Wait, Detail: fmt.Sprintf(format, args...)}
}

func release(outcome Outcome, format string, args ...any) Step {
	return Step{Action: Release, Outcome: outcome, Detail: fmt.Sprintf(format, args...)}
}

func (r run) next() Step {
	switch {
	case r.plan.Damage != "":
		return release(Abandoned, "%s", r.plan.Damage)
	case r.pod == nil || r.pod.Terminating():
		return release(Abandoned, "the waiting pod has ended or was deleted")
	// Until the kubelet has given the pod its card, the Node's counts would invite other pods to that card.
	case r.pod.Node != "" && (r.pod.Started || r.pod.Node != r.host.Name || r.plan.Overdue(r.now)):
		return release(Placed, "the pod has the node %s", r.pod.Node)
	case r.plan.Overdue(r.now):
		return release(Overdue, "the plan has passed its deadline")
	case r.plan.Version > reservation.Version:
		return wait("a newer release of share-proxy to carry out its plan")
	case r.pod.Node != "":
		return wait("the kubelet to admit the pod")
	case len(r.history.running[r.pod.UID]) > 1 && len(r.gone) == 0:
		return release(Abandoned, "another plan is making room for the same pod")
	}
	d, unjudged := r.demandOf(r.pod)
	request := r.newRequest(d, r.plan.Overrides)
	switch {
	case unjudged == allocatedClaim || r.pod.NominatedNode != "":
		return wait("the scheduler to bind the pod")
	case unjudged != "" || !r.admits(r.host, d):
		return release(Abandoned, "the pod may no longer run on %s", r.host.Name)
	case r.host.fits(d) && r.pod.Tolerates(request.taint):
		return wait("the scheduler to bind the pod")
	case r.host.fits(d):
		return Step{Action: Tolerate}
	case len(r.remaining) == 0:
		return wait("the evicted pods to go, and their cards to be free")
	}
	return r.nextEviction(request)
}

// nextEviction plans again with only the remaining victims, each on its stored ground.
func (r run) nextEviction(request *request) Step {
	for t, victim := range r.remaining {
		if request.spares(t.Pod) || !request.permits(t.Pod, victim.Ground) {
			return release(Abandoned, "a pod may no longer be evicted on the ground %s", victim.Ground)
		}
	}
	if h := request.hostWithRoom(); h != nil {
		return wait("the room on %s, which needs no further eviction", h.Name)
	}
	if slices.ContainsFunc(r.gone, r.awaitsReplacement) {
		return wait("a moved pod's replacement to get a node")
	}
	request.destinations = newDestinations() // the nodes that are promised to this plan are open to it alone
	candidates := r.candidates(request)
	putBack := r.host.without(r.wasEvicted)
	defer putBack()
	returning := count(r.gone, func(v reservation.Victim) bool { return v.To == r.host.Name })
	e, found := request.cheapestOn(r.host, candidates, returning, unaffordable)
	switch {
	case !found:
		return wait("the cards' figures to settle, a disruption budget, or room for a replacement")
	case len(e.victims) == 0:
		return wait("the evicted pods to go, and their cards to be free")
	}
	return Step{Action: Evict, Victim: e.victims[0]}
}

func (r run) wasEvicted(t *tenant) bool {
	return slices.ContainsFunc(r.gone, func(v reservation.Victim) bool { return v.UID == t.UID })
}

func (r run) candidates(request *request) (candidates []*candidate) {
	for t, victim := range r.remaining {
		c := request.candidateOf(r.host, t, []reservation.Ground{victim.Ground})
		if c == nil {
			continue
		}
		if c.move != nil && victim.To != r.host.Name {
			c.move.mayReturn = false
		}
		candidates = append(candidates, c)
	}
	return candidates
}

// awaitsReplacement makes pods move one at a time. The scheduler chooses their nodes, so each move is judged
// by the room that the earlier ones have really left.
//
// Say an owner had 3 bound pods. One has moved away, and one is to come back to this node later.
// The first has been replaced once 2 are bound.
func (r run) awaitsReplacement(moved reservation.Victim) bool {
	notDue := count(r.gone, func(v reservation.Victim) bool { return v.Owner == moved.Owner && !r.movesAway(v) })
	return r.movesAway(moved) && r.boundPodsOf(moved.Owner) < moved.Peers-notDue
}

func (r run) movesAway(v reservation.Victim) bool {
	return v.Ground == reservation.Move && v.To != r.host.Name
}

func (p *Planner) boundPodsOf(owner types.UID) int {
	return count(p.pods, func(pod *inventory.Pod) bool { return pod.Owner.UID == owner && pod.Node != "" && !pod.Terminating() })
}

func (r run) historyAfter(outcome Outcome) []reservation.Ended {
	kept := StillNeeded(r.host.History, r.unbound, r.now)
	if len(r.gone) == 0 {
		return kept
	}
	ended := reservation.Ended{For: r.plan.For, At: r.now.UTC(), Evicted: len(r.gone)}
	for _, victim := range r.gone {
		madeWhole := outcome == Placed && r.movesAway(victim) && !r.awaitsReplacement(victim)
		if victim.Owner != "" && !madeWhole && !slices.Contains(ended.Owners, victim.Owner) {
			ended.Owners = append(ended.Owners, victim.Owner)
		}
	}
	return append(kept, ended)
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
