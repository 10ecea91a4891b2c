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
	"github.com/share-proxy/share-proxy/internal/usage/meter"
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
	Books(core.Pods) (core.Snapshot, core.Books)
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
	Warn func(pod core.PodRef, reason, message string)
	// OnOveruse is called when a card begins or ceases to be overused. It must not block.
	OnOveruse func()
	Log       *slog.Logger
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
	meters      meter.Meters
	// requestedAt is when the meters were last asked.
	requestedAt time.Time
	tracker     tracker
	enforcer    enforcer
	readings    meter.Readings

	mu       sync.Mutex
	report   Report
	reportAt time.Time
	// renewed is closed and replaced with each report.
	renewed chan struct{}
}

// New returns a monitor that has measured nothing yet.
func New(p Proxy, opts Options) *Monitor {
	return &Monitor{
		Options: opts, proxy: p, asked: wait.NewBell(), renewed: make(chan struct{}), system: proc.Host, meters: meter.New(meter.Host()), requestedAt: time.Now(),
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
	var measured []*core.Card
	var lastAt time.Time
	var asked, suspects bool
	for {
		snap, books := m.readBooks()
		sameCards := slices.EqualFunc(books.Cards, measured, func(x, y *core.Card) bool { return x.DriverID == y.DriverID })
		if asked || !sameCards || time.Since(lastAt) >= m.interval(books.AnyHeld(), suspects) {
			suspects = m.measure(ctx, books)
			measured = books.Cards
			lastAt = time.Now()
			select {
			case <-m.asked: // whoever asked meanwhile has had this reading
			default:
			}
		}
		m.reportProblems(snap)
		asked = false
		// A card's first hold shortens the time between readings of processes. Other holds can wait for the next.
		news := snap.Changed
		if m.Processes && !books.AnyHeld() {
			news = snap.Updated
		}
		select {
		case <-m.asked:
			asked = true
		case <-news:
			wait.Sleep(ctx, settle)
		case <-time.After(m.interval(books.AnyHeld(), suspects) - time.Since(lastAt)):
		case <-ctx.Done():
			return
		}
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

func (m *Monitor) readBooks() (core.Snapshot, core.Books) {
	var pods core.Pods
	if m.Pods != nil {
		pods, _, _ = m.Pods.Pods() // what it showed of a pod stays true while it does not work
	}
	return m.proxy.Books(pods)
}

// measure takes one reading and acts on it. It reports whether the next one may lead to a kill.
func (m *Monitor) measure(ctx context.Context, before core.Books) (suspects bool) {
	if !m.access.settled {
		m.access = m.checkAccess()
	}
	m.readings = m.read(ctx, before)
	// Read after the processes, the books have every grant that those run under.
	_, books := m.readBooks()
	tracker, cards, over := m.tracker.next(round{books: books, readings: m.readings, system: m.system, now: time.Now(), mayKill: m.access.kill == nil})
	for _, id := range m.enforcer.act(over) {
		tracker.killed[id] = true
	}
	m.tracker = tracker

	report := Report{Cards: cards, Kills: m.enforcer.kills, KillCount: m.enforcer.count}
	last := m.publish(report)
	if !slices.Equal(last.overusedCards(), report.overusedCards()) {
		m.OnOveruse()
	}
	return slices.ContainsFunc(over, func(o overuse) bool { return o.suspects != nil })
}

// read asks the meters about all the cards.
func (m *Monitor) read(ctx context.Context, books core.Books) meter.Readings {
	seesProcesses := m.access.processes == nil
	req := meter.Request{
		Processes:    seesProcesses,
		Since:        m.requestedAt,
		FDInfoDenied: m.access.fdinfo,
		Frequent:     seesProcesses && books.AnyHeld(),
	}
	m.requestedAt = time.Now()
	for _, c := range books.Cards {
		card := meter.Card{ID: c.DriverID, PCIAddress: c.First.Facts.PCIAddress, Held: c.Held}
		for _, account := range c.Accounts {
			for _, pod := range account.Members {
				card.Pods = append(card.Pods, pod.UID)
			}
		}
		req.Cards = append(req.Cards, card)
	}
	return m.meters.Read(ctx, req)
}

// publish returns the report before.
func (m *Monitor) publish(report Report) (last Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last = m.report
	m.report = report
	m.reportAt = time.Now()
	close(m.renewed)
	m.renewed = make(chan struct{})
	return last
}

func (m *Monitor) reportProblems(snap core.Snapshot) {
	a := m.access
	a.kill = errors.Join(a.kill, m.enforcer.failure)
	m.proxy.SetProblem("overuse", whyKillIsOff(snap.Devices, a, m.readings, m.Pods != nil))
	if m.Processes {
		m.proxy.SetProblem("usage", whyUnmeasured(a, m.readings))
	} else {
		m.proxy.SetProblem("usage", whyDenied(m.readings))
	}
}
