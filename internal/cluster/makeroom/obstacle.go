package makeroom

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api/reservation"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

// This file says why a pod has no plan, and what would give it one.

// DefaultIdle is how long a pod must have been idle under --allow idle, unless --idle says otherwise.
const DefaultIdle = time.Hour

// Obstacle is why there is no plan.
type Obstacle struct {
	Cause   room.Cause `json:"cause"`
	Message string     `json:"message"`
	// Allow is a value of --allow that would give one, if there is any.
	Allow []reservation.Ground `json:"allow,omitempty"`
	// AwaitsWarning is set if there would be one, had the idle pods that have opted in had their notice.
	AwaitsWarning bool `json:"awaitsWarning,omitempty"`
}

func (m *maker) explain(obstacle *room.Obstacle, cluster *inventory.Cluster, planner *room.Planner, pod *inventory.Pod) *Obstacle {
	o := &Obstacle{Cause: obstacle.Cause, Message: obstacle.Message}
	if obstacle.Cause != room.NoVictims {
		return o
	}
	if plan, found := PlanWithAllow(planner, pod, m.Overrides); found {
		o.Allow = plan.Reservation.Overrides.Allow
	}
	_, stillInTheWay := room.New(asIfWarned(cluster), time.Now()).Plan(pod, room.Rules{Overrides: m.Overrides})
	o.AwaitsWarning = stillInTheWay == nil
	return o
}

func (o *Obstacle) err(pod string) error {
	text := fmt.Sprintf("there is no plan for %s: %s", pod, o.Message)
	if o.AwaitsWarning {
		text += "\nan idle pod is in the way, but must first be warned and have its notice, and only share-proxy's controller warns; " +
			"--allow idle needs no warning, and --idle says after how long"
	}
	if o.Allow != nil {
		text += "\nthere is one with " + allowFlag(o.Allow) + ", which overrides the opt-ins"
	}
	return errors.New(text)
}

// asIfWarned returns a copy in which each idle pod was warned as soon as it fell idle.
func asIfWarned(cluster *inventory.Cluster) *inventory.Cluster {
	warned := *cluster
	warned.Pods = slices.Clone(cluster.Pods)
	for i, pod := range cluster.Pods {
		if since, idle := pod.GPU.IdleSince(); idle {
			warned.Pods[i] = new(*pod)
			warned.Pods[i].WarnedAt = since
		}
	}
	return &warned
}

// PlanWithAllow is for a pod that has no plan under the given overrides. It returns one that needs more of them, of which none
// can be left out. The plan's reservation has them.
func PlanWithAllow(planner *room.Planner, pod *inventory.Pod, given reservation.Overrides) (_ room.Plan, found bool) {
	idleSeconds := int64(DefaultIdle.Seconds())
	if given.Allows(reservation.Idle) {
		idleSeconds = given.IdleSeconds
	}
	try := func(allow []reservation.Ground) (room.Plan, bool) {
		plan, obstacle := planner.Plan(pod, room.Rules{Overrides: reservation.Overrides{Allow: allow, IdleSeconds: idleSeconds}})
		return plan, obstacle == nil
	}
	allow := reservation.Grounds
	best, found := try(allow)
	if !found {
		return room.Plan{}, false
	}
	for _, ground := range slices.Backward(reservation.Grounds) { // the harshest is dropped first
		fewer := slices.DeleteFunc(slices.Clone(allow), func(g reservation.Ground) bool { return g == ground })
		if given.Allows(ground) {
			continue
		}
		if plan, enough := try(fewer); enough {
			best = plan
			allow = fewer
		}
	}
	return best, true
}

// Command returns the command line that makes room for a pod.
func Command(namespace, pod string, allow []reservation.Ground) string {
	line := fmt.Sprintf("kubectl share-proxy make-room -n %s %s", namespace, pod)
	if len(allow) > 0 {
		line += " " + allowFlag(allow)
	}
	return line
}

func allowFlag(grounds []reservation.Ground) string {
	words := make([]string, len(grounds))
	for i, ground := range grounds {
		words[i] = string(ground)
	}
	return "--allow " + strings.Join(words, ",")
}
