package room

import (
	"fmt"
	"slices"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// Rules say who asks for a plan.
type Rules struct {
	Overrides reservation.Overrides
	// Unattended is for the controller. It evicts only once for a pod, and never for an evicted pod's replacement.
	Unattended bool
}

// Plan is the cheapest evictions on one node after which a pod fits there.
type Plan struct {
	Pod  *inventory.Pod
	Node *inventory.Node
	// Victims are in the order in which they go.
	Victims []Victim
	// Reservation is the plan as it is stored on the Node.
	Reservation reservation.Reservation
}

// Victim is a pod to evict.
type Victim struct {
	Pod    *inventory.Pod
	Ground reservation.Ground
	// Cards has the IDs of those that it frees, and MemoryMiB its booking on them.
	Cards     []string
	MemoryMiB int64
	// To is a node that has room for a moved pod's replacement. It can be the pod's own, once that is open again.
	To string
	// IdleSince is set for that ground.
	IdleSince time.Time
}

// evictionOrder puts the least harmful evictions first, in case the plan ends early.
func (v Victim) evictionOrder() int {
	if v.Ground == reservation.Move && v.To != v.Pod.Node {
		return 0
	}
	return 1 + slices.Index(reservation.Grounds, v.Ground)
}

// Obstacle says why a pod has no plan.
type Obstacle struct {
	Cause Cause
	// Message is a clause about the waiting pod. It names no other.
	Message string
}

// Cause is the kind of an obstacle. Its text is part of the product's interface.
type Cause string

// The causes.
const (
	NotWaiting  Cause = "not_waiting" // it has a node or a gate, or the scheduler has not tried it
	InProgress  Cause = "in_progress" // a plan or the scheduler is making room for it
	NotOurs     Cause = "not_offered" // no proxy offers what it asks for
	Unjudged    Cause = "unjudged"    // it has a constraint that only a scheduler can judge
	Replacement Cause = "replacement" // it may replace an evicted pod
	Tried       Cause = "tried"       // pods have been evicted for it before
	HasRoom     Cause = "has_room"    // it seems to fit, now or once terminating pods have gone
	NoVictims   Cause = "no_victims"  // no evictions that are allowed would make it fit
)

func obstacle(cause Cause, format string, args ...any) *Obstacle {
	return &Obstacle{Cause: cause, Message: fmt.Sprintf(format, args...)}
}

// Plan returns a plan for a pod of the cluster, or what stands in its way.
func (p *Planner) Plan(pod *inventory.Pod, rules Rules) (Plan, *Obstacle) {
	if o := p.checkWaiting(pod); o != nil {
		return Plan{}, o
	}
	d, unjudged := p.demandOf(pod)
	switch {
	case unjudged != "":
		return Plan{}, obstacle(Unjudged, "it has %s, and only the scheduler could tell whether it would run after an eviction", unjudged)
	case !slices.ContainsFunc(p.hosts, func(h *host) bool { return h.serves(d) }):
		return Plan{}, obstacle(NotOurs, "no proxy offers what it asks for")
	case rules.Unattended && p.history.mayBeReplacement(pod):
		return Plan{}, obstacle(Replacement, "a pod of its workload was evicted to make room, and one eviction must not lead to another")
	case rules.Unattended && len(p.history.ended[pod.UID]) > 0:
		return Plan{}, obstacle(Tried, "pods have been evicted for it once already")
	}
	r := p.newRequest(d, rules.Overrides)
	if h := r.hostWithRoom(); h != nil {
		return Plan{}, obstacle(HasRoom, "it seems to fit on %s without an eviction, at the latest when the terminating pods there have gone", h.Name)
	}
	return r.cheapestPlan()
}

func (p *Planner) checkWaiting(pod *inventory.Pod) *Obstacle {
	switch {
	case pod.Terminating():
		return obstacle(NotWaiting, "it is being deleted")
	case pod.Node != "":
		return obstacle(NotWaiting, "it has the node %s already", pod.Node)
	case len(pod.Gates) > 0:
		return obstacle(NotWaiting, "it waits at the scheduling gate %s", pod.Gates[0])
	case pod.UnschedulableSince.IsZero():
		return obstacle(NotWaiting, "the scheduler has not found it unschedulable")
	case len(p.history.running[pod.UID]) > 0:
		return obstacle(InProgress, "room is being made for it on %s", p.history.running[pod.UID][0])
	case pod.NominatedNode != "":
		return obstacle(InProgress, "the scheduler is making room for it on %s", pod.NominatedNode)
	}
	return nil
}

// A terminating pod is waited for from so long before the end of its grace period until so long after.
const (
	leavesSoon = 5 * time.Minute
	stuckAfter = time.Minute
)

func (r *request) isLeaving(t *tenant) bool {
	return t.Terminating() && t.DeleteBy.Sub(r.now) <= leavesSoon && r.now.Sub(t.DeleteBy) < stuckAfter
}

// hostWithRoom returns a node that needs no eviction, if there is one.
func (r *request) hostWithRoom() *host {
	for _, h := range r.hosts {
		if h.Reservation.Present && h.Reservation.For != r.waiting.UID {
			continue
		}
		putBack := h.without(r.isLeaving)
		fits := h.fits(r.waiting)
		putBack()
		if fits && r.admits(h, r.waiting) {
			return h
		}
	}
	return nil
}

func (r *request) cheapestPlan() (Plan, *Obstacle) {
	best := evictions{cost: unaffordable}
	var target *host
	var seen survey
	for _, h := range r.hosts {
		if !h.serves(r.waiting) || !r.admits(h, r.waiting) {
			continue
		}
		contested := len(h.promisedTo) > 0
		seen.count(contested, h.inDoubt(r.waiting))
		if contested {
			continue
		}
		if e, found := r.cheapestOn(h, r.candidatesOn(h), 0, best.cost); found {
			best = e
			target = h
		}
	}
	switch {
	case target == nil:
		return Plan{}, obstacle(NoVictims, "%s", seen.explain())
	case slices.ContainsFunc(target.tenants, func(t *tenant) bool { return r.isLeaving(t) && len(t.holds) > 0 }):
		return Plan{}, obstacle(InProgress, "pods are leaving the cards of %s, after which fewer evictions may do", target.Name)
	}
	return Plan{Pod: r.waiting.Pod, Node: target.Node, Victims: best.victims, Reservation: r.reservationFor(best.victims)}, nil
}

func (r *request) candidatesOn(h *host) (candidates []*candidate) {
	onlyCardsLack := h.fitsBesideCards(r.waiting)
	for _, t := range h.tenants {
		if onlyCardsLack && len(t.holds) == 0 {
			continue
		}
		if c := r.candidateOf(h, t, reservation.Grounds); c != nil {
			candidates = append(candidates, c)
		}
	}
	return candidates
}

// survey counts the nodes that a pod may use.
type survey struct{ usable, contested, doubted int }

func (s *survey) count(contested, doubted bool) {
	s.usable++
	switch {
	case contested:
		s.contested++
	case doubted:
		s.doubted++
	}
}

func (s survey) explain() string {
	if s.usable == 0 {
		return "its selectors, tolerations and volumes, or other pods' anti-affinity, keep it off every Ready node that offers what it asks for"
	}
	text := "no evictions that are allowed would make it fit"
	if s.doubted > 0 {
		text += fmt.Sprintf("; on %d of its %d nodes it is not known exactly which pod has which card, "+
			"as just after a change, without the component pod-status, or on devices that the pod annotation cannot tell apart", s.doubted, s.usable)
	}
	if s.contested > 0 {
		text += fmt.Sprintf("; on %d of its %d nodes the room is kept for another pod", s.contested, s.usable)
	}
	return text
}

// The parts of a plan's deadline, beside its victims' grace periods.
const (
	timeToBind = 2 * time.Minute
	timePerPod = 15 * time.Second
)

func (r *request) reservationFor(victims []Victim) reservation.Reservation {
	stored := reservation.Reservation{Version: reservation.Version, For: r.waiting.UID, Overrides: r.overrides}
	allowed := timeToBind
	var atOnce time.Duration
	for _, v := range victims {
		victim := reservation.Victim{UID: v.Pod.UID, Ground: v.Ground, Owner: v.Pod.Owner.UID, To: v.To}
		allowed += timePerPod
		if v.Ground == reservation.Move { // the next move may have to wait until this pod has gone
			victim.Peers = r.boundPodsOf(victim.Owner)
			allowed += v.Pod.Grace
		} else {
			atOnce = max(atOnce, v.Pod.Grace)
		}
		stored.Victims = append(stored.Victims, victim)
	}
	stored.Deadline = r.now.Add(allowed + atOnce).UTC().Truncate(time.Second)
	return stored
}
