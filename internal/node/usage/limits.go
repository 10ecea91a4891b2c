package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/share-proxy/share-proxy/internal/api"
	"github.com/share-proxy/share-proxy/internal/api/containerenv"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// This file says, from what was read back, whether the driver holds an account to its memory limit.

// UnchargedMiB is by how much a pod's use may exceed what is charged to its limit. The two figures are read
// one after the other, and a driver may leave a CUDA context out of the second.
const UnchargedMiB = 768

// driverLimits are by an account's first pod.
type driverLimits map[PodOnCard]DriverLimit

// limitedPods returns the UIDs of the pods whose limits the card's driver can be asked for.
func limitedPods(c *core.Card) (uids []string) {
	for _, a := range c.Accounts {
		if a.LimitMiB == 0 || !c.First.Facts.DriverLimits {
			continue
		}
		for _, pod := range a.Members {
			uids = append(uids, pod.UID)
		}
	}
	return uids
}

// next judges each account that has a limit. Asked is false if the meters were not asked for limits this time.
func (before driverLimits) next(cards []Card, readings meter.Readings, pods core.Pods, asked bool) driverLimits {
	after := driverLimits{}
	for _, c := range cards {
		for _, a := range c.Accounts {
			key := PodOnCard{UID: a.Members[0].UID, Card: c.DriverID}
			read := readings[c.DriverID].Limits
			switch {
			case a.LimitMiB == 0:
			case !c.First.Facts.DriverLimits:
				after[key] = DriverLimit{WhyNot: cmp.Or(c.First.Facts.WhyNoLimit, "the card's driver is not known")}
			case !asked:
				after[key] = before[key]
			case read == nil && readings[c.DriverID].Err != nil:
				after[key] = DriverLimit{WhyNot: unreadable(readings[c.DriverID].Err)}
			default:
				after[key] = judgeLimit(gatherLimitEvidence(c, a, readings, pods))
			}
		}
	}
	return after
}

// limitEvidence is what was read of one account's pods on one card.
type limitEvidence struct {
	account *core.Account
	limits  []meter.Limit
	err     error
	// usedMiB is 0 if the card's processes are not known.
	usedMiB int64
	cardMiB int64
	// unlimitedPod is set if one of the pods has no limit there, though it should have by now.
	unlimitedPod bool
}

func gatherLimitEvidence(c Card, a *core.Account, readings meter.Readings, pods core.Pods) limitEvidence {
	e := limitEvidence{account: a, usedMiB: c.Users.OfAccount(a).LeastMiB(), cardMiB: c.First.Facts.MemoryMiB}
	for _, pod := range a.Members {
		read, wasRead := readings[c.DriverID].Limits[pod.UID]
		e.limits = append(e.limits, read.Limits...)
		e.err = cmp.Or(e.err, read.Err)
		if !wasRead || len(read.Limits) > 0 {
			continue
		}
		usesCard := len(c.Users.OfPod(pod.UID)) > 0
		// Nothing says which of a pod's cards a container has. So a limit on another card may be that container's.
		hasStarted := runsContainerOf(a, pods[pod.UID], read.Containers) && !hasLimitOnAnyCard(pod.UID, readings)
		e.unlimitedPod = e.unlimitedPod || usesCard || hasStarted
	}
	return e
}

// runsContainerOf reports whether one of the cgroups is that of a running container which has slots of the account.
func runsContainerOf(a *core.Account, pod core.Pod, cgroups []string) bool {
	// Of several claims, nothing says which a container has. Another driver's claim would be a doubt.
	claimIsOurs := len(pod.Claims) == 1 && a.Doubt == ""
	return slices.ContainsFunc(pod.Running, func(c core.Container) bool {
		hasCgroup := slices.ContainsFunc(cgroups, func(dir string) bool { return strings.Contains(dir, c.ID) })
		return hasCgroup && ((c.HasClaims && claimIsOurs) || slices.Contains(c.Resources, a.Name))
	})
}

func hasLimitOnAnyCard(uid string, readings meter.Readings) bool {
	for _, r := range readings {
		if len(r.Limits[uid].Limits) > 0 {
			return true
		}
	}
	return false
}

// judgeLimit says that the driver holds a limit only if limits were read back, add up to no more than it,
// and are charged for what the pods use.
func judgeLimit(e limitEvidence) DriverLimit {
	var maxBytes, chargedBytes int64
	var lacksController string
	for _, l := range e.limits {
		maxBytes += l.MaxBytes
		chargedBytes += l.ChargedBytes
		lacksController = cmp.Or(lacksController, l.LacksController)
	}
	// Containers that may each have most of a card add up to more than there is.
	allowedMiB := maxBytes >> 20
	if e.cardMiB > 0 {
		allowedMiB = min(allowedMiB, e.cardMiB)
	}
	switch {
	case e.err != nil:
		return DriverLimit{WhyNot: unreadable(e.err)}
	case e.unlimitedPod, len(e.limits) == 0 && e.account.LimitMethod == containerenv.LimitByKill:
		return DriverLimit{WhyNot: whyUnlimited(e.account)}
	case len(e.limits) == 0:
		return DriverLimit{}
	case allowedMiB > e.account.LimitMiB:
		return DriverLimit{WhyNot: fmt.Sprintf("the driver allows it %d MiB; %s", allowedMiB, whyTooHigh(e.account))}
	case lacksController != "":
		return DriverLimit{WhyNot: fmt.Sprintf("its containers lack the cgroup controller %s, without which the driver ignores a limit; "+
			"use runc, which enables it", lacksController)}
	case e.usedMiB-chargedBytes>>20 > UnchargedMiB:
		return DriverLimit{WhyNot: "the driver does not charge all that it uses to its limit, " +
			"as with memory from before the limit was set; create the pod again"}
	}
	return DriverLimit{Held: true}
}

func unreadable(err error) string { return fmt.Sprintf("its limit cannot be read back: %v", err) }

func whyUnlimited(a *core.Account) string {
	switch {
	case a.LimitMethod == containerenv.LimitByKill:
		return "it was granted when the driver could hold no limit, or on cards that differ too much; create the pod again"
	case a.LimitMethod == containerenv.LimitByNVIDIA:
		return "NVIDIA's hook has set no limit on its container; use version 1.20.1 or later of the container toolkit, in the mode cdi or jit-cdi"
	case len(a.Members) > 1:
		return "a pod that joins a shared claim gets no limit; give each pod a claim of its own"
	}
	return "its cgroup has no limit in dmem.max; create the pod again"
}

func whyTooHigh(a *core.Account) string {
	switch {
	case len(a.Members) > 1:
		return "each pod of a shared claim gets all of its limit, so give each a claim of its own"
	case a.LimitMethod == containerenv.LimitByNVIDIA:
		return "the pod must not set " + api.EnvNVIDIALimit + " itself or in its image, " +
			"share a claim among its containers, or have more of another card"
	}
	return "something else has changed its dmem.max, so create the pod again"
}
