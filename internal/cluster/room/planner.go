// Package room decides which pods to evict so that a waiting one fits. It is pure: it takes an inventory and
// the time, and returns plans and steps. Package reserving carries them out.
//
// It models what the stock scheduler and the proxies would do. Whatever it cannot account for is a doubt,
// and a doubt spares.
package room

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
)

// Planner is a cluster at one time. Its methods leave it as it was, but only one may run at once.
type Planner struct {
	now time.Time
	// hosts are sorted by name.
	hosts  []*host
	byName map[string]*host
	// pods has them all, and unbound those without a node.
	pods, unbound []*inventory.Pod
	// doomed are the victims that running plans have yet to evict.
	doomed []doomed
	// lowestPriority is that of the bound pods.
	lowestPriority int32

	idleness        idleness
	history         history
	namespaces      map[string]*inventory.Namespace
	priorityClasses map[string]*inventory.PriorityClass
	budgets         map[string][]*inventory.Budget
	// patientJobs are those that ignore disruptions.
	patientJobs sets.Set[types.UID]
	// unreadySets are the StatefulSets with a pod that is not Ready. They may create no other until it is.
	unreadySets sets.Set[types.UID]
	templates   map[types.NamespacedName]*inventory.Template
	quotas      quotas
	claims      map[types.NamespacedName]*inventory.Claim
	volumes     volumes
	repulsions  repulsions
	// sharedDestinations serves all new plans.
	sharedDestinations destinations
	// chains caches [request.startsChain].
	chains map[rankedShape]bool
}

// doomed is a victim, with the pod that it is to go for.
type doomed struct {
	*inventory.Pod
	waiting types.UID
}

// New takes time in proportion to the cluster's size.
func New(cluster *inventory.Cluster, now time.Time) *Planner {
	idle := idlenessOf(cluster, now)
	p := &Planner{
		now:                now,
		byName:             make(map[string]*host, len(cluster.Nodes)),
		lowestPriority:     math.MaxInt32,
		idleness:           idle,
		history:            historyOf(cluster.Nodes),
		namespaces:         idle.namespaces,
		priorityClasses:    inventory.ByName(cluster.PriorityClasses),
		budgets:            groupBy(cluster.Budgets, func(b *inventory.Budget) string { return b.Namespace }),
		patientJobs:        sets.New[types.UID](),
		unreadySets:        sets.New[types.UID](),
		templates:          inventory.ByKey(cluster.Templates),
		quotas:             quotasOf(cluster),
		claims:             inventory.ByKey(cluster.Claims),
		volumes:            volumesOf(cluster),
		repulsions:         repulsions{},
		pods:               cluster.Pods,
		sharedDestinations: newDestinations(),
		chains:             map[rankedShape]bool{},
	}
	for _, job := range cluster.Jobs {
		if job.IgnoresDisruptions {
			p.patientJobs.Insert(job.UID)
		}
	}
	p.addHosts(cluster)
	p.addPods(cluster.Pods)
	p.addClaims(cluster)
	for _, h := range p.hosts {
		h.addPluginHolds()
		p.markPromises(h)
	}
	return p
}

func (p *Planner) addHosts(cluster *inventory.Cluster) {
	published := groupBy(cluster.Slices, func(s *inventory.Slice) string { return s.Node })
	classes := inventory.ByName(cluster.Classes)
	for _, node := range cluster.Nodes {
		h := &host{Node: node, free: node.Allocatable.Basic, lowestPriority: math.MaxInt32}
		h.addPluginCards()
		h.addPublishedCards(published[node.Name], classes, cluster.TaintRules)
		p.hosts = append(p.hosts, h)
		p.byName[node.Name] = h
	}
	slices.SortFunc(p.hosts, func(a, b *host) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *Planner) addPods(pods []*inventory.Pod) {
	for _, pod := range pods {
		if pod.Owner.Kind == statefulSet && (!pod.Ready || pod.Terminating()) {
			p.unreadySets.Insert(pod.Owner.UID)
		}
		if pod.Node == "" {
			p.addUnbound(pod)
			continue
		}
		h := p.byName[pod.Node]
		if h == nil {
			continue
		}
		t := &tenant{Pod: pod}
		h.tenants = append(h.tenants, t)
		h.add(t)
		h.attached += int64(len(pod.VolumeClaims))
		h.lowestPriority = min(h.lowestPriority, pod.Priority)
		p.lowestPriority = min(p.lowestPriority, pod.Priority)
		p.repulsions.add(pod, h.Node)
	}
}

func (p *Planner) addUnbound(pod *inventory.Pod) {
	p.unbound = append(p.unbound, pod)
	if h := p.byName[pod.NominatedNode]; h != nil {
		h.promise(pod.UID)
	}
}

// markPromises keeps other plans from the nodes and the disruption budgets that a running plan counts on.
func (p *Planner) markPromises(h *host) {
	if !h.Reservation.Present {
		return
	}
	h.promise(h.Reservation.For)
	for _, victim := range h.Reservation.Victims {
		if destination := p.byName[victim.To]; destination != nil {
			destination.promise(h.Reservation.For)
		}
		if t := h.tenant(victim.UID); t != nil && !t.Terminating() {
			p.doomed = append(p.doomed, doomed{Pod: t.Pod, waiting: h.Reservation.For})
		}
	}
}

// Waiting returns the pods that the scheduler has found no node for, and that ask for some device or claim.
// They are sorted by priority, and then by age.
func Waiting(pods []*inventory.Pod) (waiting []*inventory.Pod) {
	for _, pod := range pods {
		if !pod.UnschedulableSince.IsZero() && !pod.Terminating() && len(pod.Gates) == 0 && len(pod.Asks)+len(pod.Claims) > 0 {
			waiting = append(waiting, pod)
		}
	}
	slices.SortFunc(waiting, byImportance)
	return waiting
}

func byImportance(a, b *inventory.Pod) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created), cmp.Compare(a.UID, b.UID))
}

func groupBy[T any](items []T, key func(T) string) map[string][]T {
	groups := map[string][]T{}
	for _, item := range items {
		groups[key(item)] = append(groups[key(item)], item)
	}
	return groups
}
