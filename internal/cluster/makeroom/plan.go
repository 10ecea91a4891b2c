package makeroom

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
	"github.com/share-proxy/share-proxy/internal/cluster/term"
)

// Plan is the evictions on one node, as the user sees them.
type Plan struct {
	Node     string    `json:"node"`
	Deadline time.Time `json:"deadline"`
	// Resumed is set if an earlier command or the controller has begun it.
	Resumed bool `json:"resumed,omitempty"`
	// Victims are in the order in which they go.
	Victims []Victim `json:"victims"`
	// fresh is the planner's own form of a plan that has not begun.
	fresh room.Plan
}

// Victim is a pod that the plan evicts. Of one that was gone when the plan was resumed, only the UID and the ground are known.
type Victim struct {
	// Name is namespace/name.
	Name      string             `json:"name,omitempty"`
	UID       types.UID          `json:"uid"`
	Ground    reservation.Ground `json:"ground"`
	Cards     []string           `json:"cards,omitempty"`
	MemoryMiB int64              `json:"memoryMiB,omitempty"`
	Reason    string             `json:"reason,omitempty"`
	// Evicted is set once it is terminating or gone, whoever has caused that.
	Evicted bool `json:"evicted"`
}

func newPlan(fresh room.Plan) *Plan {
	p := &Plan{Node: fresh.Node.Name, Deadline: fresh.Reservation.Deadline, fresh: fresh}
	for _, v := range fresh.Victims {
		p.Victims = append(p.Victims, describe(v, fresh.Pod))
	}
	return p
}

func describe(v room.Victim, waiting *inventory.Pod) Victim {
	return Victim{
		Name:      v.Pod.Key().String(),
		UID:       v.Pod.UID,
		Ground:    v.Ground,
		Cards:     v.Cards,
		MemoryMiB: v.MemoryMiB,
		Reason:    reserving.Explain(v, waiting),
	}
}

// resumedPlan describes a node's reservation.
func resumedPlan(cluster *inventory.Cluster, node *inventory.Node, waiting *inventory.Pod) *Plan {
	p := &Plan{Node: node.Name, Deadline: node.Reservation.Deadline, Resumed: true, Victims: []Victim{}}
	for _, stored := range node.Reservation.Victims {
		victim := Victim{UID: stored.UID, Ground: stored.Ground}
		if pod := podWith(cluster, stored.UID); pod != nil {
			victim = describeStored(stored, pod, waiting)
		}
		p.Victims = append(p.Victims, victim)
	}
	p.markEvicted(cluster)
	return p
}

// describeStored takes the cards from the pod's annotation, since a reservation does not have them.
func describeStored(stored reservation.Victim, pod, waiting *inventory.Pod) Victim {
	idleSince, idle := pod.GPU.IdleSince()
	victim := describe(room.Victim{Pod: pod, Ground: stored.Ground, To: stored.To, IdleSince: idleSince}, waiting)
	if stored.Ground == reservation.Idle && !idle {
		victim.Reason = "it was idle when the plan began"
	}
	for _, card := range pod.GPU.Cards {
		victim.Cards = append(victim.Cards, card.ID)
		if card.BookedMiB != nil {
			victim.MemoryMiB += *card.BookedMiB
		}
	}
	return victim
}

// podWith returns nil if the pod has gone.
func podWith(cluster *inventory.Cluster, uid types.UID) *inventory.Pod {
	if i := slices.IndexFunc(cluster.Pods, func(p *inventory.Pod) bool { return p.UID == uid }); i >= 0 {
		return cluster.Pods[i]
	}
	return nil
}

func (p *Plan) markEvicted(cluster *inventory.Cluster) {
	for _, v := range p.Victims {
		if pod := podWith(cluster, v.UID); pod == nil || pod.Terminating() {
			p.noteEviction(v.UID)
		}
	}
}

func (p *Plan) noteEviction(pod types.UID) {
	if i := slices.IndexFunc(p.Victims, func(v Victim) bool { return v.UID == pod }); i >= 0 {
		p.Victims[i].Evicted = true
	}
}

// left counts the victims that are still to go.
func (p *Plan) left() (count int) {
	for _, v := range p.Victims {
		if !v.Evicted {
			count++
		}
	}
	return count
}

// evicts reports whether the plan has the pod as a victim on that ground.
func (p *Plan) evicts(pod types.UID, ground reservation.Ground) bool {
	return slices.ContainsFunc(p.Victims, func(v Victim) bool { return v.UID == pod && v.Ground == ground })
}

// sameAs reports whether both evict the same pods from the same node, on the same grounds.
func (p *Plan) sameAs(other *Plan) bool {
	differs := slices.ContainsFunc(other.Victims, func(v Victim) bool { return !p.evicts(v.UID, v.Ground) })
	return p.Node == other.Node && len(p.Victims) == len(other.Victims) && !differs
}

// isOn reports whether the node is kept for the pod by this plan. The user has not agreed to a later one with other victims.
func (p *Plan) isOn(node *inventory.Node, pod types.UID) bool {
	r := node.Reservation
	differs := slices.ContainsFunc(r.Victims, func(v reservation.Victim) bool { return !p.evicts(v.UID, v.Ground) })
	return r.Present && (r.Damage != "" || (r.For == pod && !differs))
}

// text lays out the victims that are still to go.
func (p *Plan) text(pod string) string {
	var out strings.Builder
	if p.Resumed {
		term.Line(&out, "A plan is making room for %s on %s already, and has %s left.", pod, p.Node, term.Count(p.left(), "eviction"))
	} else {
		term.Line(&out, "To make room for %s on %s, evict %s.", pod, p.Node, term.Count(p.left(), "pod"))
	}
	if p.left() == 0 {
		return out.String()
	}
	rows := [][]string{{"POD", "GROUND", "CARDS", "MEMORY", "WHY"}}
	for _, v := range p.Victims {
		memory := "-"
		if v.MemoryMiB > 0 {
			memory = term.Size(v.MemoryMiB)
		}
		if !v.Evicted {
			rows = append(rows, []string{v.Name, string(v.Ground), cmp.Or(strings.Join(v.Cards, ","), "-"), memory, v.Reason})
		}
	}
	return out.String() + "\n" + term.Table(rows) + "\n"
}
