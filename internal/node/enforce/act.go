package enforce

import (
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/device"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// This file carries out verdicts: it kills, and tells the pods' owners.

// keptKills is how many kills status shows.
const keptKills = 10

type eventKey struct {
	pod    usage.PodOnCard
	reason string
}

// act returns the processes that it has killed.
func (e *Enforcer) act(all []*overuse) (killed []proc.ID) {
	if len(all) == 0 {
		e.killFailure = nil
	}
	// A limiter that has refilled is as good as a new one.
	maps.DeleteFunc(e.eventLimits, func(_ eventKey, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
	for _, o := range all {
		switch {
		case o.costsProcess():
			// One process can be the victim on several cards.
			if time.Since(o.at) >= maxAge || slices.Contains(killed, o.victim.Process.ID) {
				continue
			}
			err := e.killVictim(o)
			if err == nil {
				killed = append(killed, o.victim.Process.ID)
			}
		case o.bound.isLoan() && o.first:
			e.tellMembers(o, api.ReasonLoan, o.loanText())
		case o.needsWarning():
			e.tellMembers(o, api.ReasonOveruse, o.warningText())
		}
	}
	return killed
}

// needsWarning reports whether an account stays above a bound, with no kill in sight.
func (o *overuse) needsWarning() bool {
	// A replica's share is only nominal, so its pod is told only once the card is overused.
	nominal := o.bound.cause == status.CauseBooking && o.account.Kind == device.Replicas && !o.card.Overused
	return o.again && o.suspects == nil && !nominal && !o.bound.isLoan()
}

func (e *Enforcer) tellMembers(o *overuse, reason, what string) {
	for _, pod := range o.account.Members {
		e.event(pod.PodRef, o, reason, what)
	}
}

func (e *Enforcer) killVictim(o *overuse) error {
	err := e.kill(o.victim.Process.ID, o.victim.Pod)
	switch {
	case err == nil:
		e.killFailure = nil
		e.reportKill(o)
	case !errors.Is(err, proc.ErrGone):
		e.killFailure = cannotSignal(err)
	}
	return err
}

// reportKill tells status, the log and the pod's owner.
func (e *Enforcer) reportKill(o *overuse) {
	pod := o.account.Member(o.victim.Pod).PodRef
	k := status.Kill{
		Time:      time.Now().UTC().Truncate(time.Second),
		Pod:       pod.Name,
		Device:    o.card.First.ID,
		PID:       o.victim.PID,
		Command:   o.victim.Process.Command,
		UsedMiB:   o.usedMiB,
		BookedMiB: o.account.Booked.MiB(),
		Cause:     o.bound.cause,
	}
	// Earlier reports have the old slice, so this makes a new one.
	e.kills = slices.Concat([]status.Kill{k}, e.kills[:min(len(e.kills), keptKills-1)])
	e.killCount++
	e.opts.Log.Warn("killed a process of a pod above its booking", "cause", k.Cause,
		"pod", k.Pod, "device", k.Device, "pid", k.PID, "command", k.Command, "usedMiB", k.UsedMiB, "bookedMiB", k.BookedMiB)
	e.event(pod, o, api.ReasonKilled, o.killText())
}

// event tells a pod of overuse or a loan at most once an hour, which is how long Events are kept by default.
// Of kills it raises five Events, and then one a minute.
func (e *Enforcer) event(pod core.PodRef, o *overuse, reason, what string) {
	key := eventKey{pod: podOnCard(pod.UID, o.card), reason: reason}
	switch {
	case e.eventLimits[key] != nil:
	case reason == api.ReasonKilled:
		e.eventLimits[key] = rate.NewLimiter(rate.Every(time.Minute), 5)
	default:
		e.eventLimits[key] = rate.NewLimiter(rate.Every(time.Hour), 1)
	}
	allowed := e.eventLimits[key].Allow()
	if allowed {
		e.opts.Warn(pod, reason, what+". "+o.advice())
	}
}
