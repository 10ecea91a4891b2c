// Package usage measures what cards and pods really use, compares that with their bookings, and
// kills the largest process of a pod that overruns its booking if its offer says so.
//
// It works from snapshots, apart from admissions, so a slow or hung driver delays none. Whatever is
// in doubt spares a process: see [judge] for the evidence that a kill takes.
package usage

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/share-proxy/share-proxy/internal/core"
	"github.com/share-proxy/share-proxy/internal/usage/proc"
	"github.com/share-proxy/share-proxy/internal/util/wait"
)

// The time between readings.
const (
	// everyHeld is for processes while any pod holds a card, and everyFree while none does.
	everyHeld = 2 * time.Second
	everyFree = 15 * time.Second
	// everySuspect follows a reading that the next may confirm.
	everySuspect = time.Second
	// everyCard is for the cards alone.
	everyCard = time.Minute
	// settle lets a burst of admissions pass before the changes that they made are looked at.
	settle = 200 * time.Millisecond
)

// Proxy is what the monitor reads from and reports to.
type Proxy interface {
	Holders() (core.Snapshot, []core.Holder)
	SetProblem(subject string, err error)
}

// Options say what to measure, and whom to tell.
type Options struct {
	// Processes measures each pod too, and not only the cards.
	Processes     bool
	KubeletSocket string
	// Pods is nil if there is no Pod watch.
	Pods core.PodWatch
	// Warn raises an Event on a pod. It must not block.
	Warn func(pod Pod, reason, message string)
	Log  *slog.Logger
}

// Monitor owns the measurements. Its methods may be called from any goroutine.
type Monitor struct {
	Options
	proxy Proxy
	asked wait.Bell

	// These belong to Run.
	system      processes
	checkAccess func() access
	access      access
	meters      *meters
	tracker     tracker
	enforcer    enforcer
	readings    readings

	mu       sync.Mutex
	report   Report
	reportAt time.Time
	// renewed is closed and replaced with each report.
	renewed chan struct{}
}

// New returns a monitor that has measured nothing yet.
func New(p Proxy, opts Options) *Monitor {
	return &Monitor{
		Options: opts, proxy: p, asked: wait.NewBell(), renewed: make(chan struct{}), system: proc.Host, meters: newMeters(proc.Host),
		checkAccess: func() access { return checkAccess(proc.Host, opts.Processes, opts.KubeletSocket) },
		enforcer:    enforcer{log: opts.Log, kill: proc.Host.Kill, warn: opts.Warn, limits: map[eventKey]*rate.Limiter{}},
	}
}

// Latest returns the last report. It never waits.
func (m *Monitor) Latest() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

// Fresh returns a report of the last seconds, unless the driver takes long to answer.
func (m *Monitor) Fresh() Report {
	m.mu.Lock()
	age, renewed := time.Since(m.reportAt), m.renewed
	m.mu.Unlock()
	if age > everyHeld {
		m.asked.Ring()
		wait.For(context.Background(), renewed, everyHeld)
	}
	return m.Latest()
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var measured []*card
	var lastAt time.Time
	for asked, suspects := false, false; ; {
		snap, b := m.readBooks()
		sameCards := slices.EqualFunc(b.cards, measured, func(x, y *card) bool { return x.key == y.key })
		if asked || !sameCards || time.Since(lastAt) >= m.interval(b.anyHeld(), suspects) {
			measured, suspects = b.cards, m.measure(ctx, b)
			lastAt = time.Now()
			select {
			case <-m.asked: // whoever asked meanwhile has had this reading
			default:
			}
		}
		m.reportProblems(snap)
		pause := m.interval(b.anyHeld(), suspects) - time.Since(lastAt)
		if m.Processes { // nothing announces a card's first hold
			pause = min(pause, everyHeld)
		}
		select {
		case <-m.asked:
			asked = true
			continue
		case <-snap.Changed:
			wait.Sleep(ctx, settle)
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		asked = false
	}
}

func (m *Monitor) interval(held, suspects bool) time.Duration {
	switch {
	case !m.Processes:
		return everyCard
	case suspects:
		return everySuspect
	case held:
		return everyHeld
	}
	return everyFree
}

func (m *Monitor) readBooks() (core.Snapshot, books) {
	var pods core.Pods
	if m.Pods != nil {
		pods, _, _ = m.Pods.Pods() // what it showed of a pod stays true while it does not work
	}
	snap, holders := m.proxy.Holders()
	return snap, newBooks(snap, holders, pods)
}

// measure takes one reading and acts on it. It reports whether the next one may lead to a kill.
func (m *Monitor) measure(ctx context.Context, before books) (suspects bool) {
	if !m.access.settled {
		m.access = m.checkAccess()
	}
	m.readings = m.meters.read(ctx, before, m.access)
	// Read after the processes, the books have every grant that those run under.
	_, b := m.readBooks()
	tracker, cards, over := m.tracker.next(round{b, m.readings, m.system, time.Now(), m.access.kill == nil})
	for _, id := range m.enforcer.act(over) {
		tracker.killed[id] = true
	}
	m.tracker = tracker

	m.mu.Lock()
	defer m.mu.Unlock()
	m.report, m.reportAt = Report{cards, m.enforcer.kills, m.enforcer.count}, time.Now()
	close(m.renewed)
	m.renewed = make(chan struct{})
	return slices.ContainsFunc(over, func(o overuse) bool { return o.suspects != nil })
}

func (m *Monitor) reportProblems(snap core.Snapshot) {
	a := m.access
	a.kill = errors.Join(a.kill, m.enforcer.failure)
	m.proxy.SetProblem("overuse", whyKillIsOff(snap.Devices, a, m.readings, m.Pods != nil))
	if m.Processes {
		m.proxy.SetProblem("usage", whyUnmeasured(a, m.readings))
	}
}
