// Package usage measures what cards and pods really use, and sets that beside their bookings.
//
// It never acts on a pod. It hands each [Measurement] to an [Enforcer], which is package enforce, and
// reports the outcome with its own figures. It works from snapshots of the core, so a slow or hung driver
// delays no admission. Its package meter asks the drivers, and proc finds the pod of a process.
package usage

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/share-proxy/share-proxy/internal/lib/wait"
	"github.com/share-proxy/share-proxy/internal/node/core"
	"github.com/share-proxy/share-proxy/internal/node/hardware/cgroup"
	"github.com/share-proxy/share-proxy/internal/node/usage/meter"
)

// The time between readings.
const (
	// everyHeld is for processes while any pod holds a card, and everyFree while none does.
	everyHeld = 2 * time.Second
	everyFree = 15 * time.Second
	// everyCard is for the cards alone.
	everyCard = time.Minute
	// EveryLimit is the least time between two reads of the limits that are in force.
	EveryLimit = 1500 * time.Millisecond
	// settle lets a burst of admissions pass before the changes that they made are looked at.
	settle = 200 * time.Millisecond
)

// Proxy is what the monitor reads from and reports to.
type Proxy interface {
	Books(core.Pods) (core.Snapshot, core.Books)
	SetProblem(subject string, err error)
	SetChangingProblem(subject string, err error)
}

// Options say what to measure, and whom to tell.
type Options struct {
	// Processes measures each pod too, and not only the cards.
	Processes     bool
	KubeletSocket string
	// StateDir is empty if nothing is to outlive the proxy.
	StateDir string
	// Cgroups is empty if the node's cgroup tree is not mounted.
	Cgroups cgroup.Tree
	// Pods is nil if there is no Pod watch.
	Pods core.PodWatch
	// Enforcer is required.
	Enforcer Enforcer
	// Host is nil for the real machine.
	Host *Host
}

// Monitor owns the measurements. Latest, Renewed and Fresh may be called from any goroutine.
type Monitor struct {
	opts    Options
	proxy   Proxy
	asked   wait.Bell
	renewed wait.Broadcast

	// These belong to Run.
	access   Access
	tracker  tracker
	pods     podReadings
	readings meter.Readings
	// requestedAt is when the meters were last asked.
	requestedAt time.Time
	// limits are as they were read back at limitsAt.
	limits   driverLimits
	limitsAt time.Time
	// measureIn is the enforcer's latest wish; see [Outcome].
	measureIn time.Duration

	mu       sync.Mutex
	report   Report
	reportAt time.Time
}

// New returns a monitor that has measured nothing yet.
func New(p Proxy, opts Options) *Monitor {
	if opts.Host == nil {
		opts.Host = realHost(opts)
	}
	return &Monitor{opts: opts, proxy: p, asked: wait.NewBell(), tracker: tracker{lists: loadProven(opts)}, requestedAt: time.Now()}
}

// Latest returns the last report. It never waits for a driver.
func (m *Monitor) Latest() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

// Renewed returns a channel that is closed at the next report.
func (m *Monitor) Renewed() <-chan struct{} { return m.renewed.Next() }

// Fresh returns a report of the last seconds, unless the driver takes long to answer.
func (m *Monitor) Fresh() Report {
	m.mu.Lock()
	age := time.Since(m.reportAt)
	renewed := m.renewed.Next()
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
	var asked bool
	for {
		snap, books := m.readBooks()
		sameCards := slices.EqualFunc(books.Cards, measured, func(x, y *core.Card) bool { return x.DriverID == y.DriverID })
		if asked || !sameCards || time.Since(lastAt) >= m.interval(books) {
			m.measure(ctx, books)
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
		if m.opts.Processes && !books.AnyHeld() {
			news = snap.Updated
		}
		select {
		case <-m.asked:
			asked = true
		case <-news:
			wait.Sleep(ctx, settle)
		case <-time.After(m.interval(books) - time.Since(lastAt)):
		case <-ctx.Done():
			return
		}
	}
}

// Measure takes one measurement, for a test that sets its own pace. It must not be called beside Run.
func (m *Monitor) Measure(ctx context.Context) {
	_, books := m.readBooks()
	m.measure(ctx, books)
}

func (m *Monitor) interval(books core.Books) time.Duration {
	switch {
	case m.measureIn > 0:
		return m.measureIn
	case !m.opts.Processes:
		return everyCard
	case books.AnyHeld():
		return everyHeld
	}
	return everyFree
}

func (m *Monitor) readBooks() (core.Snapshot, core.Books) {
	return m.proxy.Books(core.LastSeen(m.opts.Pods))
}

// measure reads the cards of those books, hands the measurement to the enforcer, and publishes a report.
func (m *Monitor) measure(ctx context.Context, before core.Books) {
	if !m.access.Settled {
		m.access = m.opts.Host.CheckAccess()
	}
	// A container that runs already has had its limit set by the time that is read.
	podsBefore := core.LastSeen(m.opts.Pods)
	limitsDue := time.Since(m.limitsAt) >= EveryLimit
	m.readings = m.read(ctx, before, limitsDue)
	// The books are read again after the processes, so that they have every grant that those run under.
	_, books := m.readBooks()
	measurement := Measurement{At: time.Now(), Readings: m.readings, NoProcesses: m.access.NoProcesses}
	m.tracker, measurement.Cards = m.tracker.next(books, m.readings, m.opts.Host.Processes)
	m.limits = m.limits.next(measurement.Cards, m.readings, podsBefore, limitsDue)
	for i := range measurement.Cards {
		measurement.Cards[i].driverLimits = m.limits
	}

	outcome := m.opts.Enforcer.Enforce(measurement)
	m.measureIn = outcome.MeasureIn
	m.pods = m.pods.next(measurement, books, m.tracker, outcome)
	report := newReport(measurement.Cards, outcome)
	report.Pods = m.pods
	m.publish(report)
}

// read asks the meters about all the cards.
func (m *Monitor) read(ctx context.Context, books core.Books, withLimits bool) meter.Readings {
	seesProcesses := m.access.NoProcesses == nil
	req := meter.Request{
		Processes:    seesProcesses,
		Since:        m.requestedAt,
		FDInfoDenied: m.access.NoFDInfo,
		Frequent:     seesProcesses && books.AnyHeld(),
	}
	m.requestedAt = time.Now()
	if withLimits {
		m.limitsAt = m.requestedAt
	}
	for _, c := range books.Cards {
		card := meter.Card{ID: c.DriverID, PCIAddress: c.First.Facts.PCIAddress, Held: c.Held}
		for _, account := range c.Accounts {
			for _, pod := range account.Members {
				card.Pods = append(card.Pods, pod.UID)
			}
		}
		if withLimits {
			card.LimitedPods = limitedPods(c)
		}
		req.Cards = append(req.Cards, card)
	}
	return m.opts.Host.Meters.Read(ctx, req)
}

// publish changes the report and the problems of its overused cards under one lock. So whoever has the
// report finds those problems in the core, and whoever is woken by them gets this report.
func (m *Monitor) publish(report Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reportOverusedCards(m.report, report)
	m.report = report
	m.reportAt = time.Now()
	m.renewed.Notify()
}
