package room

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// This file decides which pods may be evicted for a waiting one, and on what ground.

const (
	// systemPriority is where Kubernetes' own classes begin.
	systemPriority = 2_000_000_000
	// longestGrace bounds the time for which a plan keeps a node tainted.
	longestGrace = time.Hour
)

var (
	replicaSet            = schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}
	statefulSet           = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}
	job                   = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}
	replicationController = schema.GroupKind{Group: corev1.GroupName, Kind: "ReplicationController"}
)

// request is one search for a waiting pod's room.
type request struct {
	*Planner
	waiting   *demand
	overrides reservation.Overrides
	// preempts is set if the pod may evict by priority.
	preempts bool
	// taint is the one that would keep its room.
	taint corev1.Taint
	// rivals are the other unbound pods that it would not keep out.
	rivals []*demand
	// destinations caches where replacements fit.
	destinations destinations
}

func (p *Planner) newRequest(waiting *demand, overrides reservation.Overrides) *request {
	class := p.priorityClasses[waiting.PriorityClass]
	r := &request{
		Planner:      p,
		waiting:      waiting,
		overrides:    overrides,
		preempts:     waiting.MayPreempt || (class != nil && class.Preempts) || overrides.Allows(reservation.Priority),
		taint:        reservation.Taint(waiting.UID),
		destinations: p.sharedDestinations,
	}
	for _, pod := range p.unbound {
		if pod.UID != waiting.UID && len(pod.Gates) == 0 && !pod.Terminating() && pod.Tolerates(r.taint) {
			rival, _ := p.demandOf(pod) // with an incomplete demand it is only taken to fit more often
			r.rivals = append(r.rivals, rival)
		}
	}
	return r
}

// isEvictable is false for the pods that no ground covers.
func isEvictable(pod *inventory.Pod) bool {
	tiedToNode := pod.Static || pod.Owner.Kind.Kind == "DaemonSet" || (pod.Pinned && pod.Owner.UID != "")
	return !tiedToNode && !pod.Terminating() && pod.Priority < systemPriority && pod.Grace <= longestGrace
}

// spares reports whether evicting the pod would be in vain, or would undo another plan.
func (r *request) spares(pod *inventory.Pod) bool {
	if !isEvictable(pod) || r.history.gotRoomWhileWaiting(pod, r.waiting.Pod) {
		return true
	}
	if pod.Owner.UID == "" {
		return false
	}
	return pod.Owner.UID == r.waiting.Owner.UID || pod.Tolerates(r.taint) || r.history.replacesVictimOf(pod, r.waiting.Pod)
}

// permits checks a ground's opt-in and its evidence. For a move it does not ask where the replacement would go.
func (r *request) permits(pod *inventory.Pod, ground reservation.Ground) bool {
	switch ground {
	case reservation.Move:
		return r.consentsToMove(pod) && r.isReplaced(pod) && len(r.history.ended[pod.UID]) == 0
	case reservation.Idle:
		// Such a pod's replacement would have the scheduler take the room back.
		strikesBack := pod.Owner.UID != "" && pod.MayPreempt && pod.Priority > r.waiting.Priority
		return !strikesBack && r.isIdle(pod) && !r.startsChain(pod)
	case reservation.Priority:
		return r.preempts && pod.Priority < r.waiting.Priority && !r.startsChain(pod)
	}
	return false
}

// consentsToMove lets a pod's word count before its namespace's. An admin overrides only silence.
func (r *request) consentsToMove(pod *inventory.Pod) bool {
	namespace := r.namespaces[pod.Namespace]
	if namespace == nil || namespace.Terminating {
		return false
	}
	consent := pod.OptIns.Movable
	if consent == inventory.Unsaid {
		consent = namespace.OptIns.Movable
	}
	return consent == inventory.Given || (consent == inventory.Unsaid && r.overrides.Allows(reservation.Move))
}

// isReplaced knows only Kubernetes' own controllers.
func (r *request) isReplaced(pod *inventory.Pod) bool {
	switch pod.Owner.Kind {
	case replicaSet, statefulSet, replicationController:
		return true
	case job:
		return r.patientJobs.Has(pod.Owner.UID)
	}
	return false
}

func (r *request) isIdle(pod *inventory.Pod) bool {
	if r.overrides.Allows(reservation.Idle) && r.idleness.lasted(pod, time.Duration(r.overrides.IdleSeconds)*time.Second) {
		return true
	}
	return r.idleness.expired(pod)
}

// candidate is a pod that may be evicted.
type candidate struct {
	*tenant
	// move is nil unless its replacement may fit somewhere.
	move *move
	// fallback is its cheapest ground other than a move, if it has one.
	fallback reservation.Ground
	// least is the cost on its cheapest ground.
	least cost
	// budget is nil if none covers it.
	budget *inventory.Budget
	// cardPrice is the cost of the room on its dearest card.
	cardPrice cost
}

// candidateOf returns nil unless the pod may be evicted on one of those grounds, which are in the order of cost.
func (r *request) candidateOf(h *host, t *tenant, grounds []reservation.Ground) *candidate {
	if r.spares(t.Pod) {
		return nil
	}
	c := candidate{tenant: t}
	for _, ground := range grounds {
		if !r.permits(t.Pod, ground) {
			continue
		}
		if ground != reservation.Move {
			c.fallback = ground
			break
		}
		c.move = r.moveOf(h, t)
	}
	switch {
	case c.move != nil:
		c.least = costOf(t, reservation.Move)
	case c.fallback != "":
		c.least = costOf(t, c.fallback)
	default:
		return nil
	}
	for _, budget := range r.budgets[t.Namespace] {
		if !budget.Covers(t.Pod) {
			continue
		}
		// The API server evicts no pod that has two budgets.
		if c.budget != nil || r.allowedBy(budget) <= 0 {
			return nil
		}
		c.budget = budget
	}
	return new(c)
}

// allowedBy returns how many disruptions other pods' running plans have left of a budget.
func (r *request) allowedBy(budget *inventory.Budget) int {
	allowed := budget.Allowed
	for _, victim := range r.doomed {
		if victim.waiting != r.waiting.UID && victim.Namespace == budget.Namespace && budget.Covers(victim.Pod) {
			allowed--
		}
	}
	return allowed
}
