package usage

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/device"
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
	warn func(pod core.PodRef, reason, message string)

	// limits keep a pod that stays above its booking, or is killed over and over, from flooding the Events.
	limits map[eventKey]*rate.Limiter
	kills  []status.Kill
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
		// A replica's share is only nominal, so its pod is told only once the card is overused.
		case o.again && o.suspects == nil && (o.account.Kind != device.Replicas || o.cardOverused):
			for _, pod := range o.account.Members {
				e.event(pod.PodRef, o, ReasonOveruse, o.warning())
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
	pod := o.account.Members[slices.IndexFunc(o.account.Members, func(m core.Member) bool { return m.UID == victim.pod })].PodRef
	k := status.Kill{
		Time: toSecond(time.Now()), Pod: pod.Name, Device: o.card.First.ID, PID: victim.PID, Command: victim.process.Command,
		UsedMiB: o.usedMiB, BookedMiB: o.account.Booked.MiB(),
	}
	e.kills = slices.Concat([]status.Kill{k}, e.kills[:min(len(e.kills), keptKills-1)])
	e.count++
	e.log.Warn("killed a process of a pod above its booking",
		"pod", k.Pod, "device", k.Device, "pid", k.PID, "command", k.Command, "usedMiB", k.UsedMiB, "bookedMiB", k.BookedMiB)
	e.event(pod, o, ReasonKilled, fmt.Sprintf("%s, so share-proxy killed the largest process there, %q (PID %d on the node)", o.figures("used"), k.Command, k.PID))
	return true
}

func (o overuse) figures(verb string) string {
	who := "This pod"
	if len(o.account.Members) > 1 {
		who = "Together with the pods that share its claim, this pod"
	}
	return fmt.Sprintf("%s %s %d MiB of %s and has booked %d MiB", who, verb, o.usedMiB, o.card.First.ID, o.account.Booked.MiB())
}

func (o overuse) warning() string {
	text := o.figures("uses") + ", so other pods can run out of memory there"
	if o.doubt != "" {
		text += ". Those figures are not certain: " + o.doubt
	}
	return text
}

// advice says what would help. Only a memory offer puts all that a container asks for on one card.
func (o overuse) advice() string {
	if o.account.Kind == device.Memory {
		return fmt.Sprintf("Ask for more of %s, or cap the program's GPU memory", o.account.Name)
	}
	return fmt.Sprintf("Cap the program's GPU memory, or ask for a resource that books more of one card. "+
		"More of %s does not help, since the replicas can be on different cards", o.account.Name)
}

// event raises a report at most once an hour, which is how long Events are kept by default. Of
// kills it raises five, and then one a minute.
func (e *enforcer) event(pod core.PodRef, o overuse, reason, what string) {
	key := eventKey{podOnCard: podOnCard{pod: pod.UID, card: o.card.DriverID}, reason: reason}
	switch {
	case e.limits[key] != nil:
	case reason == ReasonKilled:
		e.limits[key] = rate.NewLimiter(rate.Every(time.Minute), 5)
	default:
		e.limits[key] = rate.NewLimiter(rate.Every(time.Hour), 1)
	}
	if e.limits[key].Allow() {
		e.warn(pod, reason, what+". "+o.advice())
	}
}
