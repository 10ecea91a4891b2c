// Package enforce holds pods to their bookings. It judges each measurement of package usage, tells the
// owner of a pod that is above its booking, and kills the pod's largest process if its offer says so.
// No other package signals a process.
//
// Whatever is in doubt spares a process. The decisions are pure functions: [boundsOf] gives the figures that a
// pod is held to, and [judge] has the evidence that a kill takes. Memory on loan costs a process only if [judgeShortage]
// finds another pod short, and [chooseRecall] picks the borrower. [history] is what one measurement passes on to the next.
// act.go carries out the verdicts.
package enforce

import (
	"errors"
	"log/slog"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/internal/api/status"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/usage"
	"github.com/share-proxy/share-proxy/internal/node/usage/proc"
)

// Proxy is what the enforcer reports its problem to.
type Proxy interface {
	SetProblem(subject string, err error)
}

// Options say what the enforcer can go by, and whom it tells.
type Options struct {
	KubeletSocket string
	HasPodWatch   bool
	// Warn raises an Event on a pod. It must not block.
	Warn func(pod core.PodRef, reason, message string)
	Log  *slog.Logger
}

// Enforcer is a [usage.Enforcer]. It has no lock: all its state belongs to the monitor's goroutine.
type Enforcer struct {
	opts  Options
	proxy Proxy
	// Tests replace these two.
	kill        func(id proc.ID, pod string) error
	checkAccess func(seesProcesses bool) access

	access  access
	last    usage.Measurement
	history history
	limits  podLimits
	// eventLimits keep a pod that stays above its booking, or is killed over and over, from flooding the Events.
	eventLimits map[eventKey]*rate.Limiter
	// kills are the latest ones, newest first, of killCount in all.
	kills     []status.Kill
	killCount int
	// killFailure is that of the latest kill, for as long as any pod is above its booking.
	killFailure error
	stuckLoans  error
}

// New returns an enforcer that has seen no measurement yet.
func New(p Proxy, opts Options) *Enforcer {
	return &Enforcer{
		opts:        opts,
		proxy:       p,
		kill:        Kill,
		checkAccess: func(seesProcesses bool) access { return checkAccess(proc.Host, seesProcesses, opts.KubeletSocket) },
		eventLimits: map[eventKey]*rate.Limiter{},
	}
}

// Enforce judges a measurement, and carries out the verdicts.
func (e *Enforcer) Enforce(m usage.Measurement) usage.Outcome {
	if !e.access.settled {
		e.access = e.checkAccess(m.NoProcesses == nil)
	}
	e.last = m
	e.limits = e.limits.next(m, e.access.noKill == nil)
	history, over := e.history.next(m, e.limits, e.access.noKill == nil)
	history.killed.Insert(e.act(over)...)
	e.history = history
	e.stuckLoans = whyLoansAreStuck(over)
	e.warnOfUnheldLimits()
	out := e.outcome(over)
	e.limits.addTo(&out)
	return out
}

func (e *Enforcer) outcome(over []*overuse) usage.Outcome {
	out := usage.Outcome{Over: map[usage.PodOnCard]usage.Overuse{}, Kills: e.kills, KillCount: e.killCount}
	for _, o := range over {
		for _, pod := range o.account.Members {
			// An account's highest bound comes last.
			out.Over[podOnCard(pod.UID, o.card)] = usage.Overuse{OnlyLoan: o.bound.isLoan(), Spared: o.spared}
		}
		// While a loan is out, this pace finds a shortage and confirms it within 2 s.
		if o.suspects != nil || o.bound.isLoan() {
			out.MeasureIn = confirmAfter
		}
	}
	return out
}

// ReportProblems says why an offer's overuse: kill or reclaim has no effect, why a loan is not taken back,
// and why nothing holds a pod's limit, if so.
func (e *Enforcer) ReportProblems(snap core.Snapshot) {
	noKill := errors.Join(e.access.noKill, e.killFailure)
	e.proxy.SetProblem("overuse", whyKillIsOff(snap.Devices, e.last, noKill, e.opts.HasPodWatch))
	e.proxy.SetProblem("loans", e.stuckLoans)
	e.proxy.SetProblem("memory limits", e.limits.problem())
}
