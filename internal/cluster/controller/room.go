package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/reserving"
	"github.com/share-proxy/share-proxy/internal/cluster/room"
)

const (
	// tick is the longest time between two passes, since deadlines and idle times pass without any change.
	tick = time.Second
	// leastPause is the shortest.
	leastPause = 100 * time.Millisecond
	// restFactor is how many times longer than a computation the controller rests after it, so that a large cluster does not keep it busy.
	restFactor = 4
	// leastRetry is how long a pod without a plan is left alone at least.
	leastRetry = 2 * time.Second
	// retryRefused is how long a pod is left alone if the API server refuses its plan or its warning, as an admission webhook can.
	retryRefused = time.Minute
	// retryOverdue is how long a pod is left alone after its plan has passed its deadline, so that its node is not always tainted.
	retryOverdue = 10 * time.Minute
	// planningTime and eventsPerPass keep a pass short, so that running plans go on.
	planningTime  = time.Second
	eventsPerPass = 20
	passTimeout   = time.Minute
)

// roomMaker reconciles the whole cluster in one pass, since a plan for one pod depends on all the others.
type roomMaker struct {
	Options
	inventory reserving.Inventory
	executor  *reserving.Executor
	events    *events.Recorder
	// pause is how long a change waits for the next pass, in nanoseconds.
	pause atomic.Int64
	// attempts has the last try for each waiting pod.
	attempts map[types.UID]*attempt
	// warnAt has the pods whose warning has failed, and when to try again.
	warnAt map[types.UID]time.Time
}

// attempt is what has come of a try to make room for a pod.
type attempt struct {
	retryAt time.Time
	// capped is set if only the cap on evictions was in the way.
	capped bool
	events []events.Event
}

func addRoom(mgr manager.Manager, p parts) error {
	m := newRoomMaker(p.Options, &reserving.Executor{Core: p.client.CoreV1(), Inventory: p.watcher, Events: p.events})
	c, err := controller.New("room", mgr, controller.Options{
		ReconciliationTimeout: passTimeout,
		RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](leastPause, tick),
		// The default would add the request's name, which is always empty.
		LogConstructor: func(*reconcile.Request) logr.Logger { return mgr.GetLogger().WithValues("controller", "room") },
		Reconciler: reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			if err := p.watcher.AwaitSync(ctx); err != nil {
				return reconcile.Result{}, err
			}
			if err := m.pass(ctx); err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: tick}, nil
		}),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return p.watcher.Subscribe(func(string) { queue.AddAfter(reconcile.Request{}, time.Duration(m.pause.Load())) })
	}))
}

func newRoomMaker(o Options, executor *reserving.Executor) *roomMaker {
	return &roomMaker{
		Options:   o,
		inventory: executor.Inventory,
		executor:  executor,
		events:    executor.Events,
		attempts:  map[types.UID]*attempt{},
		warnAt:    map[types.UID]time.Time{},
	}
}

// pass writes nothing unless something is due. One part's failure does not stop the others.
func (m *roomMaker) pass(ctx context.Context) error {
	now := time.Now()
	cluster := m.inventory.Snapshot()
	reserved := cluster.Reserved()
	waiting := room.Waiting(cluster.Pods)
	due := m.due(waiting, now)
	warnings := room.Warnings(cluster, now)
	var planner *room.Planner
	if len(reserved)+len(due) > 0 {
		planner = room.New(cluster, now)
	}
	m.pause.Store(int64(max(leastPause, restFactor*time.Since(now))))

	acted, err := m.advance(ctx, planner, reserved, now)
	if !acted { // otherwise the snapshot is out of date
		err = errors.Join(err, m.planFor(ctx, planner, due, len(waiting), room.RecentEvictions(cluster.Nodes, now)))
	}
	m.measure(reserved, now)
	return errors.Join(err, m.warn(ctx, warnings), m.forget(ctx, cluster, now), m.tell(ctx, cluster))
}

// due forgets the pods that no longer wait, and returns those whose turn it is.
func (m *roomMaker) due(waiting []*inventory.Pod, now time.Time) (due []*inventory.Pod) {
	before := m.attempts
	m.attempts = make(map[types.UID]*attempt, len(waiting))
	for _, pod := range waiting {
		last, tried := before[pod.UID]
		if tried {
			m.attempts[pod.UID] = last
		}
		if now.Sub(pod.UnschedulableSince) >= m.Patience && (!tried || !now.Before(last.retryAt)) {
			due = append(due, pod)
		}
	}
	return due
}

// advance takes one step of each running plan. A dry run only removes the taints that are overdue.
func (m *roomMaker) advance(ctx context.Context, planner *room.Planner, reserved []*inventory.Node, now time.Time) (acted bool, err error) {
	for _, node := range reserved {
		if m.DryRun && !node.Reservation.Overdue(now) {
			continue
		}
		step, failure := m.executor.Take(ctx, planner.Step(node.Name))
		if failure != nil {
			err = errors.Join(err, unlessPassing(failure))
			continue
		}
		acted = acted || step.Action != room.Wait
		logger := log.FromContext(ctx).WithValues("node", node.Name, "for", node.Reservation.For)
		switch step.Action {
		case room.Evict:
			logger.Info("evicted a pod", "pod", step.Victim.Pod.Key(), "ground", step.Victim.Ground)
			evictionsTotal.WithLabelValues(string(step.Victim.Ground)).Inc()
		case room.Release:
			logger.Info("ended a plan", "outcome", step.Outcome, "detail", step.Detail)
			plansTotal.WithLabelValues(string(step.Outcome)).Inc()
		}
		if step.Outcome == room.Overdue {
			m.attempts[node.Reservation.For] = &attempt{retryAt: now.Add(retryOverdue)}
		}
	}
	return acted, err
}

// planFor begins at most one plan, since the next must know of it.
func (m *roomMaker) planFor(ctx context.Context, planner *room.Planner, due []*inventory.Pod, waiting, recentEvictions int) (err error) {
	start := time.Now()
	for _, pod := range due {
		if time.Since(start) > planningTime {
			break
		}
		began := time.Now()
		plan, obstacle := planner.Plan(pod, room.Rules{Unattended: true})
		// The more pods wait, the longer each one rests, so that planning for all of them takes a fifth of the time.
		a := &attempt{retryAt: began.Add(leastRetry + restFactor*time.Duration(waiting)*time.Since(began))}
		m.attempts[pod.UID] = a
		switch {
		case obstacle != nil:
			a.events = obstacleEvents(pod, obstacle)
		case recentEvictions+len(plan.Victims) > m.MaxEvictionsPerHour:
			a.capped = m.MaxEvictionsPerHour > 0 // with 0 the admin wants no plan, and no alert
			a.events = []events.Event{cappedEvent(plan, m.MaxEvictionsPerHour)}
		case m.DryRun:
			a.events = reserving.DryRunEvents(plan)
		default:
			failure := m.begin(ctx, plan, a)
			err = errors.Join(err, unlessPassing(failure))
			if !errors.Is(failure, reserving.ErrNotBegun) {
				return err
			}
		}
	}
	return err
}

// begin notes a refusal in the attempt.
func (m *roomMaker) begin(ctx context.Context, plan room.Plan, a *attempt) error {
	err := m.executor.Begin(ctx, plan)
	switch {
	case err == nil:
		log.FromContext(ctx).Info("began a plan", "node", plan.Node.Name, "pod", plan.Pod.Key(), "for", plan.Pod.UID, "victims", len(plan.Victims))
		return nil
	case !reserving.IsPassing(err):
		a.retryAt = a.retryAt.Add(retryRefused)
		a.events = []events.Event{refusedEvent(plan.Pod)}
	}
	return fmt.Errorf("make room for %s: %w", plan.Pod.Key(), err)
}

func (m *roomMaker) warn(ctx context.Context, due []room.Warning) (err error) {
	if m.DryRun {
		var all []events.Event
		for _, w := range due {
			all = append(all, reserving.DryRunWarning(w))
		}
		return m.events.RaiseSome(ctx, "idle", all, eventsPerPass)
	}
	now := time.Now()
	maps.DeleteFunc(m.warnAt, func(_ types.UID, at time.Time) bool { return !now.Before(at) })
	due = slices.DeleteFunc(due, func(w room.Warning) bool { return !m.warnAt[w.Pod.UID].IsZero() })
	for _, w := range due[:min(len(due), eventsPerPass)] {
		if failure := unlessPassing(m.executor.Warn(ctx, w)); failure != nil {
			m.warnAt[w.Pod.UID] = now.Add(retryRefused)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// forget removes the plans that no longer matter from the Nodes.
func (m *roomMaker) forget(ctx context.Context, cluster *inventory.Cluster, now time.Time) (err error) {
	if m.DryRun {
		return nil
	}
	for _, node := range cluster.Nodes {
		if needed := room.StillNeeded(node.History, cluster.Pods, now); len(needed) < len(node.History) {
			err = errors.Join(err, unlessPassing(m.executor.Forget(ctx, node, needed)))
		}
	}
	return err
}

// tell raises each Event about a mistake or a waiting pod once.
func (m *roomMaker) tell(ctx context.Context, cluster *inventory.Cluster) error {
	var all []events.Event
	for _, a := range m.attempts {
		all = append(all, a.events...)
	}
	all = append(all, mistakeEvents(cluster)...)
	return m.events.RaiseSome(ctx, "room", all, eventsPerPass)
}

func unlessPassing(err error) error {
	if reserving.IsPassing(err) {
		return nil
	}
	return err
}
