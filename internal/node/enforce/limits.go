package enforce

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
)

// This file says what holds each pod to its memory limit, and tells of the limits that nothing holds.

// notHeldAfter is how long a limit must look unheld before that is reported. It spans two reads of the limits,
// since one alone can catch a container as it starts or ends.
const notHeldAfter = usage.EveryLimit + 500*time.Millisecond

// podLimit is what is reported of one pod's limit on one card.
type podLimit struct {
	status.PodLimit
	pod    core.PodRef
	device string
	// doubtedAt is since when it has looked worse than is reported, or zero.
	doubtedAt time.Time
	// warned is set once the pod has had its Event.
	warned bool
}

type podLimits map[usage.PodOnCard]podLimit

// next takes in a measurement.
func (before podLimits) next(m usage.Measurement, mayKill bool) podLimits {
	after := podLimits{}
	for _, c := range m.Cards {
		for _, a := range c.Accounts {
			if a.LimitMiB == 0 {
				continue
			}
			seen := holderOf(a, c.DriverLimitOf(a), mayKill && m.Readings[c.DriverID].Listed)
			for _, pod := range a.Members {
				key := podOnCard(pod.UID, c)
				l := before[key].updated(seen, c.First.Facts.DriverLimits, m.At)
				l.Name = pod.Name
				l.LimitMiB = a.LimitMiB
				l.pod = pod.PodRef
				l.device = c.First.ID
				after[key] = l
			}
		}
	}
	return after
}

// driverMayHold reports whether the driver holds an account's limit, or may. One odd read must not cost a process.
func (limits podLimits) driverMayHold(c usage.Card, a *core.Account) bool {
	heldBy := limits[podOnCard(a.Members[0].UID, c)].HeldBy
	return heldBy == status.HeldByDriver || heldBy == status.HeldByPending
}

// holderOf says what holds an account's limit at one measurement. CanKill is set if the proxy can both
// see and kill the card's processes.
func holderOf(a *core.Account, driver usage.DriverLimit, canKill bool) status.PodLimit {
	switch {
	case driver.Held:
		return status.PodLimit{HeldBy: status.HeldByDriver}
	case driver.WhyNot == "":
		return status.PodLimit{HeldBy: status.HeldByPending}
	case !a.Kill && !a.Reclaim:
		return status.PodLimit{HeldBy: status.HeldByNone, Reason: driver.WhyNot + ". Or have a kill hold it, with overuse in its offer"}
	case !canKill:
		return status.PodLimit{HeldBy: status.HeldByNone, Reason: driver.WhyNot + ". Nor can the proxy kill; see its problems"}
	case !a.Limited():
		return status.PodLimit{HeldBy: status.HeldByNone, Reason: driver.WhyNot + ". Nor is it killed, since it may use all of the card"}
	case a.Doubt != "" && a.Doubt != core.DoubtOwner: // that one lasts only while some pod is admitted
		return status.PodLimit{HeldBy: status.HeldByNone, Reason: driver.WhyNot + ". Nor is it killed, since " + string(a.Doubt)}
	}
	return status.PodLimit{HeldBy: status.HeldByKill, Reason: driver.WhyNot}
}

// updated takes in what a measurement shows. News for the worse is reported only once it has lasted.
// DriverCan is set if the card's driver can hold limits.
func (l podLimit) updated(seen status.PodLimit, driverCan bool, now time.Time) podLimit {
	if l.HeldBy == "" {
		l.HeldBy = status.HeldByPending
	}
	driverWasMeant := l.HeldBy == status.HeldByDriver || (l.HeldBy == status.HeldByPending && driverCan)
	isWorse := seen.HeldBy != l.HeldBy && (seen.HeldBy == status.HeldByNone || (seen.HeldBy == status.HeldByKill && driverWasMeant))
	switch {
	case seen.HeldBy == status.HeldByPending && l.Reason != "": // a container that restarts has not mended anything
		l.doubtedAt = time.Time{}
	case isWorse && l.doubtedAt.IsZero():
		l.doubtedAt = now
	case !isWorse || now.Sub(l.doubtedAt) >= notHeldAfter:
		l.PodLimit = seen
		l.doubtedAt = time.Time{}
	}
	return l
}

// warnOfUnheldLimits raises one Event for each pod and card.
func (e *Enforcer) warnOfUnheldLimits() {
	for key, l := range e.limits {
		if l.HeldBy != status.HeldByNone || l.warned {
			continue
		}
		l.warned = true
		e.limits[key] = l
		e.opts.Warn(l.pod, api.ReasonLimitNotHeld, fmt.Sprintf("Nothing holds this pod to its limit of %d MiB on %s: %s", l.LimitMiB, l.device, l.Reason))
	}
}

// addTo puts the limits in an outcome, and asks for another measurement while one is in doubt.
func (limits podLimits) addTo(out *usage.Outcome) {
	out.Limits = map[usage.PodOnCard]status.PodLimit{}
	for key, l := range limits {
		out.Limits[key] = l.PodLimit
		if !l.doubtedAt.IsZero() && out.MeasureIn == 0 {
			out.MeasureIn = notHeldAfter
		}
	}
}

// problem has a line for each reason why nothing holds a limit. It is nil if all are held.
func (limits podLimits) problem() error {
	firstPod := map[string]string{} // by reason
	for _, l := range limits {
		if first, has := firstPod[l.Reason]; l.HeldBy == status.HeldByNone && (!has || l.Name < first) {
			firstPod[l.Reason] = l.Name
		}
	}
	var lines []string
	for _, reason := range slices.Sorted(maps.Keys(firstPod)) {
		lines = append(lines, fmt.Sprintf("for %s and any like it, %s", firstPod[reason], reason))
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("nothing holds the memory limits of some pods: %s", strings.Join(lines, "\nand "))
}
