package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/share-proxy/share-proxy/internal/cluster/events"
	"github.com/share-proxy/share-proxy/internal/cluster/inventory"
	"github.com/share-proxy/share-proxy/internal/cluster/quota"
)

const (
	// quotaWorkers is how many namespaces are reconciled at once.
	quotaWorkers = 4
	// quotaPause gathers the changes that seldom matter: those of nodes, and those in a namespace without a quota.
	quotaPause = time.Second
	// quotaDelay gathers those of a busy namespace with a quota.
	quotaDelay = 50 * time.Millisecond
	// quotaEventsPerPass keeps the Events of a long queue from holding up the next lift.
	quotaEventsPerPass = 100
	// quotaLongestRetry is the longest wait after a failure.
	quotaLongestRetry = 10 * time.Second
)

var (
	namespacedKinds = []inventory.Kind{inventory.Pods, inventory.Claims, inventory.Quotas}
	catalogKinds    = []inventory.Kind{inventory.Nodes, inventory.Slices, inventory.Classes}
)

// quotaInventory is the part of an [inventory.Watcher] that quotas need.
type quotaInventory interface {
	Snapshot(kinds ...inventory.Kind) *inventory.Cluster
	InNamespace(namespace string, kinds ...inventory.Kind) *inventory.Cluster
	List(ctx context.Context, scope inventory.Scope, kinds ...inventory.Kind) (*inventory.Cluster, error)
}

// quotaKeeper reconciles one namespace at a time, and never the same one twice at once.
type quotaKeeper struct {
	dryRun    bool
	inventory quotaInventory
	client    kubernetes.Interface
	events    *events.Recorder
	policies  policyCheck
	// outdated is set when an object of the catalog may have changed, and at most once in quotaPause.
	outdated atomic.Bool

	mu      sync.Mutex
	catalog *quota.Catalog
	// lifting is [quota.Rules.Lifting], and counts are for the metrics. Both are by namespace.
	lifting map[string]sets.Set[types.UID]
	counts  map[string]quotaCounts
}

func newQuotaKeeper(dryRun bool, from quotaInventory, client kubernetes.Interface, recorder *events.Recorder) *quotaKeeper {
	return &quotaKeeper{
		dryRun:    dryRun,
		inventory: from,
		client:    client,
		events:    recorder,
		lifting:   map[string]sets.Set[types.UID]{},
		counts:    map[string]quotaCounts{},
	}
}

func addQuota(mgr manager.Manager, p parts) error {
	k := newQuotaKeeper(p.DryRun, p.watcher, p.client, p.events)
	var queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	c, err := controller.New("quota", mgr, controller.Options{
		MaxConcurrentReconciles: quotaWorkers,
		ReconciliationTimeout:   passTimeout,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](leastPause, quotaLongestRetry),
		Reconciler: reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if err := p.watcher.AwaitSync(ctx); err != nil {
				return reconcile.Result{}, err
			}
			if request.Namespace != "" {
				return reconcile.Result{}, k.pass(ctx, request.Namespace)
			}
			// The request without a namespace stands for all that have a quota. It recurs, since nothing watches the policies.
			k.outdated.Store(true)
			for _, q := range p.watcher.Snapshot(inventory.Quotas).Quotas {
				if quota.Limits(q) {
					queue.Add(requestFor(q.Namespace))
				}
			}
			return reconcile.Result{RequeueAfter: policyCheckAge}, nil
		}),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.Func(func(_ context.Context, started workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue = started
		queue.Add(reconcile.Request{})
		return errors.Join(
			p.watcher.Subscribe(func(namespace string) { queue.AddAfter(requestFor(namespace), k.delay(namespace)) }, namespacedKinds...),
			p.watcher.Subscribe(func(string) { queue.AddAfter(reconcile.Request{}, quotaPause) }, catalogKinds...),
		)
	}))
}

func requestFor(namespace string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace}}
}

func (k *quotaKeeper) delay(namespace string) time.Duration {
	if slices.ContainsFunc(k.inventory.InNamespace(namespace, inventory.Quotas).Quotas, quota.Limits) {
		return quotaDelay
	}
	return quotaPause
}

// pass writes nothing unless something has changed. The watch only shows whether there is a gate or a finalizer to remove.
// It may lack the last lift, of this leader or the one before, so what is removed is decided again from a live list.
func (k *quotaKeeper) pass(ctx context.Context, namespace string) error {
	decision := k.decide(namespace, k.inventory.InNamespace(namespace, namespacedKinds...))
	var failures error
	if len(decision.Lift)+len(decision.Release) > 0 {
		live, err := k.inventory.List(ctx, inventory.Scope{Namespace: namespace}, namespacedKinds...)
		if err != nil {
			return err
		}
		decision = k.decide(namespace, live)
		failures = errors.Join(k.lift(ctx, namespace, decision.Lift), k.release(ctx, decision.Release))
	}
	return errors.Join(failures, k.writeUsage(ctx, decision.Usage), k.tell(ctx, namespace, decision))
}

func (k *quotaKeeper) decide(namespace string, objects *inventory.Cluster) quota.Decision {
	k.mu.Lock()
	if slices.ContainsFunc(objects.Quotas, quota.Limits) && (k.outdated.Swap(false) || k.catalog == nil) {
		k.catalog = quota.NewCatalog(k.inventory.Snapshot(catalogKinds...), k.catalog)
	}
	catalog := k.catalog
	rules := quota.Rules{DryRun: k.dryRun, Lifting: k.lifting[namespace]}
	k.mu.Unlock()
	return quota.Decide(objects, catalog, rules)
}

func (k *quotaKeeper) setLifting(namespace string, pods sets.Set[types.UID]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lifting[namespace] = pods
	if len(pods) == 0 {
		delete(k.lifting, namespace)
	}
}
