package usage

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/internal/usage/proc"
)

// The reasons of the Events on a pod. The admission policy in deploy/ allows the same ones.
const (
	ReasonOveruse = "GPUMemoryOveruse"
	ReasonKilled  = "GPUMemoryKilled"
)

const keptKills = 10

// enforcer carries out verdicts: it kills, and tells the pods' owners.
type enforcer struct {
	log  *slog.Logger
	kill func(id proc.ID, pod string) error
	warn func(pod Pod, reason, message string)

	// limits keep a pod that stays above its booking, or is killed over and over, from flooding the Events.
	limits map[eventKey]*rate.Limiter
	kills  []Kill
	count  int
	// failure is that of the latest kill, for as long as any pod is above its booking.
	failure error
}

type eventKey struct {
	podOnCard
	reason string
}

// act returns the processes that it has killed.
func (e *enforcer) act(all []overuse) (killed []proc.ID) {
	if len(all) == 0 {
		e.failure = nil
	}
	maps.DeleteFunc(e.limits, func(_ eventKey, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
	for _, o := range all {
		switch {
		case o.victim != nil:
			if time.Since(o.at) < maxAge && e.killVictim(o) {
				killed = append(killed, o.victim.process.ID)
			}
		case o.again && o.suspects == nil && !o.booked.evenShare:
			for _, pod := range o.pods {
				e.event(pod, o, ReasonOveruse, o.figures("uses")+", so other pods can run out of memory there")
			}
		}
	}
	return killed
}

func (e *enforcer) killVictim(o overuse) bool {
	victim := o.victim
	if err := e.kill(victim.process.ID, victim.pod); errors.Is(err, proc.ErrGone) {
		return false
	} else if err != nil {
		e.failure = cannotSignal(err)
		return false
	}
	e.failure = nil
	pod := o.pods[slices.IndexFunc(o.pods, func(p Pod) bool { return p.UID == victim.pod })]
	k := Kill{time.Now().UTC().Truncate(time.Second), pod.Name, o.card.first.ID, victim.PID, victim.process.Command, o.usedMiB, o.booked.mib()}
	e.kills, e.count = slices.Concat([]Kill{k}, e.kills[:min(len(e.kills), keptKills-1)]), e.count+1
	e.log.Warn("killed a process of a pod above its booking",
		"pod", k.Pod, "device", k.Device, "pid", k.PID, "command", k.Command, "usedMiB", k.UsedMiB, "bookedMiB", k.BookedMiB)
	e.event(pod, o, ReasonKilled, fmt.Sprintf("%s, so share-proxy killed the largest process there, %q (PID %d on the node)", o.figures("used"), k.Command, k.PID))
	return true
}

func (o overuse) figures(verb string) string {
	who := "This pod"
	if len(o.pods) > 1 {
		who = "Together with the pods that share its claim, this pod"
	}
	return fmt.Sprintf("%s %s %d MiB of %s and has booked %d MiB", who, verb, o.usedMiB, o.card.first.ID, o.booked.mib())
}

// event raises a report at most once an hour, which is how long Events are kept by default. Of
// kills it raises five, and then one a minute.
func (e *enforcer) event(pod Pod, o overuse, reason, what string) {
	key := eventKey{podOnCard{pod.UID, o.card.key}, reason}
	switch {
	case e.limits[key] != nil:
	case reason == ReasonKilled:
		e.limits[key] = rate.NewLimiter(rate.Every(time.Minute), 5)
	default:
		e.limits[key] = rate.NewLimiter(rate.Every(time.Hour), 1)
	}
	if e.limits[key].Allow() {
		e.warn(pod, reason, what+". Book more, or cap the program's GPU memory")
	}
}
